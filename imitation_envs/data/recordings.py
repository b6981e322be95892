"""A user's own recordings, in whatever holds them, as batches of arrays."""

import reprlib
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import ARRAY_SPACES


def as_numbers(value: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
        if array.dtype == object:  # as from a pandas frame with several types, or a series of arrays
            array = np.array(array.tolist())
    except ValueError:
        raise ValueError(f"the rows of {name} differ in shape: {reprlib.repr(value)}") from None
    if array.dtype.kind not in "fiub" or array.ndim == 0 or not array.size:
        raise ValueError(f"{name} must be an array of numbers with a row for each step, not {reprlib.repr(value)}")
    if array.dtype.kind == "f" and np.isnan(array.min()):
        raise ValueError(f"{name} hold NaN, first in row {np.argwhere(np.isnan(array))[0, 0]}")
    return array.view(np.uint8) if array.dtype == bool else array


def as_batch(value: Any, rows: int) -> Any:
    """Observations as arrays in dicts and tuples, whether they come that way or one step after another."""
    if isinstance(value, dict):
        return {key: as_batch(part, rows) for key, part in value.items()}
    if isinstance(value, tuple) and (len(value) != rows or all(_is_column(part, rows) for part in value)):
        return tuple(as_batch(part, rows) for part in value)
    if getattr(value, "dtype", None) == np.dtype(object):
        value = list(value)
    if isinstance(value, list | tuple) and value:
        if all(isinstance(step, dict) and step.keys() == value[0].keys() for step in value):
            return {key: as_batch([step[key] for step in value], rows) for key in value[0]}
        nested = isinstance(value[0], tuple) and not all(map(np.isscalar, value[0]))
        if nested and all(isinstance(step, tuple) and len(step) == len(value[0]) for step in value):
            return tuple(as_batch(list(column), rows) for column in zip(*value))
    return as_numbers(value, "observations")


def _is_column(part: Any, rows: int) -> bool:
    """Whether a part of a tuple may hold every step, and not only one."""
    if isinstance(part, dict | tuple):
        return all(_is_column(inner, rows) for inner in (part.values() if isinstance(part, dict) else part))
    return hasattr(part, "__len__") and getattr(part, "ndim", 1) > 0 and len(part) == rows


def space_of(batch: Any) -> Any:
    """The widest space of a batch, which serves until an env tells the real one."""
    if isinstance(batch, dict):
        return spaces.Dict({key: space_of(part) for key, part in batch.items()})
    if isinstance(batch, tuple):
        return spaces.Tuple(map(space_of, batch))
    limits: Any = np.iinfo(batch.dtype) if batch.dtype.kind != "f" else None
    low, high = (limits.min, limits.max) if limits else (-np.inf, np.inf)
    return spaces.Box(low, high, batch.shape[1:], batch.dtype.type)


def fit_to(space: Any, batch: Any) -> Any:
    """The batch, nested and shaped as the space says. Axes of length 1 may come and go; no value may change."""
    if isinstance(space, ARRAY_SPACES) and isinstance(batch, np.ndarray):
        return _fit_array(space, batch)
    if isinstance(space, ARRAY_SPACES) and isinstance(batch, tuple) and len(batch) == len(batch[0]):
        return _fit_array(space, np.array(batch))  # a tuple of steps that were as many as each has numbers
    if isinstance(space, spaces.Tuple) and isinstance(batch, np.ndarray) and batch.ndim > 1:
        batch = tuple(batch.swapaxes(0, 1))  # it was a list of tuples of numbers
    if isinstance(space, spaces.Tuple) and isinstance(batch, tuple) and len(batch) == len(space):
        return tuple(map(fit_to, space, batch))
    if isinstance(space, spaces.Dict) and isinstance(batch, dict) and set(space) <= set(batch):
        return {key: fit_to(space[key], batch[key]) for key in space}
    raise ValueError(f"the dataset's observations are not nested as {space} is")


def _fit_array(space: Any, array: np.ndarray) -> np.ndarray:
    if not isinstance(space, spaces.Box):
        return Actions(space).check_many(array, len(array), "the dataset's observations include")
    if array[0].squeeze().shape != tuple(size for size in space.shape if size != 1):
        raise ValueError(f"the dataset's observations of shape {array.shape[1:]} do not fit {space}")
    whole: Any = space.dtype
    if whole.kind != "f" and array.dtype != whole and not np.array_equal(array.astype(whole), array):
        raise ValueError(f"the dataset's observations have values that do not fit {space}")
    return array.reshape(len(array), *space.shape)
