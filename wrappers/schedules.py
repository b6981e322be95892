"""How likely the expert is to act in each round. Any function of the round number, from 0, serves."""

from collections.abc import Callable

from imitation_envs.common.checks import check_count, check_share

Schedule = Callable[[int], float]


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
