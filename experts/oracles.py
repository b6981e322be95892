"""Finding an env's own expert."""

import inspect
import pkgutil
from typing import Any, cast

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.kinds import adapt_env, kind_of
from imitation_envs.experts.adapters.kinds import adapt_expert
from imitation_envs.experts.base import Expert
from imitation_envs.spaces.nested import take


def oracle_of(adapter: EnvAdapter, skill: float = 1.0) -> Any:
    """What `metadata["oracle"]` names: an expert of any kind, or a class of experts to be instantiated."""
    if not (entry_point := adapter.metadata["oracle"]):
        raise ValueError(f"{adapter.env} has no built-in oracle: pass expert=, such as a function of one observation")
    oracle = pkgutil.resolve_name(entry_point)
    if skill == 1:
        return oracle() if inspect.isclass(oracle) else oracle
    if not inspect.isclass(oracle) or "skill" not in inspect.signature(oracle).parameters:
        raise ValueError(f"the oracle {entry_point} has no skill setting, so skill must be 1, not {skill!r}")
    return cast(Any, oracle)(skill=skill)


class EnvExpert:
    """An oracle tied to an env, for a plain loop. A wrapper or `evaluate` ties it to their own env instead."""

    def __init__(self, adapter: EnvAdapter, skill: float) -> None:
        self.unbound = oracle_of(adapter, skill)
        self._adapter = adapter
        self._teacher = adapt_expert(self.unbound, adapter)

    def __call__(self, obs: Any) -> Any:
        """The action for the state that the env is in now; for a vector env, one for each sub-env."""
        if isinstance(self.unbound, Expert):
            raise TypeError("this oracle has memory and must hear of every step: use a DAgger wrapper or evaluate()")
        adapter = self._adapter
        single = kind_of(adapter.env) == "single"
        adapter.obs = adapter.batcher.one(obs) if single else adapter.batcher.many(obs)
        actions = adapter.actions.blank(adapter.num_envs)
        self._teacher.label(adapter.everyone, actions, np.zeros(adapter.num_envs, bool))
        return take(actions, 0) if single else actions


def make_expert(env: Any, *, skill: float = 1.0) -> EnvExpert:
    """The oracle of a single or a vector env: `expert(obs)` is its action. `skill < 1` gives it a flaw."""
    return EnvExpert(adapt_env(env), skill)
