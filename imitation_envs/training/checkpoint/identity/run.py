"""A run's identity: all that must stay the same for it to go on. `rounds` and `max_labels` may grow."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.common.libraries import library_of
from imitation_envs.experts.adapters.base import ExpertAdapter
from imitation_envs.experts.keyboard import KeyboardExpert
from imitation_envs.training.checkpoint.identity.description import NO_SOURCE, Description, all_entries, describe
from imitation_envs.training.checkpoint.identity.envs import describe_env
from imitation_envs.training.checkpoint.identity.source import digest

type Identity = dict[str, Any]
"""Plain values that JSON can hold."""

type Replay = Callable[[], bool | None]
"""Asks the expert again: whether it gives the stored answers, or None if that cannot be judged."""

COUNTS = ("seed", "steps_per_round", "eval_episodes", "workers", "num_envs")
_PARTS = ("env", "views", "spaces", "learner", "query", "keywords")
_SCHEDULED_ROUNDS = 100  # a schedule is known by its values in these


class DifferentRun(ValueError):
    """A checkpoint folder holds another run than the one that was called."""

    def __init__(self, difference: str, advice: str = "") -> None:
        super().__init__(difference, advice)

    def __str__(self) -> str:
        difference, advice = self.args
        return (
            f"the checkpoint belongs to a different run: {difference}. {advice}To take its labels along to a new "
            "folder, pass dataset=Dataset.load(folder) to the wrapper"
        )


def identify_run(adapter: EnvAdapter, expert_adapter: ExpertAdapter, settings: Mapping[str, Any]) -> Identity:
    """Describe a call before its run begins. The expert is not called.

    Args:
        settings: "algorithm" (its name), "keywords" (its own; None where it chooses), "learner", "query", "seed",
            "steps_per_round", "eval_episodes" and "workers".
    """
    keywords = {name: value for name, value in settings["keywords"].items() if value is not None}
    beta = keywords.pop("beta", None)
    learner_view, expert_view = adapter.views
    expert = innermost(expert_adapter.expert)
    counts = dict(settings, num_envs=adapter.num_envs)
    return {
        "algorithm": settings["algorithm"],
        "beta": None if beta is None else schedule_values(beta),
        "keywords": describe(keywords),
        "env": describe_env(adapter.env),
        "views": describe({"learner_obs": innermost(learner_view), "expert_obs": innermost(expert_view)}, answers=True),
        "spaces": describe({"observation_space": adapter.observation_space, "action_space": adapter.action_space}),
        "learner": describe({"learner": settings["learner"]}),
        "query": describe({"query": settings["query"]}),
        "expert": describe({"expert": "a person" if isinstance(expert, KeyboardExpert) else expert}, answers=True),
        "expert_name": expert_adapter.name or getattr(expert, "__name__", type(expert).__name__),
        "is_vouched_for": expert_adapter.name is not None,
    } | {name: str(counts[name]) for name in COUNTS}


def fingerprint(value: object) -> str:
    """A short text that changes with a value's code, data or weights, and is the same in every process."""
    return digest(repr(describe({"": value}, answers=True)["named"]))


def innermost(expert: Any) -> Any:
    """The function inside `batched`, `privileged` and `remote`, which only say how it is called."""
    while library_of(type(expert)) == "imitation_envs" and hasattr(expert, "function"):
        expert = expert.function
    return expert


def schedule_values(beta: Callable[[int], float] | float) -> list[float]:
    """The expert's share in each round."""
    values = []
    with contextlib.suppress(Exception):  # it need not know the rounds after its run's last
        for number in range(_SCHEDULED_ROUNDS):
            values.append(round(float(beta(number) if callable(beta) else beta), 9))
    return values


def check_same_run(stored: Identity, current: Identity, *, replay: Replay) -> Identity:
    """Raise `DifferentRun` unless the call may go on from the stored run. Returns the identity to store from now on.

    `replay` is called only if the expert has changed, and all else is the same.
    """
    current = check_counts(stored, current)
    check_value("algorithm", stored["algorithm"], current["algorithm"])
    check_beta(stored["beta"], current["beta"])
    for part in _PARTS:
        if difference := _difference(stored[part], current[part]):
            owner = "algorithm" if part == "keywords" else part
            raise DifferentRun(f"its {owner} is another, in which {difference}")

    if current["is_vouched_for"] and current["expert_name"] == stored["expert_name"]:
        return current
    if current["is_vouched_for"] and stored["is_vouched_for"]:
        check_value("expert", f"named {stored['expert_name']!r}", f"{current['expert_name']!r}")
    difference = _difference(stored["expert"], current["expert"])
    if difference:
        check_mended(stored["expert_name"], difference, replay(), current["is_vouched_for"])
    elif NO_SOURCE in current["expert"]["named"].values():
        check_mended(stored["expert_name"], "the code has no text to compare", replay(), trusted=True)
    return current


def check_mended(name: str, difference: str, same_answers: bool | None, trusted: bool) -> None:
    """An expert that has changed goes on if it gives the stored answers, or is `trusted` where it cannot be asked."""
    if same_answers or (same_answers is None and trusted):
        return
    verdict = "its answers cannot be checked" if same_answers is None else "it does not give the stored answers"
    advice = f"If it is the same expert all the same, say so with experts.named(expert, {name!r}). "
    raise DifferentRun(f"its expert is another, in which {difference}, and {verdict}", advice)


def check_value(name: str, stored: object, current: object) -> None:
    """Refuse a call in which one value differs."""
    if stored != current:
        raise DifferentRun(f"its {name} is {stored}, not {current}")


def check_counts(stored: Identity, current: Identity) -> Identity:
    """Compare the numbers. A call with no seed takes the folder's."""
    if current["seed"] == "None":
        current = current | {"seed": stored["seed"]}
    for name in COUNTS:
        check_value(name, stored[name], current[name])
    return current


def check_beta(stored: list[float] | None, current: list[float] | None) -> None:
    """Compare two schedules as far as both go."""
    if stored is None or current is None:
        check_value("beta", stored and "a schedule", current and "a schedule")
    for number, (ours, theirs) in enumerate(zip(stored or (), current or ())):
        if ours != theirs:
            raise DifferentRun(f"its algorithm is another, in which beta in round {number} is {ours}, not {theirs}")


def _difference(stored: Description, current: Description) -> str | None:
    """The first thing that differs, in words."""
    old, new = all_entries(stored), all_entries(current)
    paths = [*stored["named"], *current["named"]]
    shared_libraries = stored["releases"].keys() & current["releases"].keys()
    if all(stored["releases"][library] == current["releases"][library] for library in shared_libraries):
        paths += [path for path in stored["details"] | current["details"] if path in old and path in new]
    for path in paths:
        if old.get(path) != new.get(path):
            if path.endswith("()") and path in old and path in new:
                return f"the code of {path} differs"
            return f"{path} is {old.get(path, 'absent')}, not {new.get(path, 'absent')}"
    return None
