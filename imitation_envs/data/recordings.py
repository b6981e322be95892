"""Recordings, in whatever holds them, as batches of arrays; and those batches in an env's spaces."""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.clipping import Clipping
from imitation_envs.spaces.nested import ARRAY_SPACES, join, leaves, paths, split
from imitation_envs.spaces.tensors import to_numpy
from imitation_envs.spaces.types import Batch

_SLACK = 0.05  # of a Box's range. Many envs overshoot their own bounds a little


def as_numbers(value: Any, name: str) -> np.ndarray:
    """An array of numbers with a row for each step. An error calls it by `name`."""
    try:
        array = np.asarray(to_numpy(value))
        if array.dtype == object:  # as from a pandas frame with several types, or a series of arrays
            array = np.array(array.tolist())
    except ValueError:
        raise ValueError(f"the rows of {name} differ in shape: {reprlib.repr(value)}") from None
    if array.dtype.kind not in "fiub" or array.ndim == 0 or not array.size:
        raise ValueError(f"{name} must be an array of numbers with a row for each step, not {reprlib.repr(value)}")
    if array.dtype.kind == "f" and np.isnan(array.min()):
        raise ValueError(f"{name} hold NaN, first in row {np.argwhere(np.isnan(array))[0, 0]}")
    return array.view(np.uint8) if array.dtype == bool else array


def as_batch(value: Any, name: str, rows: int | None = None) -> Batch:
    """Arrays in dicts and tuples, whether they come that way or one step after another.

    A tuple holds whole columns, unless the number of `rows` shows that it holds steps.
    """
    if isinstance(value, Mapping) and value:
        return {key: as_batch(part, f"{name}[{key!r}]", rows) for key, part in value.items()}
    if isinstance(value, tuple) and value and (len(value) != rows or _is_column(value, rows)):
        return tuple(as_batch(part, f"{name}[{index}]", rows) for index, part in enumerate(value))
    if getattr(value, "dtype", None) == np.dtype(object):
        value = list(value)
    if isinstance(value, list | tuple) and value:
        if all(isinstance(step, Mapping) and step.keys() == value[0].keys() for step in value):
            return as_batch({key: [step[key] for step in value] for key in value[0]}, name)
        nested = isinstance(value[0], tuple) and not all(map(np.isscalar, value[0]))
        if nested and all(isinstance(step, tuple) and len(step) == len(value[0]) for step in value):
            return as_batch(tuple(map(list, zip(*value))), name)
    return as_numbers(value, name)


def observations_and_actions(arrays: Any) -> tuple[Any, Any]:
    """The two entries of a mapping that holds both."""
    if isinstance(arrays, Mapping) and "actions" in arrays and ("observations" in arrays or "obs" in arrays):
        return arrays["observations" if "observations" in arrays else "obs"], arrays["actions"]
    raise TypeError('pass the actions too, or one mapping that holds "observations" and "actions"')


def as_batches(observations: Any, actions: Any) -> tuple[Batch, Batch]:
    """`as_batch` of both. Whichever is no tuple tells the number of steps."""
    if not isinstance(actions, tuple):
        rows = count_rows(as_batch(actions, "actions"))
    elif not isinstance(observations, tuple):
        rows = count_rows(as_batch(observations, "observations"))
    else:
        column_length = len(actions[0]) if actions and np.ndim(actions[0]) else -1
        rows = column_length if _is_column((observations, actions), column_length) else len(actions)
    return as_batch(observations, "observations", rows), as_batch(actions, "actions", rows)


def _is_column(part: Any, rows: int | None) -> bool:
    """Whether a part of a tuple may hold every step, and not only one."""
    if isinstance(part, Mapping | tuple):
        return all(_is_column(inner, rows) for inner in (part.values() if isinstance(part, Mapping) else part))
    return hasattr(part, "__len__") and getattr(part, "ndim", 1) > 0 and len(part) == rows


def arrays_in(batch: Batch) -> Iterator[np.ndarray]:
    """The arrays of a batch that has no space yet."""
    if isinstance(batch, np.ndarray):
        yield batch
    else:
        for part in batch.values() if isinstance(batch, dict) else batch:
            yield from arrays_in(part)


def count_rows(batch: Batch) -> int:
    """The number of steps in a batch that has no space yet."""
    return len(next(arrays_in(batch)))


def space_of(batch: Batch) -> Space:
    """The widest space of a batch, which serves until an env tells the real one."""
    if isinstance(batch, dict):
        return spaces.Dict({key: space_of(part) for key, part in batch.items()})
    if isinstance(batch, tuple):
        return spaces.Tuple(map(space_of, batch))
    if batch.dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, batch.shape[1:], batch.dtype.type)
    limits = np.iinfo(batch.dtype)
    return spaces.Box(limits.min, limits.max, batch.shape[1:], batch.dtype.type)


def fit_observations(space: Space, batch: Batch, *, any_size: bool = False) -> Batch:
    """The batch, nested and shaped as the space says. Axes of length 1 may come and go; no value may change.

    With `any_size`, fractions may lie beyond their bounds, as they do where that ends an episode.
    """
    parts = split(space, _nest(space, batch, "observations"))
    names = ["observations" + "".join(f"[{key!r}]" for key in path) for path in paths(space)]
    return join(space, [_fit_array(*each, any_size) for each in zip(leaves(space), parts, names)])


def fit_actions(actions: Actions, batch: Batch, clipping: Clipping) -> np.ndarray:
    """The batch as packed actions. Values beyond the bounds of a `Box` are clipped."""
    return actions.check_many(_nest(actions.space, batch, "actions"), count_rows(batch), clipping.who, clipping)


def _nest(space: Space, batch: Any, name: str) -> Batch:
    """The batch's arrays in the space's dicts and tuples. Keys that the space does not have are left out."""
    if isinstance(space, ARRAY_SPACES):
        if isinstance(batch, np.ndarray):
            return batch
        if isinstance(batch, tuple) and len(batch) == len(batch[0]):
            return np.array(batch)  # a tuple of steps that were as many as each has numbers
    if isinstance(space, spaces.Tuple):
        if isinstance(batch, np.ndarray) and batch.ndim > 1:
            batch = tuple(batch.swapaxes(0, 1))  # it was a list of tuples of numbers
        if isinstance(batch, tuple) and len(batch) == len(space):
            return tuple(_nest(child, part, name) for child, part in zip(space, batch))
    if isinstance(space, spaces.Dict) and isinstance(batch, dict) and space.keys() <= batch.keys():
        return {key: _nest(child, batch[key], name) for key, child in space.items()}
    found = ""
    if isinstance(batch, dict):
        found = f": they have the keys {list(batch)}, among which Dataset.load can choose"
    elif isinstance(space, spaces.Dict):
        found = f": tell Dataset.load each key's columns, as in {name}={{{next(iter(space))!r}: [...]}}"
    raise ValueError(f"the dataset's {name} are not nested as {space} is{found}")


def _fit_array(space: Any, array: np.ndarray, name: str, any_size: bool) -> np.ndarray:
    if not isinstance(space, spaces.Box):
        return Actions(space).check_many(array, len(array), f"the dataset's {name} include")
    if array[0].squeeze().shape != tuple(size for size in space.shape if size != 1):
        raise ValueError(f"the dataset's {name} of shape {array.shape[1:]} do not fit {space}")
    array = array.reshape(len(array), *space.shape)
    low, high = space.low.astype(float), space.high.astype(float)
    if space.dtype.kind == "f":
        with np.errstate(invalid="ignore", over="ignore"):
            slack = _SLACK * np.where(np.isfinite(high - low), high - low, 1)
        slack = np.full_like(slack, np.inf) if any_size else slack
        low, high = low - slack, high + slack
    for extreme in (array.min(0), array.max(0)):
        outside = (extreme < low) | (extreme > high)
        if outside.any():
            entry = ", ".join(str(index) for index in np.argwhere(np.atleast_1d(outside))[0])
            value = np.asarray(extreme)[outside][0]
            raise ValueError(
                f"the dataset's {name} have values that do not fit {space}, such as {value} in entry {entry}"
            )
    fitted = array.astype(space.dtype, copy=False)
    if space.dtype.kind != "f" and fitted is not array and not np.array_equal(fitted, array):
        raise ValueError(f"the dataset's {name} have values that do not fit {space}, as they are no whole numbers")
    return fitted
