"""Teachers that read the env itself: oracles, privileged functions and experts with memory."""

import copy
import functools
from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.common.observations import take
from imitation_envs.common.stepper import Stepper
from imitation_envs.common.subenvs import Residents, layers
from imitation_envs.experts.action_wrappers import Outward
from imitation_envs.experts.base import Expert, Oracle, privileged
from imitation_envs.experts.teachers import BatchTeacher, Teacher


class OracleTeacher(BatchTeacher):
    """One of our oracles on one of our envs, where the state rows are at hand."""

    def __init__(self, expert: Oracle, stepper: Stepper) -> None:
        super().__init__(expert, stepper)
        self._base = layers(stepper.env)[-1]
        self._outward = Outward(stepper.env)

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


class SeatedTeacher(Teacher):
    def __init__(self, expert: Any, stepper: Stepper) -> None:
        super().__init__(expert, stepper)
        self.remembers = isinstance(expert, Expert)
        build = functools.partial(_Seat, expert, stepper.num_envs > 1)
        self._seats = Residents(stepper.env, build)
        single = isinstance(stepper.env, gym.Env)
        self._outward = None if single or self.remembers else Outward(stepper.env)

    def label(self, ask: np.ndarray, labels: np.ndarray, answered: np.ndarray) -> None:
        stepper = self.stepper
        if self.remembers:
            list(self._seats.call("reset", dict.fromkeys(_slots(stepper.live & (stepper.steps == 0)), ())))
        questions = {
            slot: (stepper.batcher.row(stepper.obs, slot) if self.remembers else None,) for slot in _slots(ask)
        }
        for slot, answer in self._seats.call("act", questions):
            self._keep(slot, self._outward(answer) if self._outward else answer, labels, answered)

    def observe(self, executed: np.ndarray) -> None:
        if self.remembers:
            list(self._seats.call("observe", {slot: (take(executed, slot),) for slot in _slots(self.stepper.live)}))


class NativeTeacher(BatchTeacher):
    def __init__(self, expert: privileged, stepper: Stepper) -> None:
        super().__init__(expert, stepper)
        self._outward = Outward(stepper.env)

    def answer(self, slots: np.ndarray) -> Any:
        answers = self._outward(self.expert(layers(self.stepper.env)[-1]))
        return self.stepper.actions.check_many(answers, self.stepper.num_envs, self.who)[slots]


def _slots(mask: np.ndarray) -> list[int]:
    return mask.nonzero()[0].tolist()
