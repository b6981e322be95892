"""Observations as a matrix of numbers."""

from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.nested import is_image, leaves, split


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
