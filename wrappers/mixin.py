"""What the three DAgger wrappers share."""

import os
from collections.abc import Callable
from typing import Any, Literal

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.layers import AnyEnv
from imitation_envs.data.dataset import Dataset
from imitation_envs.experts.base import AnyExpert
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.learning.policy_files import Trusted
from imitation_envs.learning.run import Run
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import Labeller
from imitation_envs.wrappers.options import explains_options
from imitation_envs.wrappers.schedules import Schedule


class DAggerMixin:
    """The dataset, the rounds and `learn`."""

    labeller: Labeller

    def _attach(
        self,
        adapter: EnvAdapter,
        expert: AnyExpert | None,
        beta: float | None,
        query: StepHook | None,
        dataset: Dataset | None,
    ) -> None:
        self.labeller = Labeller(adapter, expert, beta, query, dataset)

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

    @explains_options
    def learn(
        self,
        learner: LearnerLike = None,
        *,
        beta: Schedule | float | None = None,
        rounds: int | None = None,
        steps_per_round: int | None = None,
        seed: int | None = None,
        max_labels: int | None = None,
        eval_env: AnyEnv | None = None,
        eval_episodes: int | Literal["all"] | None = None,
        callback: Callable[[Run], object] | None = None,
        progress: bool | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        trusted: Trusted = (),
        workers: int = 1,
        engine: Literal["local", "ray"] = "local",
        env_factory: Callable[[], AnyEnv] | None = None,
        **others: Any,
    ) -> Run:
        """DAgger: each round, collect labels where the latest policy goes, and fit all the labels so far.

        Args:
            learner: a scikit-learn estimator (cloned), an SB3 model or a torch module (trained in place), or a
                `Learner`. By default, a network that suits the spaces and needs no torch.
            beta: the expert's chance to act at each step: a number, or a function of the round number. By default
                the wrapper's, if it was given one; else the expert drives round 0, unless the dataset has labels.
            **others: `online`, as in `algorithms.dagger`.
        """
        from imitation_envs.algorithms.dagger import dagger  # the one call that goes up

        return dagger(
            self,
            learner,
            beta=beta,
            rounds=rounds,
            steps_per_round=steps_per_round,
            seed=seed,
            max_labels=max_labels,
            eval_env=eval_env,
            eval_episodes=eval_episodes,
            callback=callback,
            progress=progress,
            checkpoint=checkpoint,
            trusted=trusted,
            workers=workers,
            engine=engine,
            env_factory=env_factory,
            **others,
        )
