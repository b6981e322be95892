"""A run's settings, checked once and then frozen."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from imitation_envs.adapters.layers import AnyEnv
from imitation_envs.common.checks import check_count
from imitation_envs.data.parts import first_content
from imitation_envs.learning.policy_files import Trusted
from imitation_envs.learning.run import Run
from imitation_envs.wrappers.options import Options

STEPS_PER_ROUND = 1000  # of even rounds, unless the user says
_WRAPPERS_OWN = ("expert", "query", "dataset", "learner_obs", "expert_obs")


@dataclasses.dataclass(frozen=True)
class RunConfig:
    """The algorithm with its own keywords, and then the `Options` that all algorithms share."""

    algorithm: str
    keywords: Mapping[str, object]
    rounds: int | None = None
    steps_per_round: int | None = None  # None if the schedule is ours
    seed: int | None = None
    max_labels: int | None = None
    eval_env: AnyEnv | None = None
    eval_episodes: int | Literal["all"] | None = None
    callback: Callable[[Run], object] | None = None
    progress: bool | None = None
    checkpoint: Path | None = None
    trusted: Trusted = ()
    workers: int = 1
    engine: Literal["local", "ray"] = "local"
    env_factory: Callable[[], AnyEnv] | None = None


def configure(algorithm: str, options: Options, **keywords: object) -> RunConfig:
    """Check what the user has passed. `keywords` are the algorithm's own, which a resumed run must repeat."""
    for name in options:
        if name in _WRAPPERS_OWN:
            raise TypeError(f"{name} goes to the wrapper, as in DAggerWrapper(env, {name}=...)")
        if name not in Options.__annotations__:
            raise TypeError(f"unknown keyword {name!r}; the shared ones are {', '.join(Options.__annotations__)}")
    given: dict = {name: value for name, value in options.items() if value is not None}
    for name in ("rounds", "steps_per_round", "seed", "max_labels", "eval_episodes"):
        if name in given and (name, given[name]) != ("eval_episodes", "all"):
            given[name] = check_count(name, given[name], 0)
    check_count("workers", given.get("workers", 1))
    if given.get("engine", "local") not in ("local", "ray"):
        raise ValueError(f'engine must be "local" or "ray", not {given["engine"]!r}')
    if "callback" in given and not callable(given["callback"]):
        raise TypeError(f"callback must be a function of the Run, not {given['callback']!r}")
    if "checkpoint" in given:
        given["checkpoint"] = Path(given["checkpoint"]).expanduser()
    if "rounds" in given or _began_with_default_rounds(given.get("checkpoint")):
        given.setdefault("steps_per_round", STEPS_PER_ROUND)
    return RunConfig(algorithm, keywords, **given)


def _began_with_default_rounds(checkpoint: Path | None) -> bool:
    """Whether the folder's run has even rounds of the default size. In format 1, a call that named no size had."""
    content = first_content(checkpoint) if checkpoint else None
    if content is None:
        return False
    stored = content["run"] if content["version"] == 1 else content
    return str(stored.get("steps_per_round")) == str(STEPS_PER_ROUND)
