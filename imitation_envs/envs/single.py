"""A game as a Gymnasium env: a batch of one."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.envs.base import GameBase
from imitation_envs.envs.game import Game

_THE_ROW = np.ones(1, bool)


class GameEnv(GameBase, gym.Env):
    """What `gym.make` builds. Keywords other than `render_mode` go to the game."""

    def __init__(self, game: str | Game, render_mode: str | None = None, **settings: Any) -> None:
        super().__init__(game, 1, render_mode, settings)
        self.observation_space = self.game.observation_space
        self.action_space = self.game.action_space
        self._ended = False

    @cached_property
    def _report(self) -> np.ndarray:
        """A view of the row, which gives all that `step` reports as Python values in one call."""
        return self.state[["reward", "terminated", "truncated", *self.game.metrics]]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_report"}  # a copy is no view

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._seed(0, seed)
        self._start(_THE_ROW, options)
        self._overlay = None
        observation, *_, info = self._outcome()
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._ended:
            raise gym.error.ResetNeeded("the episode has ended: call reset() before step()")
        self._advance(action)
        return self._outcome()

    def set_state(self, state: np.ndarray) -> None:
        super().set_state(state)
        self._ended = bool(state["terminated"][0] or state["truncated"][0])

    def _outcome(self) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, terminated, truncated, *metrics = self._report.item()
        self._ended = terminated or truncated
        if self.render_mode == "human":
            self._show()
        info = dict(zip(self.game.metrics, metrics))
        return self.game.observe(self.state)[0], reward, terminated, truncated, info

    def render(self) -> Any:
        return self._show()

    def close(self) -> None:
        self._close_window()
