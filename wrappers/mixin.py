"""The DAgger wrappers for Gymnasium's single and vector envs, and what they share with the one for SB3."""

import operator
from typing import Any

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.kinds import adapt_env, kind_of
from imitation_envs.data.dataset import Dataset
from imitation_envs.data.recorder import Step
from imitation_envs.learning.run import Run
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import Labeller
from imitation_envs.wrappers.schedules import Schedule, first_round

_NAMES = {"single": "DAggerWrapper", "vector": "VectorDAggerWrapper", "sb3": "SB3DAggerWrapper"}
INFO_KEYS = ("expert_action", "executed_action", "expert_acted", "expert_queried")
info_values = operator.attrgetter(*INFO_KEYS)


class DAggerMixin:
    """What the three wrappers have in common."""

    labeller: Labeller
    _adapter: Any

    def _attach(self, kind: str, env: Any, expert: Any, beta: float, query: StepHook | None, dataset: Any) -> None:
        found = kind_of(env)
        if found != kind:
            mend = f"use {_NAMES[found]}" if found else "pass an env, such as gym.make(...) returns"
            raise TypeError(f"{_NAMES[kind]} cannot wrap {env!r}: {mend}")
        self._adapter = adapt_env(env)
        self.labeller = Labeller(self._adapter, expert, beta, query, dataset)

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

    def learn(self, learner: Any, *, beta: Schedule | float = first_round, **options: Any) -> Run:
        """DAgger: each round, collect labels where the latest policy goes, and fit all the labels so far.

        Args:
            learner: a scikit-learn estimator (cloned), an SB3 model (trained in place) or a `Learner`.
            beta: the expert's chance to act at each step: a number, or a function of the round number. By
                default it drives round 0, unless the dataset has labels to start from.
            **options: `rounds=10`, `steps_per_round=1000`, `seed` and the others of `Options`.
        """
        from imitation_envs.training.trainer import run_dagger

        return run_dagger(self, learner, beta, options)

    def _label(self, actions: Any) -> Step:
        adapter: EnvAdapter = self._adapter
        try:
            batch = np.array(actions, adapter.actions.dtype).reshape(adapter.action_shape)
        except TypeError, ValueError:
            each = f" for each of {adapter.num_envs} envs" if adapter.num_envs > 1 else ""
            raise ValueError(f"expected an action in {adapter.action_space}{each}, not {actions!r}") from None
        return self.labeller.label(batch)
