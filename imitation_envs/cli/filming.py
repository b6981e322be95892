"""Handing an env's frames to a window or a file as it is played."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

_LINGER = 0.75  # seconds, on an episode's last frame


class Enough(Exception):
    """The frames that were asked for have been shown."""


def frame_rate(env: gym.Env) -> float:
    return env.metadata.get("render_fps") or 30


class Filmed(gym.Wrapper):
    """Hands at most `frames` frames to `show`. Given an oracle, the view has its action beside the player's."""

    def __init__(
        self, env: gym.Env, show: Callable[[np.ndarray], None], frames: float, fps: float, oracle: Any = None
    ) -> None:
        super().__init__(env)
        self._show, self._frames_left, self._linger = show, frames, math.ceil(fps * _LINGER)
        self._oracle, self._annotate = oracle, getattr(env.unwrapped, "annotate", None)

    def reset(self, **keywords: Any) -> Any:
        self._obs, _ = result = self.env.reset(**keywords)
        self._film(1)
        return result

    def annotate_step(self, action: Any) -> None:
        if self._oracle and self._annotate:
            self._annotate(action, self._oracle(self._obs), False)

    def step(self, action: Any) -> Any:
        self.annotate_step(action)
        self._obs, _, terminated, truncated, _ = result = self.env.step(action)
        self._film(self._linger if terminated or truncated else 1)
        return result

    def _film(self, times: int) -> None:
        frame = np.asarray(self.env.render())
        for _ in range(times):
            if self._frames_left < 1:
                raise Enough
            self._show(frame)
            self._frames_left -= 1
