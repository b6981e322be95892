"""Reading what an expert, a recording or a user gives as actions, with errors that name the value and the space."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.clipping import Clipping
from imitation_envs.spaces.flags import all_set, any_set
from imitation_envs.spaces.nested import children, split
from imitation_envs.spaces.packing import ActionLayout
from imitation_envs.spaces.tensors import to_numpy

_ROUNDING = 1e-4  # of a bound's size, or of 1 if that is larger


def read_numbers(layout: ActionLayout, answer: Any, who: str) -> np.ndarray:
    """An answer as an array of numbers, of any shape."""
    try:
        array = np.asarray(to_numpy(answer))
    except ValueError:  # it is ragged
        raise _no_action(layout, answer, who) from None
    if array.dtype.kind not in "fiub":
        raise _no_action(layout, answer, who)
    return array


def read_values(layout: ActionLayout, answers: Any, count: int, who: str) -> np.ndarray:
    """`count` actions as a (count, width) matrix. Axes of length 1 may be missing or extra."""
    if layout.nested:
        return _read_nested(layout, answers, count, who)
    array = read_numbers(layout, answers, who)
    wanted = (count, *layout.shape)
    if array.shape != wanted and array.squeeze().shape != tuple(size for size in wanted if size != 1):
        needed = layout.shape if count == 1 else wanted
        raise ValueError(
            f"{who} {np.array2string(array, threshold=12)} of shape {array.shape}, "
            f"but {layout.space} needs shape {needed}"
        )
    return array.reshape(count, layout.width)


def _read_nested(layout: ActionLayout, answers: Any, count: int, who: str) -> np.ndarray:
    """Takes a packed batch, a nested batch, or a list with a nested action for each row."""
    is_array = isinstance(answers, np.ndarray | np.void)
    if is_array and answers.dtype == layout.dtype:
        arrays = layout.split(answers)
    elif (isinstance(answers, list) or (is_array and answers.ndim)) and len(answers) == count:
        rows = [read_values(layout, row, 1, who) for row in answers]
        return np.reshape(rows, (count, layout.width))
    elif _is_nested_as(layout.space, answers):
        arrays = split(layout.space, answers)
    else:
        raise _no_action(layout, answers, who)
    return np.concatenate([read_values(part, array, count, who) for part, array in zip(layout.parts, arrays)], axis=1)


def _is_nested_as(space: Any, value: Any) -> bool:
    if isinstance(space, spaces.Dict):
        fits = isinstance(value, Mapping) and set(value) == set(space)
    elif isinstance(space, spaces.Tuple):
        fits = isinstance(value, tuple | list | np.ndarray) and len(value) == len(space)
    else:
        return True
    return fits and all(_is_nested_as(child, value[key]) for key, child in children(space))


def _no_action(layout: ActionLayout, answer: Any, who: str) -> ValueError:
    message = f"{who} {reprlib.repr(answer)}, which is not an action in {layout.space}"
    if isinstance(answer, tuple) and len(answer) == 2 and answer[1] is None:  # as SB3's `predict` returns
        message += ": pass the model itself, or take predict(obs)[0]"
    return ValueError(message)


def check_values(layout: ActionLayout, values: np.ndarray, who: str, clipping: Clipping | None) -> np.ndarray:
    """The packed actions that these values stand for. An excess of the size of a rounding error is always clipped."""
    finite = np.isfinite(values)
    actions = layout.from_values((values if all_set(finite) else np.where(finite, values, 0)).astype(float))
    nearest = layout.to_values(actions).astype(float)
    distance = abs(nearest - values)
    wrong = ~(distance <= _ROUNDING * np.where(layout.whole, 1, np.maximum(abs(nearest), 1)))  # NaN is wrong too
    if not any_set(wrong):
        return actions
    refused = wrong
    if clipping is not None:
        refused = wrong & ~(finite & layout.in_box & ((values < layout.low) | (values > layout.high)))
    if clipping is None or any_set(refused):
        raise ValueError(f"{who} {_shown(layout, values[refused.any(1)][0])}, which is not in {layout.space}")
    clipped_rows = wrong.any(1).nonzero()[0]
    excess = (distance / layout.half_range).max(1)
    clipping.record(excess[clipped_rows], _shown(layout, values[clipped_rows[0]]), layout.space)
    return actions


def _shown(layout: ActionLayout, row: np.ndarray) -> np.ndarray:
    return row if layout.nested else row.reshape(layout.shape)
