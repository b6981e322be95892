"""AggreVaTe (Ross and Bagnell, 2014): learn the action after which the expert does best."""

from typing import Unpack

from imitation_envs.algorithms.dagger import default_beta
from imitation_envs.algorithms.rollouts import DISCOUNT, Candidates, Rollouts
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.learning.run import Run
from imitation_envs.training.config import configure
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers.mixin import DAggerMixin
from imitation_envs.wrappers.options import Options, explains_options
from imitation_envs.wrappers.schedules import Schedule, beta_in_round


@explains_options
def aggrevate(
    env: DAggerMixin,
    learner: LearnerLike = None,
    *,
    beta: Schedule | float | None = None,
    candidates: Candidates = None,
    rollout_horizon: int | None = None,
    discount: float = DISCOUNT,
    **options: Unpack[Options],
) -> Run:
    """DAgger, but in each state every candidate is tried, the expert plays on, and the best becomes the label.

    Args:
        env: a DAgger wrapper.
        learner: as in `env.learn`.
        beta: as in `dagger`.
        candidates: a list of the actions to try beside the expert's, or for a Box the number of grid points along
            each side. By default, every discrete action or 5 points.
        rollout_horizon: the steps in a roll-out. It must be long enough for a mistake to show in the reward. By
            default 50; but choices that already earn differently after 10 steps are judged by those.
        discount: the worth of a reward for each step that it lies ahead. Below 1, putting off a loss counts as a
            gain, which shows the way even where no single action can save a flawed expert.
    """
    beta = default_beta(env) if beta is None else beta
    rollouts = Rollouts(env, candidates, rollout_horizon, discount)
    config = configure("aggrevate", options, beta=beta, **rollouts.keywords)

    with Trainer(env, learner, config, labels_are_answers=False) as trainer:
        trainer.fit_recordings()
        for i in trainer.rounds():
            # Label each visited state with the action of least cost-to-go under the expert.
            trainer.collect(trainer.policy, beta_in_round(beta, i, has_recordings=False), rollouts)
            trainer.policy = trainer.fit()
    return trainer.result()
