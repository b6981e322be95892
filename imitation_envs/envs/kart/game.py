"""The kart racer: steer round a track that floats in space."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from imitation_envs.envs.game import Game, Overlay
from imitation_envs.envs.kart import camera, rules, tracks

if TYPE_CHECKING:
    import pygame

MIN_SIDE, MAX_SIDE = 8, 1024


class Kart(Game):
    """`track` is a circuit's name, "random" or (x, y) points; `obs_size` is the (height, width) of pixels.

    `start_spread` is how far a start may be from the middle, in metres, and from straight, in radians.
    """

    row = rules.ROW
    metrics = ("falls", "laps")
    max_steps = rules.MAX_STEPS
    fps = 25
    oracle = "imitation_envs.experts.kart:KartOracle"

    def __init__(
        self,
        track: Any = "star",
        obs_type: str = "state",
        obs_size: tuple[int, int] | None = None,
        start_spread: tuple[float, float] = (0.25, 0.005),
    ) -> None:
        self.start_spread = _checked_spread(start_spread)
        self.track: np.ndarray | None = None  # None: a new one each episode
        if not isinstance(track, str):
            self.track = tracks.through(track)
        elif track != "random":
            self.track = tracks.named(track)

        self.obs_size: tuple[int, int] | None = None  # None: state observations
        if obs_type == "pixels":
            self.obs_size = (64, 64) if obs_size is None else _checked_size(obs_size)
            self.observation_space = spaces.Box(0, 255, (*self.obs_size, 3), np.uint8)
        elif obs_type != "state":
            raise ValueError(f"obs_type must be 'state' or 'pixels', not {obs_type!r}")
        elif obs_size is not None:
            raise ValueError(f"obs_size={obs_size!r} is the size of the camera's image: add obs_type='pixels'")
        else:
            self.observation_space = spaces.Box(-1, 1, (rules.SENSES,), np.float32)
        self.action_space = spaces.Box(-1, 1, (1,), np.float32)

    def start(self, state: np.ndarray, where: np.ndarray, options: dict[str, Any]) -> None:
        if self.track is None:
            state["track"][where] = np.reshape(
                [tracks.random(seed) for seed in state["rng"][where]], (-1, rules.KNOTS + 1)
            )
        else:
            state["track"][where] = self.track
        rules.start(state, where, *self.start_spread)

    def advance(self, state: np.ndarray, actions: np.ndarray) -> None:
        rules.advance(state, actions)

    def observe(self, state: np.ndarray) -> np.ndarray:
        if self.obs_size:
            return camera.film(state, *self.obs_size)
        senses = np.empty((len(state), rules.SENSES), np.float32)
        rules.sense(state, senses)
        return senses

    def draw(self, state: np.ndarray, overlay: Overlay | None) -> pygame.Surface:
        from imitation_envs.envs.kart import view

        return view.draw(state, overlay)


def _checked_spread(spread: Any) -> tuple[float, float]:
    match spread.tolist() if isinstance(spread, np.ndarray) else spread:
        case (Real(), Real()) if 0 <= spread[0] <= rules.HALF_WIDTH and 0 <= spread[1] <= math.pi / 2:
            return float(spread[0]), float(spread[1])
    limits = f"from 0 to {rules.HALF_WIDTH:g} and from 0 to π/2"
    raise ValueError(f"start_spread must be (metres, radians), {limits}, not {spread!r}")


def _checked_size(size: Any) -> tuple[int, int]:
    match size.tolist() if isinstance(size, np.ndarray) else size:
        case (Integral() as height, Integral() as width) if all(MIN_SIDE <= n <= MAX_SIDE for n in size):
            return int(height), int(width)
    raise ValueError(f"obs_size must be (height, width), whole numbers from {MIN_SIDE} to {MAX_SIDE}, not {size!r}")
