"""The options of `train` that say how to collect: the algorithm, its sizes and schedule, and the query rule."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from imitation_envs import wrappers
from imitation_envs.cli.values import defaults_of, one_of, settings_of, value_of
from imitation_envs.training.config import STEPS_PER_ROUND
from imitation_envs.training.sizes import LABELS, ROUNDS
from imitation_envs.wrappers.options import Options

if TYPE_CHECKING:
    from imitation_envs.learning.run import Run
    from imitation_envs.wrappers.hooks import StepHook
    from imitation_envs.wrappers.schedules import Schedule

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
COMPOSITE = ("smile", "searn", "forward_training")  # their result is no single model
SCHEDULES = "a number from 0 to 1, first_round, exponential:P or linear:ROUNDS"
QUERY_RULES = "uncertainty:RATE, novelty:RATE or intervention"
_PLAN_THEIR_ROUNDS = ("forward_training", "backplay")  # what these do in a round depends on how many there are


def algorithm_named(name: str) -> Callable[..., Run]:
    """One of `ALGORITHMS`, imported."""
    from imitation_envs import algorithms

    return getattr(algorithms, one_of("--algorithm", name, ALGORITHMS))


def options_of(name: str) -> dict[str, Any]:
    """The keywords that are an algorithm's own, with their defaults."""
    shared = {"learner", *Options.__annotations__}
    return {key: default for key, default in defaults_of(algorithm_named(name)).items() if key not in shared}


def parse_options(name: str, pairs: list[str] | None, beta: str | None) -> dict[str, Any]:
    """`--option` and `--beta` as an algorithm's keywords. A schedule is still its name."""
    pairs = list(pairs or ())
    if beta is not None:
        pairs.append(f"beta={beta}")
    known = options_of(name)
    keywords = settings_of(pairs, known)
    for key in keywords:
        if key not in known:
            raise ValueError(f"{name} has no option {key}; it takes {', '.join(known) or 'none'}")
    if "beta" in keywords:
        _schedule(keywords["beta"])  # to refuse a wrong one early
    return keywords


@dataclass(frozen=True)
class Recipe:
    """How a run collects its labels. None leaves the choice to `learn`."""

    algorithm: str
    options: dict[str, Any]
    rounds: int | None
    steps_per_round: int | None
    max_labels: int | None
    query: str | None
    takeover: bool
    reuse_within: float | None
    num_envs: int
    workers: int
    engine: str
    eval_episodes: int | None
    seed: int

    @property
    def has_even_rounds(self) -> bool:
        """Whether a size was named. If not, `learn` sizes the rounds."""
        return self.rounds is not None or self.steps_per_round is not None

    @property
    def most_rounds(self) -> int | None:
        """How many rounds the run may have, where that is known beforehand."""
        if self.rounds is None and self.has_even_rounds and self.algorithm != "forward_training":
            return ROUNDS
        return self.rounds

    @property
    def most_labels(self) -> int | None:
        """How many labels the run may ask for, where the rounds do not settle that."""
        return self.max_labels or (None if self.has_even_rounds else LABELS)

    def described(self) -> dict[str, Any]:
        """What a run's folder records of it. What only makes a run longer is left out."""
        described = {
            "--algorithm": self.algorithm,
            "--option": sorted(self.options.items()),
            "--query": self.query,
            "--takeover": self.takeover,
            "--reuse-within": self.reuse_within,
            "--steps-per-round": (self.steps_per_round or STEPS_PER_ROUND) if self.has_even_rounds else None,
            "--num-envs": self.num_envs,
            "--workers": self.workers,
            "--seed": self.seed,
            "--eval-episodes": self.eval_episodes,
        }
        if self.algorithm in _PLAN_THEIR_ROUNDS:
            described["--rounds"] = self.most_rounds
            if not self.has_even_rounds:
                described["--max-labels"] = self.max_labels
        return described

    def keywords(self) -> dict[str, Any]:
        """The keywords to call the algorithm with."""
        shared = {
            "rounds": self.rounds,
            "steps_per_round": self.steps_per_round,
            "max_labels": self.max_labels,
            "eval_episodes": self.eval_episodes,
            "workers": self.workers,
            "engine": self.engine,
            "seed": self.seed,
        }
        keywords = self.options | {name: value for name, value in shared.items() if value is not None}
        if "beta" in keywords:
            keywords["beta"] = _schedule(keywords["beta"])
        return keywords

    def query_rule(self) -> StepHook | None:
        """A new rule for the wrapper's `query`."""
        name, _, rate = (self.query or "").lower().partition(":")
        if self.takeover and name not in ("uncertainty", "novelty"):
            raise ValueError("--takeover goes with --query uncertainty:RATE or novelty:RATE")
        if self.reuse_within is not None and name != "novelty":
            raise ValueError("--reuse-within goes with --query novelty:RATE")
        if self.query is None:
            return None
        if name == "intervention" and not rate:
            return wrappers.Intervention()
        if name == "uncertainty" and rate:
            return wrappers.Uncertainty(value_of(rate), self.takeover)
        if name == "novelty" and rate:
            return wrappers.Novelty(value_of(rate), self.takeover, reuse_within=self.reuse_within)
        raise ValueError(f"--query must be {QUERY_RULES}, such as uncertainty:0.2, not {self.query!r}")


def _schedule(typed: object) -> Schedule | float:
    if isinstance(typed, int | float) and not isinstance(typed, bool) and 0 <= typed <= 1:
        return typed
    name, _, number = str(typed).lower().replace("-", "_", 1).partition(":")
    if name == "first_round" and not number:
        return wrappers.first_round
    if name in ("exponential", "linear") and number:
        return getattr(wrappers, name)(value_of(str(typed).partition(":")[2]))
    raise ValueError(f"--beta must be {SCHEDULES}, not {typed!r}")
