"""Finding the space of what a function of observations returns, by trying it out."""

import copy
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.features import categories
from imitation_envs.spaces.nested import Batcher, count, join, leaves, split
from imitation_envs.spaces.packing import split_columns
from imitation_envs.spaces.tensors import to_numpy
from imitation_envs.spaces.types import Batch

_SAMPLES = 24
_MOST_OBSERVATIONS = 4096  # of a finite space that is tried out whole
_MOST_CATEGORIES = 64  # numbers in an output for which that is worth it


def infer_space(
    function: Callable[[Batch], Any], gives_batch: bool, space: spaces.Space, examples: Batch | None = None
) -> spaces.Space:
    """The space of a function's outputs. No generator is disturbed.

    A part that it only passes on keeps its space. Whole numbers made from a small finite space are categories.

    Args:
        function: takes a batch of observations.
        gives_batch: whether it returns a batch, or else a list with an output for each.
        space: the space of the observations.
        examples: the observations to try it on. By default they are made up.
    """
    if examples is not None:
        return _Trial(space, examples, gives_batch).space_of(function(examples))
    sampler = copy.deepcopy(space)
    sampler.seed(0)
    samples = Batcher(space).stack([sampler.sample() for _ in range(_SAMPLES)])
    found = _Trial(space, samples, gives_batch).space_of(function(samples))
    is_small = sum(math.prod(leaf.shape) for leaf in leaves(found)) <= _MOST_CATEGORIES
    everything = _all_observations(space) if is_small else None
    if everything is None:
        return found
    return _Trial(space, everything, gives_batch, is_complete=True).space_of(function(everything))


def _all_observations(space: spaces.Space) -> Batch | None:
    parts = leaves(space)
    if not all(isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete) for leaf in parts):
        return None
    sizes, starts = map(np.concatenate, zip(*map(categories, parts)))
    if math.prod(sizes.tolist()) > _MOST_OBSERVATIONS:
        return None
    values = starts + np.array(list(itertools.product(*map(range, sizes))))
    columns = split_columns(values, [math.prod(leaf.shape) for leaf in parts])
    return Batcher(space).many(join(space, [block.reshape(-1, *leaf.shape) for block, leaf in zip(columns, parts)]))


class _Trial:
    """Reads a space off the outputs for some inputs, which `is_complete` if they are all that there are."""

    def __init__(self, space: spaces.Space, inputs: Batch, gives_batch: bool, is_complete: bool = False) -> None:
        self._rows = count(space, inputs)
        self._gives_batch = gives_batch
        self._is_complete = is_complete
        enough_to_tell = is_complete or self._rows >= _SAMPLES
        self._inputs = list(zip(leaves(space), split(space, inputs))) if enough_to_tell else []

    def space_of(self, outputs: Any) -> spaces.Space:
        first = outputs if self._gives_batch else outputs[0]
        if isinstance(first, Mapping):
            return spaces.Dict([(key, self.space_of(self._part(outputs, key))) for key in first])
        if isinstance(first, tuple):
            return spaces.Tuple([self.space_of(self._part(outputs, index)) for index in range(len(first))])
        values = np.asarray(to_numpy(outputs) if self._gives_batch else [to_numpy(row) for row in outputs])
        if values.dtype.kind not in "fiub" or values.shape[:1] != (self._rows,) or values.size == 0:
            raise ValueError(f"it must return numbers for each observation, in any dicts and tuples, not {first!r}")
        for leaf, given in self._inputs:
            if values.dtype == given.dtype and np.array_equal(values, given):
                return leaf
        return self._array_space(values, has_dtype=hasattr(first, "dtype"))

    def _part(self, outputs: Any, key: Any) -> Any:
        return outputs[key] if self._gives_batch else [row[key] for row in outputs]

    def _array_space(self, values: np.ndarray, has_dtype: bool) -> spaces.Space:
        shape, dtype = values.shape[1:], values.dtype
        if dtype.kind == "f":
            return spaces.Box(-np.inf, np.inf, shape, dtype.type)
        if dtype.kind == "b":
            return spaces.MultiBinary(shape if len(shape) > 1 else shape[0]) if shape else spaces.Discrete(2)
        if self._is_complete and len(shape) <= 1:
            start = values.min(0).astype(int)
            sizes = values.max(0).astype(int) - start + 1
            if 1 < np.max(sizes) <= self._rows:
                return (
                    spaces.MultiDiscrete(sizes, start=start) if shape else spaces.Discrete(int(sizes), start=int(start))
                )
        if not has_dtype:  # Python's ints may turn into floats at another observation, as with max(0, x)
            return spaces.Box(-np.inf, np.inf, shape, np.float64)
        return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype.type)
