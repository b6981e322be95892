"""The platformer's settings, and its rules as the env bases call them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from imitation_envs.envs.game import Game, Overlay
from imitation_envs.envs.platformer import levels, observations, raster, rules
from imitation_envs.envs.platformer.text import read_level

if TYPE_CHECKING:
    import pygame

_TILES_IN_VIEW = 12  # at least, along each side of a pixel observation


def _check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")


def _height_and_width(obs_size: Any) -> tuple[int, int]:
    sides = list(obs_size) if np.iterable(obs_size) else [obs_size, obs_size]
    if len(sides) != 2 or any(side not in range(16, 1025) for side in sides):
        raise ValueError(f"obs_size must be a side or (height, width), each 16 to 1024, not {obs_size!r}")
    return int(sides[0]), int(sides[1])


class Platformer(Game):
    """Run and jump to the flag. docs/platformer.md describes the arguments."""

    row = rules.ROW
    metrics = ("progress", "finished")
    fps = 10
    oracle = "imitation_envs.experts.platformer:PlatformerOracle"

    def __init__(
        self,
        difficulty: int = 1,
        level: str | None = None,
        obs_type: str = "state",
        obs_size: int | tuple[int, int] | None = None,
        action_type: str = "buttons",
    ) -> None:
        _check_choice("difficulty", difficulty, (0, 1, 2, 3))
        _check_choice("obs_type", obs_type, ("state", "grid", "pixels"))
        _check_choice("action_type", action_type, ("buttons", "discrete"))
        if obs_size is not None and obs_type != "pixels":
            raise ValueError(f"obs_size={obs_size!r} is the size of an image: add obs_type='pixels'")
        self._size = _height_and_width(64 if obs_size is None else obs_size)
        self.difficulty, self.obs_type = int(difficulty), obs_type
        self._tiles = None if level is None else read_level(level)
        self.max_steps = 96 + 2 * (levels.COLUMNS if self._tiles is None else len(self._tiles))
        self.observation_space = {
            "state": spaces.Box(-1, 1, (observations.STATE_SIZE,), np.float32),
            "grid": spaces.MultiBinary(observations.GRID_SIZE),
            "pixels": spaces.Box(0, 255, (*self._size, 3), np.uint8),
        }[obs_type]
        discrete = action_type == "discrete"
        self.action_space = spaces.Discrete(len(rules.DISCRETE_BUTTONS)) if discrete else spaces.MultiBinary(4)

    def encode(self, choices: np.ndarray) -> np.ndarray:
        """Indices into `rules.DISCRETE_BUTTONS` as actions of this game's action space."""
        return choices if isinstance(self.action_space, spaces.Discrete) else rules.DISCRETE_BITS[choices]

    def start(self, state: np.ndarray, where: np.ndarray, options: dict[str, Any]) -> None:
        if self._tiles is None:
            levels.generate(state, where, self.difficulty)
        else:
            state["columns"][where] = len(self._tiles)
            state["tiles"][where, : len(self._tiles)] = self._tiles
        levels.populate(state, where)

    def advance(self, state: np.ndarray, actions: np.ndarray) -> None:
        rules.advance(state, actions, self.max_steps)

    def observe(self, state: np.ndarray) -> np.ndarray:
        if self.obs_type == "state":
            out = np.zeros((len(state), observations.STATE_SIZE), np.float32)
            observations.write_state(state, out)
        elif self.obs_type == "grid":
            out = np.zeros((len(state), observations.GRID_SIZE), np.int8)
            observations.write_grid(state, out)
        else:
            out = raster.frames(state, *self._size, min(self._size) // _TILES_IN_VIEW)
        return out

    def draw(self, state: np.ndarray, overlay: Overlay | None) -> pygame.Surface:
        from imitation_envs.envs.platformer import view

        return view.draw(state, overlay, (self.max_steps - int(state["steps"][0])) / self.fps)
