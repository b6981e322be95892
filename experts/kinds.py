"""Telling what kind of expert a user has passed."""

import reprlib
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.common.stepper import Stepper
from imitation_envs.common.subenvs import is_native
from imitation_envs.experts.base import Expert, Oracle, batched, privileged
from imitation_envs.experts.keyboard import KeyboardExpert, KeyboardTeacher
from imitation_envs.experts.models import EstimatorTeacher, SB3Teacher
from imitation_envs.experts.readers import NativeTeacher, OracleTeacher, SeatedTeacher
from imitation_envs.experts.teachers import BatchTeacher, FunctionTeacher, PolicyTeacher, TableTeacher, Teacher


def teacher_for(expert: Any, stepper: Stepper) -> Teacher:
    expert = getattr(expert, "unbound", expert)
    native = is_native(stepper.env)
    if isinstance(expert, type):
        raise TypeError(f"pass an instance, {expert.__name__}(), and not the class itself")
    if isinstance(expert, Oracle):
        if stepper.facts["oracle"] != f"{type(expert).__module__}:{type(expert).__name__}":
            raise ValueError(f"{type(expert).__name__} is not the oracle of {stepper.env}")
        return (OracleTeacher if native or isinstance(stepper.env, gym.Env) else SeatedTeacher)(expert, stepper)
    if isinstance(expert, privileged):
        return (NativeTeacher if native else SeatedTeacher)(expert, stepper)
    if isinstance(expert, KeyboardExpert):
        return KeyboardTeacher(expert, stepper)
    if isinstance(expert, Expert):
        return SeatedTeacher(expert, stepper)
    if isinstance(expert, batched):
        return BatchTeacher(expert, stepper)
    if hasattr(expert, "decide") and hasattr(expert, "observation_space"):
        return PolicyTeacher(expert, stepper)
    if hasattr(expert, "predict"):
        return (SB3Teacher if hasattr(expert, "observation_space") else EstimatorTeacher)(expert, stepper)
    if callable(expert):
        return FunctionTeacher(expert, stepper)
    if isinstance(expert, Mapping) or (
        isinstance(expert, np.ndarray) and isinstance(stepper.observation_space, gym.spaces.Discrete)
    ):
        return TableTeacher(expert, stepper)
    if hasattr(expert, "last_policy"):
        raise TypeError("this is a Run: pass its run.policy")
    raise TypeError(
        "an expert must be a function of one observation, a table, a fitted model, batched(fn), privileged(fn) "
        f"or an Expert, not {reprlib.repr(expert)}"
    )
