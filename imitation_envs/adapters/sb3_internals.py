"""The only module that touches Stable-Baselines3's private names. It does not import SB3."""

import copy
from typing import TYPE_CHECKING, Any

from imitation_envs.spaces.types import Batch

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.type_aliases import MaybeCallback
    from stable_baselines3.common.vec_env import VecNormalize


def last_observation(model: BaseAlgorithm) -> Batch | None:
    """What the model saw last, after any `VecNormalize`. None if it has not played, or was loaded with `env=`."""
    return getattr(model, "_last_obs", None)


def last_raw_observation(model: BaseAlgorithm) -> Batch | None:
    """The same before `VecNormalize`. An on-policy model keeps one only under that; an off-policy one always."""
    return getattr(model, "_last_original_obs", None)


def set_last_raw_observation(model: BaseAlgorithm, observations: Batch) -> None:
    """Set `last_raw_observation`, by which a saved model shows that it was trained under `VecNormalize`."""
    model._last_original_obs = observations  # type: ignore[assignment]


def saved_observations(data: dict[str, Any]) -> tuple[Batch | None, Batch | None]:
    """`last_raw_observation` and `last_observation`, from the attributes in a model's file or from `vars(model)`."""
    return data.get("_last_original_obs"), data.get("_last_obs")


def vec_normalize_of(model: object) -> VecNormalize | None:
    """The `VecNormalize` of a model, or the one that `attach_vec_normalize` gave a bare policy."""
    return getattr(model, "_vec_normalize_env", None)


def attach_vec_normalize(model: Any, vec_normalize: object) -> None:
    """Give a model or a bare policy the `VecNormalize` that it was trained under."""
    model._vec_normalize_env = vec_normalize


def has_custom_logger(model: BaseAlgorithm) -> bool:
    """Whether the user has called `set_logger`."""
    return getattr(model, "_custom_logger", False)


def setup_learn(model: BaseAlgorithm, total_timesteps: int, callbacks: MaybeCallback, log_name: str) -> BaseCallback:
    """Do what `learn` does first: reset the env, the counters and the logger. Returns the callbacks as one."""
    _, callback = model._setup_learn(total_timesteps, callbacks, tb_log_name=log_name)
    return callback


def init_callback(model: BaseAlgorithm, callback: MaybeCallback) -> BaseCallback:
    """Whatever `learn` takes as `callback`, as one callback that is tied to the model."""
    return model._init_callback(callback)


def without_training_state(model: BaseAlgorithm) -> BaseAlgorithm:
    """A shallow copy of a model that only predicts: it has no env, buffers or logger, and so can go to a worker."""
    light = copy.copy(model)
    for name in ("env", "replay_buffer", "rollout_buffer"):
        if hasattr(light, name):
            setattr(light, name, None)
    vars(light).pop("_logger", None)
    attach_vec_normalize(light, copy.copy(vec_normalize_of(model)))  # a copy leaves its env out
    return light
