"""Behaviour cloning: supervised learning on the states that the expert reaches."""

from typing import Unpack

from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.learning.run import Run
from imitation_envs.training.config import configure
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers.mixin import DAggerMixin
from imitation_envs.wrappers.options import Options, explains_options


@explains_options
def behavior_cloning(env: DAggerMixin, learner: LearnerLike = None, **options: Unpack[Options]) -> Run:
    """The expert always drives. It refits each round, for a curve to set beside DAgger's, and returns the last fit.

    With `rounds=0`, or with no expert, it fits the labels already in the dataset and asks nothing.

    Args:
        env: a DAgger wrapper.
        learner: as in `env.learn`.
    """
    with Trainer(env, learner, configure("behavior_cloning", options), returns_last=True) as trainer:
        trainer.fit_recordings()
        for _ in trainer.rounds():
            trainer.collect(None, beta=1)
            trainer.policy = trainer.fit()
    return trainer.result()
