"""The DAgger wrappers for Gymnasium's single and vector envs, and what they share with the one for SB3."""

import copy
import operator
from typing import Any, Unpack

import gymnasium as gym
import numpy as np

from imitation_envs.common.stepper import Stepper, kind_of, stepper_for
from imitation_envs.experts.base import Expert
from imitation_envs.learning.dataset import Dataset
from imitation_envs.learning.recorder import Step
from imitation_envs.wrappers.labeller import Labeller
from imitation_envs.wrappers.loop import Options, run_dagger
from imitation_envs.wrappers.rules import Rule
from imitation_envs.wrappers.run import Run
from imitation_envs.wrappers.schedules import Schedule, first_round

_NAMES = {"single": "DAggerWrapper", "vector": "VectorDAggerWrapper", "sb3": "SB3DAggerWrapper"}
INFO_KEYS = ("expert_action", "executed_action", "expert_acted", "expert_queried")
info_values = operator.attrgetter(*INFO_KEYS)


class Face:
    """What the three wrappers have in common."""

    labeller: Labeller
    _stepper: Any

    def _attach(self, kind: str, env: Any, expert: Any, beta: float, query: Rule | None, dataset: Any) -> None:
        found = kind_of(env)
        if found != kind:
            mend = f"use {_NAMES[found]}" if found else "pass an env, such as gym.make(...) returns"
            raise TypeError(f"{_NAMES[kind]} cannot wrap {env!r}: {mend}")
        self._stepper = stepper_for(env)
        self.labeller = Labeller(self._stepper, expert, beta, query, dataset)

    @property
    def dataset(self) -> Dataset:
        """Every step so far, with its label."""
        return self.labeller.dataset

    @property
    def beta(self) -> float:
        """The probability that the expert's action is executed in place of yours. `next_round` sets it."""
        return self.labeller.beta

    def next_round(self, beta: float | None = None) -> None:
        """Number the steps that follow as a new round, and mix them with this `beta`, if one is given."""
        self.labeller.next_round(beta)

    def learn(self, learner: Any, *, beta: Schedule | float = first_round, **options: Unpack[Options]) -> Run:
        """DAgger: each round, collect labels where the latest policy goes, and fit all the labels so far.

        Args:
            learner: a scikit-learn estimator (cloned), an SB3 model (trained in place) or a `Learner`.
            beta: the expert's chance to act at each step: a number, or a function of the round number. By
                default it drives round 0, unless the dataset has labels to start from.
            **options: `rounds=10`, `steps_per_round=1000`, `seed` and the others of `Options`.
        """
        return run_dagger(self, learner, beta, options)

    def _label(self, actions: Any) -> Step:
        stepper: Stepper = self._stepper
        try:
            batch = np.array(actions, stepper.actions.dtype).reshape(stepper.action_shape)
        except (TypeError, ValueError):
            each = f" for each of {stepper.num_envs} envs" if stepper.num_envs > 1 else ""
            raise ValueError(f"expected an action in {stepper.action_space}{each}, not {actions!r}") from None
        return self.labeller.label(batch)


class _Recorded:
    """An argument in an env's spec. Gymnasium copies specs freely, and an expert may be large or hold a lock."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __deepcopy__(self, memo: Any) -> "_Recorded":
        return self


class DAggerWrapper(Face, gym.Wrapper, gym.utils.RecordConstructorArgs):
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
        query: Rule | None = None,
        dataset: Dataset | None = None,
    ) -> None:
        if isinstance(expert, _Recorded):
            expert = copy.deepcopy(expert.value) if isinstance(expert.value, Expert) else expert.value
        self._attach("single", env, expert, beta, query, dataset)
        recorded = None if expert is None else _Recorded(expert)
        gym.utils.RecordConstructorArgs.__init__(self, expert=recorded, beta=beta, query=query)
        gym.Wrapper.__init__(self, env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.labeller.cut(self._stepper.everyone)
        return self._stepper.reset(seed, options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        stepper = self._stepper
        if stepper.live is stepper.nobody:
            raise gym.error.ResetNeeded("no episode is under way: call reset() before step()")
        step = self._label(action)
        acted = step.expert_acted.item()
        action = stepper.action_of(step.executed_action) if acted else action
        obs, reward, terminated, truncated, info = self.labeller.play(step, stepper.play, action)
        info = {
            **info,
            "expert_action": stepper.action_of(step.expert_action),
            "executed_action": stepper.action_of(step.executed_action),
            "expert_acted": acted,
            "expert_queried": step.expert_queried.item(),
        }
        return obs, reward, terminated, truncated, info


class VectorDAggerWrapper(Face, gym.vector.VectorWrapper):
    """`DAggerWrapper` for a Gymnasium vector env: native, sync or async, in any autoreset mode."""

    def __init__(
        self,
        env: gym.vector.VectorEnv,
        expert: Any = None,
        *,
        beta: float = 0.0,
        query: Rule | None = None,
        dataset: Dataset | None = None,
    ) -> None:
        self._attach("vector", env, expert, beta, query, dataset)
        gym.vector.VectorWrapper.__init__(self, env)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.labeller.cut(self._stepper.resets(options))
        return self._stepper.reset(seed, options)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self._stepper.check_running()
        step = self._label(actions)
        obs, reward, terminated, truncated, info = self.labeller.play(step, self._stepper.step, step.executed_action)
        info = dict(info)
        for key, values in zip(INFO_KEYS, info_values(step)):
            info[key], info["_" + key] = (
                values.copy(),
                (step.labelled if key == "expert_action" else step.live).copy(),
            )
        return obs, reward, terminated, truncated, info
