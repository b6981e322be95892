"""What the single and the vector env share: a game, its state rows, and the view of the first row."""

from __future__ import annotations

import pkgutil
import sys
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from imitation_envs.envs.game import Game, Overlay
from imitation_envs.envs.kernel import all_valid

RENDER_MODES = ["human", "rgb_array"]


class GameBase:
    """A game being played in `len(state)` rows."""

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": 30}
    render_mode: str | None

    def __init__(self, game: str | Game, rows: int, render_mode: str | None, settings: dict[str, Any]) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise ValueError(f"render_mode must be one of {RENDER_MODES} or None, not {render_mode!r}")
        self.game: Game = pkgutil.resolve_name(game)(**settings) if isinstance(game, str) else game
        self.state = np.zeros(rows, self.game.row)
        self.state["rng"] = np.random.SeedSequence().generate_state(rows, np.uint64)
        self.render_mode = render_mode
        self.metadata = self.metadata | {
            "render_fps": self.game.fps,
            "oracle": self.game.oracle,
            "metrics": self.game.metrics,
            "ratios": self.game.ratios,
            "max_steps": self.game.max_steps,
            "episodes": self.game.episodes,
        }
        for name in self.game.exposes:
            setattr(self, name, getattr(self.game, name))
        self._started = False
        self._overlay: Overlay | None = None
        space: Any = self.game.action_space
        self._action_shape = (rows, int(np.prod(space.shape or 1)))
        if isinstance(space, spaces.Box):
            self._action_range = (-sys.float_info.max, sys.float_info.max, False)
        else:
            self._action_range = 0.0, float(space.n - 1) if isinstance(space, spaces.Discrete) else 1.0, True

    def get_state(self) -> np.ndarray:
        """A copy of everything that decides what happens next, random numbers included."""
        return self.state.view(np.uint8).copy().view(self.state.dtype)  # as bytes: quicker, and the padding too

    def set_state(self, state: np.ndarray) -> None:
        """Go back to what `get_state` returned, on an env made with the same arguments."""
        if not isinstance(state, np.ndarray) or (state.dtype, state.shape) != (self.state.dtype, self.state.shape):
            raise ValueError("state must come from get_state() of an env with the same id, arguments and size")
        self.state[:] = state
        self._started = True

    def batched(self, num_envs: int) -> Any:
        """A new vector env of this very game."""
        return pkgutil.resolve_name("imitation_envs.envs.vector:GameVectorEnv")(self.game, num_envs)

    def annotate(self, learner_action: Any, expert_action: Any, expert_acted: bool) -> None:
        """Show these in the view, unless no learner chose. The DAgger wrappers call it before each step."""
        self._overlay = None if learner_action is None else Overlay(learner_action, expert_action, expert_acted)

    def _start(self, where: np.ndarray, options: dict[str, Any] | None = None) -> None:
        if options and (unknown := set(options) - set(self.game.reset_options)):
            raise ValueError(f"unknown reset options {sorted(unknown)}; this env takes {self.game.reset_options}")
        self.game.start(self.state, where, options or {})
        for field in ("reward", "steps", "terminated", "truncated"):
            self.state[field][where] = 0
        self._started = True

    def _seed(self, index: int, seed: int) -> None:
        self.state["rng"][index] = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]

    def _advance(self, actions: Any, ignored: np.ndarray | None = None) -> None:
        """Check the actions and play them. The `ignored` rows are about to be reset, so any action will do there."""
        if not self._started:
            raise ResetNeeded("call reset() before step()")
        try:
            given = np.array(actions, np.float64, order="C")
            checked = given.reshape(self._action_shape)
            has_shape = len(checked) == 1 or len(given) == len(checked)  # and is not transposed, say
            if ignored is not None:
                checked[ignored] = 0
        except TypeError, ValueError:
            has_shape = False
        if not (has_shape and all_valid(checked, *self._action_range)):
            each = f" for each of {len(self.state)} envs" if len(self.state) > 1 else ""
            raise ValueError(f"expected an action in {self.game.action_space}{each}, not {actions!r}")
        self.game.advance(self.state, checked)

    def _show(self, index: int = 0) -> Any:
        """Draw a row: into the window, or as an array, as the render mode says."""
        if self.render_mode is None:
            return None
        if not self._started:
            raise ResetNeeded("call reset() before render()")
        from imitation_envs.envs import window

        surface = self.game.draw(self.state[index : index + 1], None if index else self._overlay)
        if self.render_mode == "rgb_array":
            return window.to_array(surface)
        return window.show(surface, self.game.fps)

    def _close_window(self) -> None:
        if self.render_mode == "human":
            from imitation_envs.envs import window

            window.close()
