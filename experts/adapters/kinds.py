"""Telling what kind of expert a user has passed."""

import inspect
import pkgutil
import reprlib
import sys
from collections.abc import Mapping

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.layers import is_native, is_single
from imitation_envs.experts.adapters.base import (
    BatchAdapter,
    ExpertAdapter,
    FunctionAdapter,
    MissingExpert,
    PolicyAdapter,
    TableAdapter,
)
from imitation_envs.experts.adapters.estimators import EstimatorAdapter
from imitation_envs.experts.adapters.modules import ModuleAdapter
from imitation_envs.experts.adapters.readers import MemoryAdapter, NativeAdapter, OracleAdapter, PerEnvAdapter
from imitation_envs.experts.adapters.remote import RemoteAdapter
from imitation_envs.experts.adapters.sb3 import SB3ExpertAdapter
from imitation_envs.experts.base import AnyExpert, Expert, Oracle, batched, named, privileged, with_probabilities
from imitation_envs.experts.keyboard import KeyboardAdapter, KeyboardExpert
from imitation_envs.experts.services import remote
from imitation_envs.learning.policy import Policy


def adapt_expert(expert: AnyExpert | None, adapter: EnvAdapter, *, as_policy: bool = False) -> ExpertAdapter:
    """Tie any kind of expert to an env. None is the env's oracle, or a `MissingExpert` if it has none.

    With `as_policy` it stands in for a learner: see `ExpertAdapter`.
    """
    if expert is None and not as_policy:
        if not adapter.metadata["oracle"]:
            return MissingExpert(None, adapter)
        expert = oracle_of(adapter)
    inner, name, wants_probabilities = unwrap(expert)
    if inspect.iscoroutinefunction(inner):
        inner = remote(inner)
    expert_adapter = _adapter_class(inner, adapter)(inner, adapter, as_policy)
    if wants_probabilities and not expert_adapter.has_probabilities:
        raise TypeError(
            "with_probabilities takes an SB3 model with an action distribution or a torch module, for actions that "
            f"are choices, and not a {type(inner).__name__} for {adapter.action_space}. Any expert may return an Answer"
        )
    expert_adapter.name, expert_adapter.wants_probabilities = name, wants_probabilities
    return expert_adapter


def unwrap(expert: AnyExpert) -> tuple[AnyExpert, str | None, bool]:
    """The expert inside any markers that apply to all kinds, its name, and whether its probabilities are wanted."""
    name, wants_probabilities = None, False
    while isinstance(expert, named | with_probabilities):
        if isinstance(expert, named):
            name = name or expert.name
        else:
            wants_probabilities = True
        expert = expert.expert
    return getattr(expert, "unbound", expert), name, wants_probabilities


def _adapter_class(expert: AnyExpert, adapter: EnvAdapter) -> type[ExpertAdapter]:
    if isinstance(expert, type):
        raise TypeError(f"pass an instance, {expert.__name__}(), and not the class itself")
    if isinstance(expert, Oracle):
        if adapter.metadata["oracle"] != f"{type(expert).__module__}:{type(expert).__name__}":
            raise ValueError(f"{type(expert).__name__} is not the oracle of {adapter.env}")
        return OracleAdapter if is_single(adapter.env) or is_native(adapter.env) else PerEnvAdapter
    if isinstance(expert, privileged):
        return NativeAdapter if is_native(adapter.env) else PerEnvAdapter
    for kind, adapter_class in [
        (KeyboardExpert, KeyboardAdapter),
        (Expert, MemoryAdapter),
        (batched, BatchAdapter),
        (remote, RemoteAdapter),
        (Policy, PolicyAdapter),
    ]:
        if isinstance(expert, kind):
            return adapter_class
    if hasattr(expert, "predict") and hasattr(expert, "observation_space"):
        return SB3ExpertAdapter
    torch = sys.modules.get("torch")  # whoever has a module has imported it
    if torch and isinstance(expert, torch.nn.Module):
        return ModuleAdapter
    if hasattr(expert, "predict"):
        return EstimatorAdapter
    if callable(expert):
        return FunctionAdapter
    has_numbered_states = any(
        isinstance(space, gym.spaces.Discrete) for space in (adapter.observation_space, adapter.expert_space)
    )
    if isinstance(expert, Mapping) or (isinstance(expert, np.ndarray) and has_numbered_states):
        return TableAdapter
    if hasattr(expert, "last_policy"):
        raise TypeError("this is a Run: pass its run.policy")
    raise TypeError(
        "an expert must be a function of one observation, a table, a fitted model, a torch module, batched(fn), "
        f"privileged(fn), remote(fn) or an Expert, not {reprlib.repr(expert)}"
    )


def oracle_of(adapter: EnvAdapter, skill: float = 1.0) -> AnyExpert:
    """What `metadata["oracle"]` names: an expert of any kind, or a class of experts to be instantiated."""
    entry_point = adapter.metadata["oracle"]
    if not entry_point:
        raise ValueError(f"{adapter.env} has no built-in oracle: pass expert=, such as a function of one observation")
    oracle: AnyExpert = pkgutil.resolve_name(entry_point)
    is_class = isinstance(oracle, type)
    if skill == 1:
        return oracle() if is_class else oracle
    if not is_class or "skill" not in inspect.signature(oracle).parameters:
        raise ValueError(f"the oracle {entry_point} has no skill setting, so skill must be 1, not {skill!r}")
    return oracle(skill=skill)
