"""What a game gives the two env bases: its rules, over a batch of state rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import spaces

if TYPE_CHECKING:
    import pygame


class Overlay(NamedTuple):
    """What a DAgger wrapper tells the view about the latest step."""

    learner_action: Any
    expert_action: Any  # None when the expert was not asked
    expert_acted: bool


def state_row(*fields: tuple[Any, ...]) -> np.dtype:
    """The dtype of one env's whole state: the fields that the bases use, then the game's own."""
    common = [("rng", "u8"), ("reward", "f8"), ("steps", "i8"), ("terminated", "?"), ("truncated", "?")]
    return np.dtype([*common, *fields], align=True)


class Game(ABC):
    """Settings and rules. All that changes during play is in the state rows, so copying a row copies an env."""

    observation_space: spaces.Space
    action_space: spaces.Box | spaces.Discrete | spaces.MultiBinary
    row: np.dtype  # from `state_row`
    metrics: tuple[str, ...]  # the row's scalar fields that `info` reports
    ratios: dict[str, tuple[str, str]] = {}  # figures that `evaluate` adds: one metric's total over another's
    max_steps: int  # no episode is longer
    fps: int
    oracle: str  # entry point of an `Oracle` subclass
    exposes: tuple[str, ...] = ()  # attributes that the env shares, as in `env.unwrapped.num_words`
    reset_options: tuple[str, ...] = ()  # the keys that `start` understands
    episodes: tuple[str, int] | None = None  # for a finite set: the reset option that picks one, and how many

    @abstractmethod
    def start(self, state: np.ndarray, where: np.ndarray, options: dict[str, Any]) -> None:
        """Begin an episode in each row where the mask is true, drawing only on the row's `rng`.

        The caller zeroes `reward`, `steps`, `terminated` and `truncated`. An option's value is one for all
        rows or an array with one for each.
        """

    @abstractmethod
    def advance(self, state: np.ndarray, actions: np.ndarray) -> None:
        """Play one step in each row: count it in `steps`, and set `reward`, `terminated` and `truncated`.

        `actions` is float64, (rows, numbers in an action), and checked, except that a Box action may be out
        of bounds and is to be clipped. A row that has ended gets reward 0 and is otherwise left alone.
        """

    @abstractmethod
    def observe(self, state: np.ndarray) -> np.ndarray:
        """A new array with each row's observation."""

    @abstractmethod
    def draw(self, state: np.ndarray, overlay: Overlay | None) -> pygame.Surface:
        """The view of a batch of one row."""
