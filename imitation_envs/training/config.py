"""The keywords of `learn` and of every algorithm."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict

from imitation_envs.common.checks import check_count
from imitation_envs.learning.run import Run


class Options(TypedDict, total=False):
    rounds: int  # 10
    steps_per_round: int  # 1000; a vector env rounds it up to a whole step of its batch
    seed: int | None  # fixes the episodes, the mixing and the fits
    max_labels: int | None  # the run ends when the expert has labelled this many steps
    eval_env: Any  # where to validate; by default the training env
    eval_episodes: int | Literal["all"] | None  # 0 skips validation; by default about a round's worth
    callback: Callable[[Run], Any] | None  # called after each round; returning False stops the run
    progress: bool | None  # by default a bar shows on a terminal or in a notebook
    checkpoint: str | os.PathLike[str] | None  # a folder; the same call goes on from what is in it
    trusted: Sequence[type | str]  # your own classes in the checkpoint's policies, as for `load_policy`
    workers: int  # 1; with more, that many processes collect and label
    engine: Literal["local", "ray"]  # where the workers run
    env_factory: Callable[[], Any] | None  # makes the env in a worker, if it cannot be pickled


def check_options(options: Options) -> None:
    if misplaced := sorted({"expert", "query", "dataset"} & set(options)):
        raise TypeError(f"{misplaced[0]} goes to the wrapper, as in DAggerWrapper(env, {misplaced[0]}=...)")
    if unknown := sorted(set(options) - set(Options.__annotations__)):
        raise TypeError(f"unknown keyword {unknown[0]!r}; the shared ones are {', '.join(Options.__annotations__)}")
    check_count("workers", options.get("workers", 1))
    if options.get("seed") is not None:
        options["seed"] = check_count("seed", options["seed"], 0)
    if options.get("engine", "local") not in ("local", "ray"):
        raise ValueError(f'engine must be "local" or "ray", not {options["engine"]!r}')
    if not (options.get("callback") is None or callable(options["callback"])):
        raise TypeError(f"callback must be a function of the Run, not {options['callback']!r}")
