"""LOLS (Chang and others, 2015): learn the action after which a mix of the expert and the learner does best."""

from typing import Any, Unpack

from imitation_envs.algorithms.rollouts import DISCOUNT, HORIZON, Rollouts
from imitation_envs.common.checks import check_share
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.run import Run
from imitation_envs.training.trainer import Options, Trainer


def lols(
    env: Any,
    learner: Any,
    *,
    expert_share: float = 0.5,
    candidates: Any = None,
    rollout_horizon: int = HORIZON,
    discount: float = DISCOUNT,
    **options: Unpack[Options],
) -> Run:
    """As `aggrevate`, but the expert plays only `expert_share` of the roll-outs, and the latest policy the others.

    So the policy can go on improving on itself. The expert drives only until there is a policy.
    """
    check_share("expert_share", expert_share)
    loop = Trainer(env, learner, options)
    rollouts = Rollouts(loop, candidates, rollout_horizon, discount, lambda policy: expert_share)

    def play_round(loop: Trainer) -> Policy | None:
        loop.collect(loop.policy, 0 if loop.policy else 1, rollouts)
        return loop.fit()

    return loop.run(play_round)
