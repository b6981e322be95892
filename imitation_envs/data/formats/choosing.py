"""Choosing a file's arrays or columns by name."""

import functools
import reprlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from imitation_envs.spaces.types import Batch

type Choice = str | Sequence[str] | Mapping[str, Choice]
"""A name gives that array; a list, its arrays side by side as one vector; and a dict, a `Dict` of choices."""


class Choices(TypedDict, total=False):
    """The keywords of `Dataset.load`."""

    observations: Choice
    actions: Choice
    episode: str
    reward: str
    decimal: str
    split: str
    max_episode_steps: int


@dataclass
class NamedArrays:
    """The arrays in a file, each read only when it is asked for. A name such as `obs/image` lies in the group `obs`."""

    names: Collection[str]
    read: Callable[[str], np.ndarray]

    def __contains__(self, name: str) -> bool:
        return name in self.names or name in self._groups

    def group(self, name: str) -> NamedArrays:
        """The arrays inside a group, by their names within it."""
        return NamedArrays(self._groups.get(name, []), lambda inner: self.read(f"{name}/{inner}"))

    @functools.cached_property
    def _groups(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.names:
            parts = name.split("/")
            for depth in range(1, len(parts)):
                groups.setdefault("/".join(parts[:depth]), []).append("/".join(parts[depth:]))
        return groups

    def first_of(self, *names: str) -> str | None:
        """The first of these names that is there."""
        return next((name for name in names if name in self), None)

    def choose(self, choice: Choice) -> Batch:
        """What a user's keyword names. A group comes as a dict."""
        if isinstance(choice, Mapping):
            return {key: self.choose(part) for key, part in choice.items()}
        if isinstance(choice, list | tuple) and choice:
            return _side_by_side({name: self.choose(name) for name in choice})
        if not isinstance(choice, str) or choice not in self:
            raise ValueError(f"it has nothing named {choice!r}, only {self.listed()}")
        if choice in self.names:
            return self.read(choice)
        return self.group(choice).whole()

    def whole(self) -> Batch:
        """Every array, in dicts."""
        return {key: self.choose(key) for key in dict.fromkeys(name.partition("/")[0] for name in self.names)}

    def listed(self) -> str:
        """The names, for a message."""
        return reprlib.Repr(maxlist=24, maxstring=60).repr(list(self.names))


def _side_by_side(parts: dict[str, Batch]) -> Batch:
    """Images cannot be part of a vector, so with any the parts stay a dict."""
    vectors = [part for part in parts.values() if isinstance(part, np.ndarray) and part.ndim in (1, 2)]
    return np.column_stack(vectors) if len(vectors) == len(parts) else parts
