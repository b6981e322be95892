"""SEARN (Daumé, Langford and Marcu, 2009): each round's policy takes a share of every older one's weight."""

from typing import Any, Unpack

from imitation_envs.algorithms.mixing import check_alpha, grow_mixture
from imitation_envs.algorithms.rollouts import DISCOUNT, HORIZON, Rollouts
from imitation_envs.learning.composites import members_of
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.run import Run
from imitation_envs.training.trainer import Options, Trainer


def searn(
    env: Any,
    learner: Any,
    *,
    alpha: float = 0.4,
    costs: bool = False,
    candidates: Any = None,
    rollout_horizon: int = HORIZON,
    discount: float = DISCOUNT,
    **options: Unpack[Options],
) -> Run:
    """Returns a stochastic mixture in which member n of N weighs α(1 - α)^(N - n), renormalised without the expert.

    It learns the expert's labels; or, with `costs`, the action after which the current mixture, expert included,
    does best. `candidates`, `rollout_horizon` and `discount` are then as in `aggrevate`.
    """
    check_alpha(alpha)
    loop = Trainer(env, learner, options)

    def expert_share(mixture: Policy) -> float:
        return (1 - alpha) ** len(members_of(mixture))

    rollouts = Rollouts(loop, candidates, rollout_horizon, discount, expert_share, redraw=True) if costs else None

    def play_round(loop: Trainer) -> Policy | None:
        return grow_mixture(loop, alpha, lambda n: alpha * (1 - alpha) ** (n[-1] - n), rollouts)

    return loop.run(play_round, returns_last=True, aggregates=False)
