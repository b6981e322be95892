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
        except (KeyError, IndexError, TypeError):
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


def layout(space: Any) -> Any:
    """What two spaces must share for one's values to mean the same in the other. Box bounds may differ."""
    if isinstance(space, spaces.Box):
        return space.shape, is_image(space)
    if isinstance(space, ARRAY_SPACES):
        return space
    return [(key, layout(child)) for key, child in _children(space)]


def check_spaces(name: str, owner: Any, env: Any) -> None:
    """Refuse a policy or dataset that was made for other spaces than the env's."""
    if layout(owner.observation_space) != layout(env.observation_space):
        raise ValueError(
            f"the {name} is for observations in {owner.observation_space}, but the env gives {env.observation_space}"
        )
    if owner.action_space != env.action_space:
        raise ValueError(f"the {name} is for actions in {owner.action_space}, but the env takes {env.action_space}")


def categories(leaf: Any) -> tuple[np.ndarray, np.ndarray]:
    """The number of choices and the first choice, for each entry of a Discrete or MultiDiscrete space."""
    return np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).astype(int), np.ravel(leaf.start)


def one_hot(leaf: Any, batch: np.ndarray) -> np.ndarray:
    sizes, starts = categories(leaf)
    index = batch.reshape(len(batch), len(sizes)) - starts
    if ((index < 0) | (index >= sizes)).any():
        raise ValueError(f"{batch[((index < 0) | (index >= sizes)).any(1)][0]} is not in {leaf}")
    encoded = np.zeros((len(batch), sizes.sum()), np.float32)
    np.put_along_axis(encoded, (index + np.cumsum(sizes) - sizes).astype(int), 1, axis=1)
    return encoded


class Features:
    """Observations as a float matrix: flattened, with categories one-hot and images scaled to [0, 1]."""

    def __init__(self, space: Any, scale_images: bool = True) -> None:
        self.space = space
        self._leaves = [
            (leaf, isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete), is_image(leaf)) for leaf in leaves(space)
        ]
        self._scale_images = scale_images
        self.dtype = np.float64 if any(leaf.dtype == np.float64 for leaf in leaves(space)) else np.float32
        # The columns whose scale is arbitrary, which a network does well to standardise.
        self.continuous = np.concatenate(
            [
                np.full(spaces.flatdim(leaf), isinstance(leaf, spaces.Box) and not (image and scale_images))
                for leaf, _, image in self._leaves
            ]
        )

    def __call__(self, observations: Any) -> np.ndarray:
        columns = []
        for part, (leaf, categorical, image) in zip(split(self.space, observations), self._leaves):
            flat = one_hot(leaf, part) if categorical else part.reshape(len(part), -1)
            if image and self._scale_images:
                flat = np.divide(flat, 255, dtype=self.dtype)
            columns.append(flat.astype(self.dtype, copy=False))
        return columns[0] if len(columns) == 1 else np.hstack(columns)
