"""Behaviour cloning: supervised learning on the states that the expert reaches."""

from typing import Any, Unpack

from imitation_envs.learning.policy import Policy
from imitation_envs.wrappers.loop import Loop, Options
from imitation_envs.wrappers.run import Run


def behavior_cloning(env: Any, learner: Any, **options: Unpack[Options]) -> Run:
    """The expert always drives. It refits each round, for a curve to set beside DAgger's, and returns the last fit.

    With `rounds=0` it fits the labels already in the dataset, and asks the expert nothing.
    """

    def play_round(loop: Loop) -> Policy | None:
        loop.collect(None, beta=1)
        return loop.fit()

    return Loop(env, learner, options).run(play_round, returns_last=True)
