"""SEARN (Daumé, Langford and Marcu, 2009): each round's policy takes a share of every older one's weight."""

from typing import Unpack

import numpy as np

from imitation_envs.algorithms.mixing import check_alpha, mixture
from imitation_envs.algorithms.rollouts import DISCOUNT, Candidates, Rollouts
from imitation_envs.learning.composites import members_of
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.learning.run import Run
from imitation_envs.training.config import configure
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers.mixin import DAggerMixin
from imitation_envs.wrappers.options import Options, explains_options


@explains_options
def searn(
    env: DAggerMixin,
    learner: LearnerLike = None,
    *,
    alpha: float = 0.4,
    costs: bool = False,
    candidates: Candidates = None,
    rollout_horizon: int | None = None,
    discount: float = DISCOUNT,
    **options: Unpack[Options],
) -> Run:
    """Returns a stochastic mixture in which member n of N weighs α(1 - α)^(N - n), renormalised without the expert.

    Args:
        env: a DAgger wrapper.
        learner: as in `env.learn`.
        alpha: the weight of each new member.
        costs: learn the action after which the current mixture, expert included, does best, and not the expert's.
        candidates, rollout_horizon, discount: with `costs`, as in `aggrevate`.
    """
    check_alpha(alpha)
    rollouts = Rollouts(env, candidates, rollout_horizon, discount, redraw=True) if costs else None
    config = configure("searn", options, alpha=alpha, costs=costs, **(rollouts.keywords if rollouts else {}))

    trainer = Trainer(
        env, learner, config, returns_last=True, rounds_grow=False, labels_are_answers=not costs, joins_fits=True
    )
    with trainer:
        for _ in trainer.rounds():
            members = members_of(trainer.policy)
            # Play the current mixture, in which the expert still has (1 - α)ⁿ.
            expert_share = (1 - alpha) ** len(members)
            if rollouts:
                rollouts.expert_share = expert_share
            trainer.collect(trainer.policy, expert_share, rollouts)
            if member := trainer.fit_this_round():
                later_members = np.arange(len(members), -1, -1)
                trainer.policy = mixture([*members, member], alpha * (1 - alpha) ** later_members)
    return trainer.result()
