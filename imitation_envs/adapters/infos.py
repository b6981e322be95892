"""Reading the `info` of a vector env, where each key has a value for every sub-env."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from imitation_envs.spaces.tensors import is_tensor, to_numpy

FINAL_OBS_KEYS = ("final_obs", "final_observation")  # Gymnasium's and Isaac Lab's; ManiSkill's


def as_numpy(value: Any) -> np.ndarray:
    """A copy in NumPy. Some envs write over the arrays that they have returned."""
    return np.array(to_numpy(value))


def tensors_to_numpy(info: Mapping[Any, Any]) -> dict[Any, Any]:
    """A single env's info, with NumPy's numbers and arrays in place of tensors."""
    converted = dict(info)
    for key, value in info.items():
        if isinstance(value, Mapping):
            converted[key] = tensors_to_numpy(value)
        elif is_tensor(value):
            converted[key] = as_numpy(value)[()]
    return converted


def final_obs_key(info: Mapping[Any, Any]) -> str | None:
    """The key under which the env has put the last observations of episodes, if it has."""
    return next((key for key in FINAL_OBS_KEYS if info.get(key) is not None), None)


def has_row(info: Mapping[Any, Any], key: Any, env_index: int) -> bool:
    """Whether a sub-env has given this key. Gymnasium says so under the key with an underscore before it."""
    flags = info.get(f"_{key}")
    return key in info and (flags is None or bool(flags[env_index]))


def row_of(info: Mapping[Any, Any], env_index: int, num_envs: int) -> dict[Any, Any]:
    """One sub-env's info. A value that does not come in rows holds for all of them."""
    row: dict[Any, Any] = {}
    flag_keys = {f"_{key}" for key in info}
    for key, value in info.items():
        if key in flag_keys or not has_row(info, key, env_index):
            continue
        if isinstance(value, Mapping):
            row[key] = row_of(value, env_index, num_envs)
        elif isinstance(value, np.ndarray) or is_tensor(value):
            has_rows = tuple(value.shape[:1]) == (num_envs,)
            picked = value[env_index] if has_rows else value
            row[key] = as_numpy(picked)[()] if is_tensor(picked) else picked
        else:
            row[key] = value
    return row
