"""SMILe (Ross and Bagnell, 2010): each round's policy takes a share of the expert's remaining weight."""

from typing import Unpack

import numpy as np

from imitation_envs.algorithms.mixing import check_alpha, mixture
from imitation_envs.learning.composites import members_of
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.learning.run import Run
from imitation_envs.training.config import configure
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers.mixin import DAggerMixin
from imitation_envs.wrappers.options import Options, explains_options


@explains_options
def smile(env: DAggerMixin, learner: LearnerLike = None, *, alpha: float = 0.1, **options: Unpack[Options]) -> Run:
    """Returns a stochastic mixture in which member n weighs α(1 - α)^(n - 1), renormalised without the expert.

    Args:
        env: a DAgger wrapper.
        learner: as in `env.learn`.
        alpha: the share of the expert's weight that each new member takes.
    """
    config = configure("smile", options, alpha=check_alpha(alpha))

    with Trainer(env, learner, config, returns_last=True, rounds_grow=False, joins_fits=True) as trainer:
        for _ in trainer.rounds():
            members = members_of(trainer.policy)
            # Play the current mixture, in which the expert still has (1 - α)ⁿ.
            trainer.collect(trainer.policy, beta=(1 - alpha) ** len(members))
            if member := trainer.fit_this_round():
                earlier_members = np.arange(len(members) + 1)
                trainer.policy = mixture([*members, member], alpha * (1 - alpha) ** earlier_members)
    return trainer.result()
