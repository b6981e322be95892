"""Values that are nested as their space is, in dicts and tuples, and batches of them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.tensors import to_numpy
from imitation_envs.spaces.types import Batch, Index, Observation

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def children(space: Any) -> Iterable[tuple[str | int, spaces.Space]]:
    """Each key of a `Dict`, or position of a `Tuple`, with the space there."""
    return space.spaces.items() if isinstance(space.spaces, dict) else enumerate(space.spaces)


def leaves(space: spaces.Space) -> list[Any]:
    """The array spaces inside a space, in order."""
    if isinstance(space, ARRAY_SPACES):
        return [space]
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        raise TypeError(
            f"{space} is not supported: observations and actions may be Box, Discrete, MultiDiscrete or "
            "MultiBinary, nested in Dict and Tuple"
        )
    return [leaf for _, child in children(space) for leaf in leaves(child)]


def paths(space: spaces.Space) -> list[tuple[str | int, ...]]:
    """The keys that lead to each of `leaves`. An array space has one path, which is empty."""
    if space.shape is not None:
        return [()]
    return [(key, *path) for key, child in children(space) for path in paths(child)]


def split(space: spaces.Space, value: Any) -> list[Any]:
    """The arrays inside one value or a batch, in the order of `leaves`. A dict is read by key, in any order."""
    if space.shape is not None:
        return [value]
    return [part for key, child in children(space) for part in split(child, value[key])]


def join(space: spaces.Space, parts: Iterable[Any]) -> Any:
    """Undo `split`."""
    parts = iter(parts)
    if space.shape is not None:
        return next(parts)
    nested = {key: join(child, parts) for key, child in children(space)}
    return nested if isinstance(space, spaces.Dict) else tuple(nested.values())


def put(space: spaces.Space, batch: Batch, index: Index, rows: Batch) -> None:
    """Write over some rows of a batch."""
    for part, values in zip(split(space, batch), split(space, rows)):
        part[index] = values


def take(batch: Batch, index: Index | int) -> Any:
    """A copy of some rows, or of one row, of a batch."""
    if isinstance(batch, np.ndarray):
        if isinstance(index, np.ndarray) and index.dtype.kind == "i":
            return batch.take(index, 0)
        return batch[index].copy()
    if isinstance(batch, tuple):
        return tuple(take(part, index) for part in batch)
    return {key: take(part, index) for key, part in batch.items()}


def count(space: spaces.Space, batch: Batch) -> int:
    """The number of rows in a batch."""
    return len(split(space, batch)[0])


def is_image(leaf: spaces.Space) -> bool:
    """Whether an array space holds pictures: bytes up to 255, on two axes or more."""
    if not isinstance(leaf, spaces.Box):
        return False
    return bool(leaf.dtype == np.uint8 and len(leaf.shape) >= 2 and (leaf.high == 255).all())


class Batcher:
    """Copies what an env or a user gives, tensors too, into a NumPy batch of the right dtypes and shapes."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self._leaves = leaves(space)
        self._shape, self._dtype = space.shape, space.dtype  # None for a nested space
        self._is_discrete = isinstance(space, spaces.Discrete)

    def __getstate__(self) -> dict[str, Any]:
        return {"space": self.space}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """All else follows from the space, whichever release saved it."""
        Batcher.__init__(self, state["space"])

    def one(self, observation: Observation) -> Batch:
        """One observation as a batch of one."""
        if type(observation) is np.ndarray and observation.shape == self._shape:  # the usual case, and the quickest
            return observation.astype(self._dtype)[None]
        if self._shape is not None:
            array = np.array(to_numpy(observation), self._dtype)
            if array.shape == self._shape:
                return array[None]
        return self._convert(observation, lambda array: array[None])

    def many(self, observations: Observation) -> Batch:
        """A copy of a batch."""
        if self._shape is not None:
            array = np.array(to_numpy(observations), self._dtype)
            if array.ndim and array.shape[1:] == self._shape:
                return array
        return self._convert(observations, lambda array: array)

    def stack(self, observations: Iterable[Observation]) -> Batch:
        """Single observations as one batch."""
        rows = map(self.split, observations)
        return self.many(join(self.space, zip(*rows)))

    def row(self, batch: Any, index: int) -> Observation:
        """A copy of one observation as an env gives it, with a `Discrete` one as a plain int."""
        if self._shape:
            return batch[index].copy()
        if self._is_discrete:
            return batch.item(index)
        parts = []
        for part, leaf in zip(split(self.space, batch), self._leaves):
            parts.append(part.item(index) if isinstance(leaf, spaces.Discrete) else part[index].copy())
        return join(self.space, parts)

    def is_one(self, value: Observation) -> bool:
        """Whether this is one observation, and no batch."""
        return np.ndim(self.split(value)[0]) <= len(self._leaves[0].shape)

    def split(self, value: Observation) -> list[Any]:
        """The arrays inside what should be an observation or a batch."""
        try:
            return split(self.space, value)
        except KeyError, IndexError, TypeError:
            raise ValueError(f"the observation is not nested as {self.space} is") from None

    def _convert(self, value: Observation, to_batch: Callable[[np.ndarray], np.ndarray]) -> Batch:
        parts = []
        for part, leaf in zip(self.split(value), self._leaves):
            array = to_batch(np.array(to_numpy(part), leaf.dtype))
            if array.ndim == 0 or array.shape[1:] != leaf.shape:
                raise ValueError(f"observations of shape {np.shape(part)} do not fit {self.space}")
            parts.append(array)
        return join(self.space, parts)
