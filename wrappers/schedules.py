"""How likely the expert is to act in each round. Any function of the round number, from 0, serves."""

from collections.abc import Callable

from imitation_envs.common.checks import check_count, check_share

type Schedule = Callable[[int], float]
"""The expert's chance to act, given the round number."""


def first_round(number: int) -> float:
    """The expert drives the first round, and the learner every other."""
    return 1.0 if number == 0 else 0.0


def exponential(p: float) -> Schedule:
    """1, p, p², ..."""
    p = check_share("p", p)
    return lambda number: p**number


def linear(n: int) -> Schedule:
    """From 1 down to 0 at round n."""
    n = check_count("n", n)
    return lambda number: max(0.0, 1 - number / n)


def beta_in_round(beta: Schedule | float, number: int, has_recordings: bool) -> float:
    """The expert's chance to act in a round. Recordings take the place of `first_round`'s."""
    if beta is first_round and has_recordings:
        return 0.0
    return beta(number) if callable(beta) else beta
