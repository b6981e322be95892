"""Observations as a matrix of numbers."""

from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.nested import is_image, leaves, split
from imitation_envs.spaces.tensors import to_numpy
from imitation_envs.spaces.types import Batch

type Categorical = spaces.Discrete | spaces.MultiDiscrete


def categories(leaf: Categorical) -> tuple[np.ndarray, np.ndarray]:
    """The number of choices and the first choice, for each entry of a `Discrete` or `MultiDiscrete` space."""
    sizes = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    return np.ravel(sizes).astype(int), np.ravel(leaf.start)


def one_hot(leaf: Categorical, batch: np.ndarray) -> np.ndarray:
    """A float32 matrix with a column for each choice of each entry, and 1 where it was chosen."""
    if isinstance(leaf, spaces.Discrete) and batch.dtype.kind == "i":  # the same, in a third of the time
        chosen = batch.reshape(len(batch), 1) == np.arange(leaf.start, leaf.start + leaf.n)
        if np.count_nonzero(chosen) == len(batch):
            return chosen.astype(np.float32)
    sizes, starts = categories(leaf)
    choices = batch.reshape(len(batch), len(sizes)) - starts
    unknown = (choices < 0) | (choices >= sizes)
    if unknown.any():
        raise ValueError(f"{batch[unknown.any(1)][0]} is not in {leaf}")
    first_columns = np.cumsum(sizes) - sizes
    encoded = np.zeros((len(batch), sizes.sum()), np.float32)
    np.put_along_axis(encoded, (first_columns + choices).astype(int), 1, axis=1)
    return encoded


class Features:
    """Call it with a batch of observations to get a float matrix: flattened, with categories one-hot.

    Args:
        space: the observation space.
        scale_images: whether images are scaled to [0, 1].

    Attributes:
        continuous: a flag for each column whose scale is arbitrary, which a network does well to standardise.
    """

    def __init__(self, space: spaces.Space, scale_images: bool = True) -> None:
        self.space = space
        self._scale_images = scale_images
        self.dtype = np.float64 if any(leaf.dtype == np.float64 for leaf in leaves(space)) else np.float32
        self._leaves = []
        continuous = []
        for leaf in leaves(space):
            categorical = isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)
            scaled = scale_images and is_image(leaf)
            self._leaves.append((leaf, categorical, scaled))
            continuous.append(np.full(spaces.flatdim(leaf), isinstance(leaf, spaces.Box) and not scaled))
        self.continuous = np.concatenate(continuous)
        self._is_plain = space.shape is not None and not (categorical or scaled)

    def __getstate__(self) -> dict[str, Any]:
        return {"space": self.space, "_scale_images": self._scale_images}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """All else follows from these two, whichever release saved them."""
        Features.__init__(self, state["space"], state["_scale_images"])

    def __call__(self, observations: Batch) -> np.ndarray:
        if self._is_plain:  # the usual case, in which each microsecond shows
            array = to_numpy(observations)
            return array.reshape(len(array), -1).astype(self.dtype, copy=False)
        columns = []
        for part, (leaf, categorical, scaled) in zip(split(self.space, observations), self._leaves):
            array = to_numpy(part)
            flat = one_hot(leaf, array) if categorical else array.reshape(len(array), -1)
            if scaled:
                flat = np.divide(flat, 255, dtype=self.dtype)
            columns.append(flat.astype(self.dtype, copy=False))
        return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)
