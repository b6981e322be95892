"""AggreVaTe (Ross and Bagnell, 2014): learn the action after which the expert does best."""

from typing import Any, Unpack

from imitation_envs.algorithms.rollouts import DISCOUNT, HORIZON, Rollouts
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.run import Run
from imitation_envs.training.trainer import Options, Trainer
from imitation_envs.wrappers.schedules import Schedule, first_round


def aggrevate(
    env: Any,
    learner: Any,
    *,
    beta: Schedule | float = first_round,
    candidates: Any = None,
    rollout_horizon: int = HORIZON,
    discount: float = DISCOUNT,
    **options: Unpack[Options],
) -> Run:
    """DAgger, but in each state every candidate is tried, the expert plays on, and the best becomes the label.

    Args:
        candidates: a list of the actions to try beside the expert's, or for a Box the number of grid points along
            each side. By default, every discrete action or 5 points.
        rollout_horizon: the steps in a roll-out. It must be long enough for a mistake to show in the reward.
        discount: the worth of a reward for each step that it lies ahead. Below 1, putting off a loss counts as a
            gain, which shows the way even where no single action can save a flawed expert.
    """
    loop = Trainer(env, learner, options)
    rollouts = Rollouts(loop, candidates, rollout_horizon, discount, lambda policy: 1)

    def play_round(loop: Trainer) -> Policy | None:
        loop.collect(loop.policy, beta(loop.number) if callable(beta) else beta, rollouts)
        return loop.fit()

    return loop.run(play_round)
