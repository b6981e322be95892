"""The kinds of expert that need more than a plain function of one observation."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


class Expert(ABC):
    """An expert with memory. Each sub-env gets its own copy, in the process where that env lives.

    `env` is the unwrapped env. Observations and actions are those of the env as you wrapped it.
    """

    def reset(self, env: Any) -> None:  # noqa: B027
        """An episode has begun."""

    @abstractmethod
    def act(self, obs: Any, env: Any) -> Any:
        """The action that the expert would take now, or None to abstain."""

    def observe(self, executed_action: Any) -> None:  # noqa: B027
        """Hear what was really done: on every step, also where `act` was not called."""


@dataclass(frozen=True)
class batched:
    """Mark a function that takes a batch of observations and returns one action for each."""

    function: Callable[[Any], Any]

    def __call__(self, observations: Any) -> Any:
        return self.function(observations)


@dataclass(frozen=True)
class privileged:
    """Mark a function that is called with the unwrapped env, and answers in that env's action space."""

    function: Callable[[Any], Any]

    def __call__(self, env: Any) -> Any:
        return self.function(env)


class Oracle(ABC):
    """A built-in game's expert: a pure function of state rows. Below `skill=1` it has a systematic flaw."""

    def __init__(self, skill: float = 1.0) -> None:
        if not 0 <= skill <= 1:
            raise ValueError(f"skill must lie in [0, 1], not {skill!r}")
        self.skill = float(skill)

    @abstractmethod
    def label(self, game: Any, state: np.ndarray) -> np.ndarray:
        """One action for each row, in the shape and dtype of the game's action space. No row is changed."""
