"""SMILe (Ross and Bagnell, 2010): each round's policy takes a share of the expert's remaining weight."""

from typing import Any, Unpack

from imitation_envs.algorithms.mixing import check_alpha, grow_mixture
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.run import Run
from imitation_envs.training.trainer import Options, Trainer


def smile(env: Any, learner: Any, *, alpha: float = 0.1, **options: Unpack[Options]) -> Run:
    """Returns a stochastic mixture in which member n weighs α(1 - α)^(n - 1), renormalised without the expert."""
    check_alpha(alpha)

    def play_round(loop: Trainer) -> Policy | None:
        return grow_mixture(loop, alpha, lambda n: alpha * (1 - alpha) ** (n - 1))

    return Trainer(env, learner, options).run(play_round, returns_last=True, aggregates=False)
