"""Experts that read the env itself: oracles, privileged functions and experts with a memory."""

import contextlib
import copy
import functools
from typing import ClassVar
from weakref import WeakValueDictionary

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.layers import is_single, layers
from imitation_envs.adapters.subenvs import SubEnvObjects
from imitation_envs.experts.adapters.action_wrappers import OuterActions
from imitation_envs.experts.adapters.base import ExpertAdapter, take_answer
from imitation_envs.experts.base import Expert, Oracle, privileged
from imitation_envs.spaces.flags import all_set, any_set
from imitation_envs.spaces.types import Action, Flags, Observation


class OracleAdapter(ExpertAdapter):
    """One of our oracles on one of our envs, where the state rows are at hand."""

    reads_env = True

    def __init__(self, expert: Oracle, adapter: EnvAdapter, as_policy: bool = False) -> None:
        super().__init__(expert, adapter, as_policy)
        self._base = layers(adapter.env)[-1]
        self._to_outer = OuterActions(adapter.env)

    def _label(self, query_mask: Flags, labels: np.ndarray, answered: Flags) -> None:
        game, state = self._base.game, self._base.state
        if all_set(query_mask) and not self._to_outer.rescalings and self.adapter.mask is None:
            labels[:] = self.expert.label(game, state)  # these need no check
            answered.fill(True)
        elif any_set(query_mask):
            answers = self._to_outer(self.expert.label(game, state[query_mask]))
            self._keep_many(query_mask.nonzero()[0], answers, labels, answered)


class NativeAdapter(ExpertAdapter):
    """A privileged function on a vector env with no sub-envs behind it. One call answers for the whole batch."""

    reads_env = True

    def __init__(self, expert: privileged, adapter: EnvAdapter, as_policy: bool = False) -> None:
        super().__init__(expert, adapter, as_policy)
        self._to_outer = OuterActions(adapter.env)

    def _label(self, query_mask: Flags, labels: np.ndarray, answered: Flags) -> None:
        if not query_mask.any():
            return
        answers = self._to_outer(self.expert(layers(self.adapter.env)[-1]))
        mask = self.adapter.mask
        if mask is not None:
            mask = mask | ~query_mask[:, None]  # an answer that nobody asked for may be any
        checked = self._check(answers, len(query_mask), mask, self.who)
        self._store(query_mask, take_answer(checked, query_mask), labels, answered)


class _SubEnvReader:
    """An oracle or a privileged function beside one sub-env, in the process where that lives."""

    def __init__(self, expert: Oracle | privileged, env: gym.Env) -> None:
        self._expert, self._env = expert, env.unwrapped
        self._to_outer = OuterActions(env)

    def read(self) -> object:
        if isinstance(self._expert, Oracle):
            return self._to_outer(self._expert.label(self._env.game, self._env.state)[0])  # type: ignore[attr-defined]
        return self._to_outer(self._expert(self._env))


class _SubEnvExpert:
    """An `Expert` beside one sub-env, in the process where that lives.

    A single env has the user's own object, which may be one that cannot be copied. If another env takes that for an
    episode, this one goes on with a copy.
    """

    _holders: ClassVar[WeakValueDictionary[int, _SubEnvExpert]] = WeakValueDictionary()  # by the expert's id

    def __init__(self, expert: Expert, needs_copy: bool, env: gym.Env) -> None:
        self._env = env.unwrapped
        self._given = copy.deepcopy(expert) if needs_copy else expert
        self._playing: Expert | None = self._given

    def reset(self) -> None:
        kind = type(self._given)
        if kind.reset is not Expert.reset or kind.observe is not Expert.observe:  # or else it has no memory
            holder = self._holders.get(id(self._given), self)
            if holder is not self:
                holder._go_on_with_a_copy()
            self._holders[id(self._given)] = self
        self._playing = self._given
        self._given.reset(self._env)

    def act(self, obs: Observation) -> object:
        return self._expert().act(obs, self._env)

    def observe(self, executed: Action) -> None:
        self._expert().observe(executed)

    def _go_on_with_a_copy(self) -> None:
        self._playing = None
        with contextlib.suppress(Exception):  # which is no fault unless the episode does go on
            self._playing = copy.deepcopy(self._given, {id(self._env): self._env})

    def _expert(self) -> Expert:
        if self._playing is None:
            name = type(self._given).__name__
            raise RuntimeError(
                f"another env took this {name} in mid-episode, and it cannot be copied: make one for each"
            )
        self._given = self._playing  # a copy that was needed once is kept, and not made again for each episode
        return self._playing


class PerEnvAdapter(ExpertAdapter):
    """An oracle or a privileged function, called with each sub-env in turn."""

    reads_env = True

    def __init__(self, expert: Oracle | privileged, adapter: EnvAdapter, as_policy: bool = False) -> None:
        super().__init__(expert, adapter, as_policy)
        self._experts = SubEnvObjects(adapter.env, functools.partial(_SubEnvReader, expert))
        self._to_outer = None if is_single(adapter.env) else OuterActions(adapter.env)

    def _label(self, query_mask: Flags, labels: np.ndarray, answered: Flags) -> None:
        for env_index, answer in self._experts.call("read", dict.fromkeys(_indices(query_mask), ())):
            self._keep_one(env_index, self._to_outer(answer) if self._to_outer else answer, labels, answered)


class MemoryAdapter(ExpertAdapter):
    """An `Expert`, with a copy of it beside each sub-env."""

    reads_env = remembers = True

    def __init__(self, expert: Expert, adapter: EnvAdapter, as_policy: bool = False) -> None:
        super().__init__(expert, adapter, as_policy)
        self._experts = SubEnvObjects(adapter.env, functools.partial(_SubEnvExpert, expert, adapter.num_envs > 1))

    def _label(self, query_mask: Flags, labels: np.ndarray, answered: Flags) -> None:
        adapter = self.adapter
        starting = _indices(adapter.live & (adapter.steps == 0))
        list(self._experts.call("reset", dict.fromkeys(starting, ())))
        questions = {}
        for env_index in _indices(query_mask):
            questions[env_index] = (adapter.to_env(self.batcher.row(self.observations, env_index)),)
        for env_index, answer in self._experts.call("act", questions):
            self._keep_one(env_index, answer, labels, answered)

    def unchanging_parts(self) -> list[object]:
        """Nothing: the expert is its memory."""
        return []

    def observe(self, executed: np.ndarray) -> None:
        """Tell each copy what its sub-env is about to play."""
        adapter = self.adapter
        playing = _indices(adapter.live[: adapter.taking_part])
        heard = {index: (adapter.to_env(adapter.actions.one(executed, index)),) for index in playing}
        list(self._experts.call("observe", heard))


def _indices(flags: Flags) -> list[int]:
    return flags.nonzero()[0].tolist()
