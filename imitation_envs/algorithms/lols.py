"""LOLS (Chang and others, 2015): learn the action after which a mix of the expert and the learner does best."""

from typing import Unpack

from imitation_envs.algorithms.rollouts import DISCOUNT, Candidates, Rollouts
from imitation_envs.common.checks import check_share
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.learning.run import Run
from imitation_envs.training.config import configure
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers.mixin import DAggerMixin
from imitation_envs.wrappers.options import Options, explains_options


@explains_options
def lols(
    env: DAggerMixin,
    learner: LearnerLike = None,
    *,
    expert_share: float = 0.5,
    candidates: Candidates = None,
    rollout_horizon: int | None = None,
    discount: float = DISCOUNT,
    **options: Unpack[Options],
) -> Run:
    """As `aggrevate`, but the latest policy plays some of the roll-outs, so it can go on improving on itself.

    Args:
        env: a DAgger wrapper.
        learner: as in `env.learn`.
        expert_share: the share of the roll-outs that the expert plays.
        candidates, rollout_horizon, discount: as in `aggrevate`.
    """
    rollouts = Rollouts(env, candidates, rollout_horizon, discount)
    rollouts.expert_share = check_share("expert_share", expert_share)
    config = configure("lols", options, expert_share=expert_share, **rollouts.keywords)

    with Trainer(env, learner, config, labels_are_answers=False) as trainer:
        trainer.fit_recordings()
        for _ in trainer.rounds():
            # Roll in with the learner, as soon as there is one, and roll out with the mix.
            trainer.collect(trainer.policy, 0 if trainer.policy else 1, rollouts)
            trainer.policy = trainer.fit()
    return trainer.result()
