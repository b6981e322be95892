"""Telling what kind of expert a user has passed."""

import reprlib
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.subenvs import is_native
from imitation_envs.experts.adapters.base import (
    BatchAdapter,
    ExpertAdapter,
    FunctionAdapter,
    PolicyAdapter,
    TableAdapter,
)
from imitation_envs.experts.adapters.models import EstimatorAdapter, SB3ExpertAdapter
from imitation_envs.experts.adapters.readers import NativeAdapter, OracleAdapter, PerEnvAdapter
from imitation_envs.experts.base import Expert, Oracle, batched, privileged
from imitation_envs.experts.keyboard import KeyboardAdapter, KeyboardExpert


def adapt_expert(expert: Any, adapter: EnvAdapter) -> ExpertAdapter:
    expert = getattr(expert, "unbound", expert)
    native = is_native(adapter.env)
    if isinstance(expert, type):
        raise TypeError(f"pass an instance, {expert.__name__}(), and not the class itself")
    if isinstance(expert, Oracle):
        if adapter.metadata["oracle"] != f"{type(expert).__module__}:{type(expert).__name__}":
            raise ValueError(f"{type(expert).__name__} is not the oracle of {adapter.env}")
        return (OracleAdapter if native or isinstance(adapter.env, gym.Env) else PerEnvAdapter)(expert, adapter)
    if isinstance(expert, privileged):
        return (NativeAdapter if native else PerEnvAdapter)(expert, adapter)
    if isinstance(expert, KeyboardExpert):
        return KeyboardAdapter(expert, adapter)
    if isinstance(expert, Expert):
        return PerEnvAdapter(expert, adapter)
    if isinstance(expert, batched):
        return BatchAdapter(expert, adapter)
    if hasattr(expert, "decide") and hasattr(expert, "observation_space"):
        return PolicyAdapter(expert, adapter)
    if hasattr(expert, "predict"):
        return (SB3ExpertAdapter if hasattr(expert, "observation_space") else EstimatorAdapter)(expert, adapter)
    if callable(expert):
        return FunctionAdapter(expert, adapter)
    if isinstance(expert, Mapping) or (
        isinstance(expert, np.ndarray) and isinstance(adapter.observation_space, gym.spaces.Discrete)
    ):
        return TableAdapter(expert, adapter)
    if hasattr(expert, "last_policy"):
        raise TypeError("this is a Run: pass its run.policy")
    raise TypeError(
        "an expert must be a function of one observation, a table, a fitted model, batched(fn), privileged(fn) "
        f"or an Expert, not {reprlib.repr(expert)}"
    )
