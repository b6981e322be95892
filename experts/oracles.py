"""An env's own expert, for a plain loop."""

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.layers import AnyEnv, is_single
from imitation_envs.experts.adapters.kinds import adapt_expert, oracle_of
from imitation_envs.spaces.nested import take
from imitation_envs.spaces.types import Action, Batch, Observation


class EnvExpert:
    """An oracle tied to an env. A wrapper or `evaluate` ties it to their own env instead.

    Attributes:
        unbound: the oracle itself.
    """

    def __init__(self, adapter: EnvAdapter, skill: float) -> None:
        self.unbound = oracle_of(adapter, skill)
        self._adapter = adapter
        self._is_single = is_single(adapter.env)
        self._expert_adapter = adapt_expert(self.unbound, adapter)
        self._blank = adapter.actions.blank(adapter.num_envs)

    def __call__(self, obs: Observation) -> Action | Batch:
        """The action for the state that the env is in now; for a vector env, one for each sub-env."""
        if self._expert_adapter.remembers:
            raise TypeError("this oracle has memory and must hear of every step: use a DAgger wrapper or evaluate()")
        adapter = self._adapter
        adapter.show(adapter.batcher.one(obs) if self._is_single else adapter.batcher.many(obs))
        labels = self._blank.copy()
        self._expert_adapter.label(adapter.everyone, labels, adapter.nobody.copy())
        actions = adapter.actions.unpack(labels)
        return take(actions, 0) if self._is_single else actions


def make_expert(env: AnyEnv, *, skill: float = 1.0) -> EnvExpert:
    """The oracle of a single or a vector env: `expert(obs)` is its action. `skill < 1` gives it a flaw."""
    return EnvExpert(adapt_env(env), skill)
