"""Behaviour cloning: supervised learning on the states that the expert reaches."""

from typing import Any, Unpack

from imitation_envs.learning.policy import Policy
from imitation_envs.learning.run import Run
from imitation_envs.training.trainer import Options, Trainer


def behavior_cloning(env: Any, learner: Any, **options: Unpack[Options]) -> Run:
    """The expert always drives. It refits each round, for a curve to set beside DAgger's, and returns the last fit.

    With `rounds=0` it fits the labels already in the dataset, and asks the expert nothing.
    """

    def play_round(loop: Trainer) -> Policy | None:
        loop.collect(None, beta=1)
        return loop.fit()

    return Trainer(env, learner, options).run(play_round, returns_last=True)
