"""Batches of observations, nested as Gymnasium nests them, and their flat features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def _children(space: Any) -> Iterable[tuple[Any, Any]]:
    return space.spaces.items() if isinstance(space.spaces, dict) else enumerate(space.spaces)


def leaves(space: Any) -> list[Any]:
    """The array spaces inside a space, in order."""
    if isinstance(space, ARRAY_SPACES):
        return [space]
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        raise TypeError(
            f"{space} is not supported: observations may be Box, Discrete, MultiDiscrete or MultiBinary, "
            "nested in Dict and Tuple"
        )
    return [leaf for _, child in _children(space) for leaf in leaves(child)]


def split(space: Any, value: Any) -> list[Any]:
    """The arrays inside one observation or a batch, in the order of `leaves`."""
    if space.shape is not None:
        return [value]
    return [part for key, child in _children(space) for part in split(child, value[key])]


def join(space: Any, parts: Sequence[Any] | Iterator[Any]) -> Any:
    """Undo `split`."""
    parts = iter(parts)
    if space.shape is not None:
        return next(parts)
    nested = {key: join(child, parts) for key, child in _children(space)}
    return nested if isinstance(space.spaces, dict) else tuple(nested.values())


def take(batch: Any, index: Any) -> Any:
    """A copy of some rows, or of one row, of a batch."""
    if isinstance(batch, np.ndarray):
        positions = isinstance(index, np.ndarray) and index.dtype.kind == "i"
        return batch.take(index, 0) if positions else batch[index].copy()
    if isinstance(batch, tuple):
        return tuple(take(part, index) for part in batch)
    return {key: take(part, index) for key, part in batch.items()}


def count(space: Any, batch: Any) -> int:
    return len(split(space, batch)[0])


class Batcher:
    """Copies what an env or a user gives into a batch in the space's dtypes, and checks its shape."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self._leaves = [(leaf.shape, leaf.dtype) for leaf in leaves(space)]
        self._whole = [isinstance(leaf, spaces.Discrete) for leaf in leaves(space)]
        self._plain = self._leaves[0] if space.shape is not None else None

    def one(self, observation: Any) -> Any:
        """A batch of one."""
        if self._plain:
            array = np.array(observation, self._plain[1])
            if array.shape == self._plain[0]:
                return array[None]
        return self._convert(observation, lambda array: array[None])

    def many(self, observations: Any) -> Any:
        if self._plain:
            array = np.array(observations, self._plain[1])
            if array.ndim and array.shape[1:] == self._plain[0]:
                return array
        return self._convert(observations, lambda array: array)

    def row(self, batch: Any, slot: int) -> Any:
        """A copy of one observation as an env gives it, with a Discrete one as a plain int."""
        if self._plain and self._plain[0]:
            return batch[slot].copy()
        parts = zip(split(self.space, batch), self._whole)
        return join(self.space, [part.item(slot) if whole else part[slot].copy() for part, whole in parts])

    def is_one(self, value: Any) -> bool:
        """Whether this is one observation, and no batch."""
        return np.ndim(self._split(value)[0]) <= len(self._leaves[0][0])

    def _split(self, value: Any) -> list[Any]:
        try:
            return split(self.space, value)
        except KeyError, IndexError, TypeError:
            raise ValueError(f"the observation is not nested as {self.space} is") from None

    def _convert(self, value: Any, to_batch: Callable[[np.ndarray], np.ndarray]) -> Any:
        parts = []
        for part, (shape, dtype) in zip(self._split(value), self._leaves):
            parts.append(to_batch(np.array(part, dtype)))
            if parts[-1].ndim == 0 or parts[-1].shape[1:] != shape:
                raise ValueError(f"observations of shape {np.shape(part)} do not fit {self.space}")
        return join(self.space, parts)


def is_image(leaf: Any) -> bool:
    return bool(
        isinstance(leaf, spaces.Box) and leaf.dtype == np.uint8 and len(leaf.shape) >= 2 and (leaf.high == 255).all()
    )
