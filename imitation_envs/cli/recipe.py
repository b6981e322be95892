"""Reading the options of `train` that say how to collect: the algorithm, its schedule and the query rule."""

import inspect
from collections.abc import Callable
from typing import Any

from imitation_envs.cli.options import check_choice, settings_of, value_of

ALGORITHMS = (
    "dagger",
    "behavior_cloning",
    "forward_training",
    "smile",
    "searn",
    "backplay",
    "dart",
    "aggrevate",
    "lols",
)
PLANS_ITS_ROUNDS = ("forward_training", "backplay")  # what these do in a round depends on how many there are
SCHEDULES = "a number from 0 to 1, first_round, exponential:P or linear:ROUNDS"
QUERY_RULES = "uncertainty:RATE, novelty:RATE or intervention"


def algorithm_named(name: str) -> Callable[..., Any]:
    from imitation_envs import algorithms

    check_choice("--algorithm", name, ALGORITHMS)
    return getattr(algorithms, name)


def defaults_of(function: Any) -> dict[str, Any]:
    """Its keywords that have a default."""
    parameters = inspect.signature(function).parameters.values()
    return {one.name: one.default for one in parameters if one.default is not one.empty}


def keywords_for(name: str, pairs: list[str] | None, beta: str | None) -> dict[str, Any]:
    """The algorithm's own keywords, as they were typed."""
    keywords, known = settings_of([*(pairs or ()), *[f"beta={beta}"] * (beta is not None)]), algorithm_named(name)
    for key in keywords:
        if key not in defaults_of(known):
            raise ValueError(f"{name} has no option {key}; it takes {', '.join(defaults_of(known)) or 'none'}")
    return keywords


def with_schedule(keywords: dict[str, Any]) -> dict[str, Any]:
    from imitation_envs import wrappers

    if "beta" not in keywords:
        return keywords
    name, _, number = str(keywords["beta"]).partition(":")
    if name == "first_round" and not number:
        return keywords | {"beta": wrappers.first_round}
    if name in ("exponential", "linear") and number:
        return keywords | {"beta": getattr(wrappers, name)(value_of(number))}
    if type(keywords["beta"]) in (int, float) and 0 <= keywords["beta"] <= 1:
        return keywords
    raise ValueError(f"--beta must be {SCHEDULES}, not {keywords['beta']!r}")


def query_rule(text: str | None, takeover: bool, reuse_within: float | None) -> Any:
    from imitation_envs import wrappers

    name, _, rate = (text or "").partition(":")
    if takeover and name not in ("uncertainty", "novelty"):
        raise ValueError("--takeover goes with --query uncertainty:RATE or novelty:RATE")
    if reuse_within is not None and name != "novelty":
        raise ValueError("--reuse-within goes with --query novelty:RATE")
    if text is None:
        return None
    if text == "intervention":
        return wrappers.Intervention()
    if name == "uncertainty" and rate:
        return wrappers.Uncertainty(value_of(rate), takeover)
    if name == "novelty" and rate:
        return wrappers.Novelty(value_of(rate), takeover, reuse_within=reuse_within)
    raise ValueError(f"--query must be {QUERY_RULES}, such as uncertainty:0.2, not {text!r}")
