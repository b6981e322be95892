"""Gymnasium's running normalisers, in an env's own layers and in its sub-envs: holding them still, and saving them."""

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.layers import AnyEnv, has_subprocesses, layers
from imitation_envs.adapters.subenvs import in_each

_OBSERVATION_SCALERS = (gym.wrappers.NormalizeObservation, gym.wrappers.vector.NormalizeObservation)
_REWARD_SCALERS = (gym.wrappers.NormalizeReward, gym.wrappers.vector.NormalizeReward)
_FIELDS = ("mean", "var", "count")

type Statistics = tuple[np.ndarray, np.ndarray, float]  # as `_FIELDS` names them


def observation_scalers(env: AnyEnv) -> list[Any]:
    """The layers that are a `NormalizeObservation`, from the inside out."""
    return [layer for layer in reversed(layers(env)) if isinstance(layer, _OBSERVATION_SCALERS)]


def reward_scalers(env: AnyEnv) -> list[Any]:
    """The layers that are a `NormalizeReward`."""
    return [layer for layer in layers(env) if isinstance(layer, _REWARD_SCALERS)]


def statistics_of(scaler: Any) -> Statistics:
    """A copy of what a `NormalizeObservation` has gathered."""
    return scaler.obs_rms.mean.copy(), scaler.obs_rms.var.copy(), scaler.obs_rms.count


def set_statistics(scaler: Any, statistics: Statistics) -> None:
    """Undo `statistics_of`."""
    mean, variance, count = statistics
    scaler.obs_rms.mean, scaler.obs_rms.var, scaler.obs_rms.count = np.array(mean), np.array(variance), float(count)


def freeze(env: AnyEnv) -> bool:
    """Stop every `NormalizeObservation` from updating. Returns whether any was."""
    moving = [scaler for scaler in observation_scalers(env) if scaler.update_running_mean]
    for scaler in moving:
        scaler.update_running_mean = False
    return any([*in_each(env, freeze), *moving])


def save(env: AnyEnv) -> dict[str, np.ndarray]:
    """The statistics of every `NormalizeObservation`, inside out. One within sub-envs has a row for each of them."""
    rows_of_scalers = [*zip(*in_each(env, _all_statistics)), *zip(_all_statistics(env))]
    state = {}
    for number, rows in enumerate(rows_of_scalers):
        for field, column in zip(_FIELDS, zip(*rows)):
            state[f"{number}.{field}"] = np.array(column)
    return state


def load(env: AnyEnv, state: dict[str, np.ndarray], num_envs: int) -> None:
    """Undo `save`, and freeze what was loaded. The env may be of another kind or width than the saved one."""
    rows_of_scalers = []
    for number in range(len(state) // len(_FIELDS)):
        rows_of_scalers.append(list(zip(*(state[f"{number}.{field}"] for field in _FIELDS))))
    for_each_env = [[rows[env_index % len(rows)] for rows in rows_of_scalers] for env_index in range(num_envs)]
    used_in_sub_envs = max(in_each(env, _load_all, for_each_env), default=0)
    _load_all(env, for_each_env[0][used_in_sub_envs:])


def share(source: AnyEnv, target: AnyEnv) -> None:
    """Make a model's own env normalise as the env that it is trained on does."""
    if state := save(source):
        load(target, state, getattr(target, "num_envs", 1))
    elif has_subprocesses(layers(target)[-1]):
        return  # the run has no need of these processes, and must not fail with them
    if _is_updating(target):
        raise ValueError(
            "the model's env has a NormalizeObservation that the DAgger wrapper's env lacks, so the model "
            "would be fitted to other inputs than it gets there: put the DAgger wrapper round the normalised env"
        )


def _is_updating(env: AnyEnv) -> bool:
    return any([*in_each(env, _is_updating), *(scaler.update_running_mean for scaler in observation_scalers(env))])


def _all_statistics(env: AnyEnv) -> list[Statistics]:
    return [statistics_of(scaler) for scaler in observation_scalers(env)]


def _load_all(env: AnyEnv, saved: list[Statistics]) -> int:
    scalers = observation_scalers(env)
    for scaler, statistics in zip(scalers, saved):
        if np.shape(statistics[0]) != scaler.obs_rms.mean.shape:
            raise ValueError(f"{scaler} cannot take statistics of shape {np.shape(statistics[0])}")
        set_statistics(scaler, statistics)
        scaler.update_running_mean = False
    return len(scalers)


@contextlib.contextmanager
def steady_rewards(env: AnyEnv, in_sub_envs: bool) -> Iterator[None]:
    """Keep every `NormalizeReward` from updating meanwhile."""
    own = _swap_updating(env)
    theirs = in_each(env, _swap_updating) if in_sub_envs else []
    try:
        yield
    finally:
        _swap_updating(env, own)
        if theirs:
            in_each(env, _swap_updating, theirs)


def _swap_updating(env: AnyEnv, updating: list[bool] | None = None) -> list[bool]:
    """Set whether each `NormalizeReward` updates, by default to False, and return how it was."""
    scalers = reward_scalers(env)
    before = [scaler.update_running_mean for scaler in scalers]
    for scaler, flag in zip(scalers, updating or [False] * len(scalers)):
        scaler.update_running_mean = flag
    return before
