"""The DAgger wrapper for a Gymnasium env."""

import copy
from typing import Any

import gymnasium as gym

from imitation_envs.data.dataset import Dataset
from imitation_envs.experts.base import Expert
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.mixin import DAggerMixin


class _Recorded:
    """An argument in an env's spec. Gymnasium copies specs freely, and an expert may be large or hold a lock."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __deepcopy__(self, memo: Any) -> _Recorded:
        return self


class DAggerWrapper(DAggerMixin, gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Labels the observation that each action was chosen from, and stores it in `dataset`.

    Args:
        env: any Gymnasium env.
        expert: a function of one observation, a fitted model, `batched(fn)`, `privileged(fn)` or an `Expert`.
            By default, the env's own oracle.
        beta: the probability that the expert's action is executed in place of yours. Leave it at 0 under a
            running RL algorithm, which would take the outcome for that of its own action.
        query: a rule for when to ask the expert. By default it is asked at every step.
        dataset: labels to add to.
    """

    def __init__(
        self,
        env: gym.Env,
        expert: Any = None,
        *,
        beta: float = 0.0,
        query: StepHook | None = None,
        dataset: Dataset | None = None,
    ) -> None:
        if isinstance(expert, _Recorded):
            expert = copy.deepcopy(expert.value) if isinstance(expert.value, Expert) else expert.value
        self._attach("single", env, expert, beta, query, dataset)
        recorded = None if expert is None else _Recorded(expert)
        gym.utils.RecordConstructorArgs.__init__(self, expert=recorded, beta=beta, query=query)
        gym.Wrapper.__init__(self, env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.labeller.cut(self._adapter.everyone)
        return self._adapter.reset(seed, options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        adapter = self._adapter
        if adapter.live is adapter.nobody:
            raise gym.error.ResetNeeded("no episode is under way: call reset() before step()")
        step = self._label(action)
        acted = step.expert_acted.item()
        action = adapter.action_of(step.executed_action) if acted else action
        obs, reward, terminated, truncated, info = self.labeller.play(step, adapter.play, action)
        info = {
            **info,
            "expert_action": adapter.action_of(step.expert_action),
            "executed_action": adapter.action_of(step.executed_action),
            "expert_acted": acted,
            "expert_queried": step.expert_queried.item(),
        }
        return obs, reward, terminated, truncated, info
