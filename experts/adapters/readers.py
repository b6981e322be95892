"""Teachers that read the env itself: oracles, privileged functions and experts with memory."""

import copy
import functools
from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.subenvs import SubEnvObjects, layers
from imitation_envs.experts.adapters.action_wrappers import Outward
from imitation_envs.experts.adapters.base import BatchAdapter, ExpertAdapter
from imitation_envs.experts.base import Expert, Oracle, privileged
from imitation_envs.spaces.nested import take


class OracleAdapter(BatchAdapter):
    """One of our oracles on one of our envs, where the state rows are at hand."""

    def __init__(self, expert: Oracle, adapter: EnvAdapter) -> None:
        super().__init__(expert, adapter)
        self._base = layers(adapter.env)[-1]
        self._outward = Outward(adapter.env)

    def answer(self, slots: np.ndarray) -> Any:
        state = self._base.state
        return self._outward(self.expert.label(self._base.game, state if len(slots) == len(state) else state[slots]))


class _Seat:
    """An expert that reads the env, beside one sub-env."""

    def __init__(self, expert: Any, shared: bool, env: Any) -> None:
        self._expert: Any = copy.deepcopy(expert) if shared and isinstance(expert, Expert) else expert
        self._env = env.unwrapped
        self._outward = None if isinstance(expert, Expert) else Outward(env)

    def act(self, obs: Any) -> Any:
        if self._outward is None:
            return self._expert.act(obs, self._env)
        if isinstance(self._expert, Oracle):
            return self._outward(self._expert.label(self._env.game, self._env.state)[0])
        return self._outward(self._expert(self._env))

    def reset(self) -> None:
        self._expert.reset(self._env)

    def observe(self, executed: Any) -> None:
        self._expert.observe(executed)


class PerEnvAdapter(ExpertAdapter):
    def __init__(self, expert: Any, adapter: EnvAdapter) -> None:
        super().__init__(expert, adapter)
        self.remembers = isinstance(expert, Expert)
        build = functools.partial(_Seat, expert, adapter.num_envs > 1)
        self._seats = SubEnvObjects(adapter.env, build)
        single = isinstance(adapter.env, gym.Env)
        self._outward = None if single or self.remembers else Outward(adapter.env)

    def label(self, ask: np.ndarray, labels: np.ndarray, answered: np.ndarray) -> None:
        adapter = self.adapter
        if self.remembers:
            list(self._seats.call("reset", dict.fromkeys(_slots(adapter.live & (adapter.steps == 0)), ())))
        questions = {
            slot: (adapter.batcher.row(adapter.obs, slot) if self.remembers else None,) for slot in _slots(ask)
        }
        for slot, answer in self._seats.call("act", questions):
            self._keep(slot, self._outward(answer) if self._outward else answer, labels, answered)

    def observe(self, executed: np.ndarray) -> None:
        if self.remembers:
            list(self._seats.call("observe", {slot: (take(executed, slot),) for slot in _slots(self.adapter.live)}))


class NativeAdapter(BatchAdapter):
    def __init__(self, expert: privileged, adapter: EnvAdapter) -> None:
        super().__init__(expert, adapter)
        self._outward = Outward(adapter.env)

    def answer(self, slots: np.ndarray) -> Any:
        answers = self._outward(self.expert(layers(self.adapter.env)[-1]))
        return self.adapter.actions.check_many(answers, self.adapter.num_envs, self.who)[slots]


def _slots(mask: np.ndarray) -> list[int]:
    return mask.nonzero()[0].tolist()
