"""Finding the space of what a function of observations returns, by trying it out."""

import copy
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.features import categories
from imitation_envs.spaces.nested import Batcher, count, join, leaves, split
from imitation_envs.spaces.packing import split_columns
from imitation_envs.spaces.tensors import to_numpy
from imitation_envs.spaces.types import Batch

_SAMPLES = 24
_MOST_TO_LIST = 4096


def example_observations(space: spaces.Space) -> tuple[Batch, bool]:
    """A batch of made-up observations, and whether it holds every one that there is. No generator is disturbed."""
    parts = leaves(space)
    if all(isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete) for leaf in parts):
        sizes, starts = map(np.concatenate, zip(*map(categories, parts)))
        if math.prod(sizes.tolist()) <= _MOST_TO_LIST:
            values = starts + np.array(list(itertools.product(*map(range, sizes))))
            columns = split_columns(values, [math.prod(leaf.shape) for leaf in parts])
            arrays = [block.reshape(-1, *leaf.shape) for block, leaf in zip(columns, parts)]
            return Batcher(space).many(join(space, arrays)), True
    sampler = copy.deepcopy(space)
    sampler.seed(0)
    return Batcher(space).stack([sampler.sample() for _ in range(_SAMPLES)]), False


def infer_space(outputs: Any, is_batch: bool, input_space: spaces.Space, inputs: Batch, exhaustive: bool) -> Any:
    """The space of a function's outputs. A part that it only passes on keeps its space.

    Args:
        outputs: what it returned for `inputs`: one batch, or else a list.
        is_batch: which of the two.
        input_space, inputs: what it was given.
        exhaustive: whether those were all that there are, so that whole numbers may count as categories.
    """
    rows = count(input_space, inputs)
    enough_to_tell = exhaustive or rows >= _SAMPLES
    passed_on = list(zip(leaves(input_space), split(input_space, inputs))) if enough_to_tell else []

    def space_of(part: Any) -> spaces.Space:
        first = part if is_batch else part[0]
        if isinstance(first, Mapping):
            return spaces.Dict([(key, space_of(child(part, key))) for key in first])
        if isinstance(first, tuple):
            return spaces.Tuple([space_of(child(part, index)) for index in range(len(first))])
        values = np.asarray(to_numpy(part) if is_batch else [to_numpy(row) for row in part])
        if values.dtype.kind not in "fiub" or values.shape[:1] != (rows,) or values.size == 0:
            raise ValueError(f"it must return numbers for each observation, in any dicts and tuples, not {first!r}")
        for leaf, given in passed_on:
            if values.dtype == given.dtype and np.array_equal(values, given):
                return leaf
        return _array_space(values, exhaustive)

    def child(part: Any, key: Any) -> Any:
        return part[key] if is_batch else [row[key] for row in part]

    return space_of(outputs)


def _array_space(values: np.ndarray, exhaustive: bool) -> spaces.Space:
    shape, dtype = values.shape[1:], values.dtype
    if dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, shape, dtype.type)
    if dtype.kind == "b":
        return spaces.MultiBinary(shape if len(shape) > 1 else shape[0]) if shape else spaces.Discrete(2)
    if exhaustive and len(shape) <= 1:
        start = values.min(0).astype(int)
        sizes = values.max(0).astype(int) - start + 1
        if np.max(sizes) <= len(values):
            return spaces.MultiDiscrete(sizes, start=start) if shape else spaces.Discrete(sizes, start=start)
    return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype.type)
