"""SEARN (Daumé, Langford and Marcu, 2009): each round's policy takes a share of every older one's weight."""

from typing import Any, Unpack

from imitation_envs.algorithms.mixing import check_alpha, grow_mixture
from imitation_envs.learning.policy import Policy
from imitation_envs.wrappers.loop import Loop, Options
from imitation_envs.wrappers.run import Run


def searn(env: Any, learner: Any, *, alpha: float = 0.4, **options: Unpack[Options]) -> Run:
    """Returns a stochastic mixture in which member n of N weighs α(1 - α)^(N - n), renormalised without the expert."""
    check_alpha(alpha)

    def play_round(loop: Loop) -> Policy | None:
        return grow_mixture(loop, alpha, lambda n: alpha * (1 - alpha) ** (n[-1] - n))

    return Loop(env, learner, options).run(play_round, returns_last=True, aggregates=False)
