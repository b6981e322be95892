"""A small convolutional network that acts in NumPy."""

import functools
import itertools
import math

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.learning.network import Layer, forward
from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.nested import is_image, leaves, split
from imitation_envs.spaces.types import Batch

_PATCH = 4  # a patch's side, in pixels of the shrunken image
_LONGEST_SIDE = 40  # of the shrunken image
_LEAST_SIDE = 16  # of an image of bytes. Any other Box must have twice that, as it may well be a table of numbers


def picture_axis(leaf: Space) -> int | None:
    """The axis of an image's height, which its width follows, or None if the space holds no image."""
    if not isinstance(leaf, spaces.Box) or len(leaf.shape) < 2:
        return None
    shorter_sides = [min(pair) for pair in itertools.pairwise(leaf.shape)]
    least = _LEAST_SIDE if is_image(leaf) else 2 * _LEAST_SIDE
    return int(np.argmax(shorter_sides)) if max(shorter_sides) >= least else None


class Patches:
    """Shrinks an image by adding up blocks of pixels, and cuts it into square patches.

    Attributes:
        shape: the image's, as (channels before, height, width, channels after). One of the two is usually 1.
        padding: the zeros that are added below and to the right, so that whole patches fit.
        block: the height and the width of the blocks.
        grid: the number of patches down and across.
        side: a patch's side, in blocks.
        count: the number of patches.
        size: the numbers in a patch, in the order (channels before, down, across, channels after).
    """

    def __init__(self, shape: tuple[int, ...], axis: int) -> None:
        before, sides, after = math.prod(shape[:axis]), shape[axis : axis + 2], math.prod(shape[axis + 2 :])
        self.shape = (before, *sides, after)
        self.side = _PATCH
        self.block = [math.ceil(side / _LONGEST_SIDE) for side in sides]
        self.grid = [math.ceil(side / (block * _PATCH)) for side, block in zip(sides, self.block)]
        self.padding = [-side % (block * _PATCH) for side, block in zip(sides, self.block)]
        self.count = math.prod(self.grid)
        self.size = before * _PATCH * _PATCH * after

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """A float32 array of shape (images, `count`, `size`)."""
        rows, (before, height, width, after) = len(images), self.shape
        images = images.reshape(rows, *self.shape)
        if any(self.padding):
            padded = np.zeros((rows, before, height + self.padding[0], width + self.padding[1], after), images.dtype)
            padded[:, :, :height, :width] = images
            images = padded
        down, across = self.block
        shorter = images[:, :, ::down].astype(np.float32)
        for offset in range(1, down):
            shorter += images[:, :, offset::down]
        # A product adds the blocks up sideways much faster than slices with so short a step would.
        patch_rows = shorter.reshape(-1, _PATCH * across * after)
        shrunken = patch_rows.dot(_adder(across, after)) if across > 1 else patch_rows
        patches = shrunken.reshape(rows, before, self.grid[0], _PATCH, self.grid[1], _PATCH * after)
        return patches.transpose(0, 2, 4, 1, 3, 5).reshape(rows, self.count, self.size)


@functools.cache
def _adder(pixels: int, channels: int) -> np.ndarray:
    """The matrix that adds up each run of this many pixels in one row of a patch."""
    one_run = np.tile(np.eye(channels), (pixels, 1))
    return np.kron(np.eye(_PATCH), one_run).astype(np.float32)


def foreground(patches: np.ndarray, background: np.ndarray) -> np.ndarray:
    """How each patch differs from the usual one in its place, as a matrix with a row for each patch."""
    return (patches - background).reshape(-1, patches.shape[-1])


class ImageInputs:
    """Splits observations into the patches of each image and the features of all else.

    Attributes:
        patches: a `Patches` for each image, by its place among the space's leaves.
        others: the places of the other leaves.
        features: makes the features of a tuple of those, if there are any.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.patches: dict[int, Patches] = {}
        self.others: list[int] = []
        all_leaves = leaves(space)
        for place, leaf in enumerate(all_leaves):
            axis = picture_axis(leaf)
            if axis is None:
                self.others.append(place)
            else:
                self.patches[place] = Patches(leaf.shape, axis)
        self.features = Features(spaces.Tuple([all_leaves[place] for place in self.others])) if self.others else None

    def __call__(self, observations: Batch) -> tuple[list[np.ndarray], np.ndarray]:
        """The patches of each image, and the matrix of the other features."""
        parts = split(self.space, observations)
        patches = [cut(parts[place]) for place, cut in self.patches.items()]
        if self.features is None:
            return patches, np.empty((len(parts[0]), 0), np.float32)
        return patches, self.features(tuple(parts[place] for place in self.others))


class ImagePolicy(Policy):
    """Each image's patches pass through one shared layer, and a dense network reads the results and all else.

    Attributes:
        inputs: cuts the observations up.
        backgrounds: for each image, the usual value of each of its patches, which is subtracted first.
        filters: the shared layer for each image.
        layers: the dense network. Its inputs are each image's results, patch after patch, then the other features.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        backgrounds: list[np.ndarray],
        filters: list[Layer],
        layers: list[Layer],
    ) -> None:
        super().__init__(observation_space, action_space)
        self.inputs = ImageInputs(observation_space)
        self.backgrounds = backgrounds
        self.filters = filters
        self.layers = layers

    def scores(self, observations: Batch) -> np.ndarray:
        """The network's outputs, in the action space's units."""
        patches, others = self.inputs(observations)
        seen = []
        for image, background, layer in zip(patches, self.backgrounds, self.filters):
            seen.append(forward([layer], foreground(image, background)).reshape(len(others), -1))
        return forward(self.layers, np.hstack([*seen, others]))

    def act(self, observations: Batch) -> Batch:
        """The actions with the best scores."""
        return self.actions.from_scores(self.scores(observations))
