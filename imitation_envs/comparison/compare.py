"""`compare`: train several algorithms on equal labels, and test them on the same episodes."""

import annotationlib
import contextlib
import functools
import inspect
import os
import pickle
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium as gym

import imitation_envs.algorithms
from imitation_envs.adapters.layers import AnyEnv
from imitation_envs.common.checks import check_count
from imitation_envs.comparison.jobs import OnProgress, run_jobs
from imitation_envs.comparison.report import Record
from imitation_envs.comparison.result import Comparison
from imitation_envs.comparison.trials import Trials, identity_of
from imitation_envs.experts.base import AnyExpert
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.learning.run import Run
from imitation_envs.training.workers.serialization import dumps

type Algorithm = str | Callable[..., Run]
"""A name in `imitation_envs.algorithms`, or a function that is called as those are."""

_LABELS = 10_000


def compare(
    make_env: str | Callable[[], AnyEnv],
    expert: AnyExpert | None = None,
    learner: LearnerLike | Callable[..., LearnerLike] = None,
    *,
    algorithms: Iterable[Algorithm] | Mapping[str, Algorithm] = ("behavior_cloning", "dagger"),
    seeds: int | Iterable[int] = 5,
    max_labels: int | None = None,
    episodes: int = 10,
    curves: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: bool | OnProgress | None = None,
    **options: Any,
) -> Comparison:
    """Train each algorithm with each seed on equal labels, and test them and the expert on the same episodes.

    Print the result for a table with intervals. It also has `.records`, `.plot()` and `.save(folder)`.

    Args:
        make_env: an env's id, or a function that makes a new env of any kind. It may return a DAgger wrapper, which
            is how to give views, recordings, a query rule, or an expert that holds its env.
        expert: anything that `DAggerWrapper` takes. By default the env's oracle, or the wrapper's own expert.
        learner: anything that `learn` takes, or a function that makes one; it gets the env if it needs an argument.
            Each run trains a copy.
        algorithms: names, such as "dart", or functions, such as `partial(smile, alpha=0.4)`; or a dict of them by
            title. The table gives the others' gain over the first.
        seeds: how many runs of each algorithm, or which seeds.
        max_labels: each run's labels. By default 10,000, or what `rounds` and `steps_per_round` come to.
        episodes: of each test. They are new to the runs, and differ from seed to seed.
        curves: whether to test every round's policy, for the plot. Otherwise only a run's end is tested.
        checkpoint: a folder that keeps each finished run. A later call does only the runs that are not there.
        workers: processes; by default one for each core, if the env and the expert can be pickled.
        progress: whether to show a bar; by default on a terminal or in a notebook. Or a function of (done, total).
        **options: keywords of `learn` for every run, such as `rounds`, `steps_per_round` and `eval_episodes`.
    """
    for name in ("seed", "callback"):
        if name in options:
            raise TypeError(f"compare sets each run's {name} itself; choose the seeds with seeds=")
    if max_labels is not None:
        options["max_labels"] = check_count("max_labels", max_labels)
    elif options.get("rounds") is None and options.get("steps_per_round") is None:
        options["max_labels"] = _LABELS
    trials = Trials(
        make_env=_env_maker(make_env),
        expert=expert,
        make_learner=_learner_maker(learner),
        algorithms=_by_title(algorithms),
        episodes=check_count("episodes", episodes),
        curves=curves,
        options=options,
    )
    with contextlib.closing(trials.wrapped_env()) as env:  # a mistake shows here, before any worker starts
        if env.labeller.expert_adapter.expert is None:
            raise ValueError("compare needs an expert to ask and to test, and the wrapper has only recordings")
        trials.recorded_labels = len(env.dataset)
        shared = [] if checkpoint is None else trials.identity(env)

    def identify(job: Record) -> list[object]:
        return [shared, job["seed"], identity_of(trials.algorithms.get(job["algorithm"]))]

    chosen_seeds = _checked_seeds(seeds)
    jobs = [{"algorithm": title, "seed": seed} for seed in chosen_seeds for title in [*trials.algorithms, None]]
    records = run_jobs(trials.run, jobs, identify=identify, checkpoint=checkpoint, workers=workers, progress=progress)
    expert_tests = {record["seed"]: record["tests"] for record in records if record["algorithm"] is None}
    trained = [record for record in records if record["algorithm"] is not None]
    return Comparison([record | expert_tests[record["seed"]] for record in trained])


def _env_maker(make_env: str | Callable[[], AnyEnv]) -> Callable[[], AnyEnv]:
    if isinstance(make_env, str):
        return functools.partial(gym.make, make_env)
    if not callable(make_env):
        raise TypeError(f"each run needs an env of its own: pass an id, or `lambda: gym.make(...)`, not {make_env!r}")
    return make_env


def _learner_maker(learner: Any) -> Callable[[AnyEnv], LearnerLike]:
    if inspect.isroutine(learner) or isinstance(learner, functools.partial):
        return functools.partial(_made_by, learner)
    return functools.partial(copy_of, learner)


def _made_by(function: Callable[..., LearnerLike], env: AnyEnv) -> LearnerLike:
    try:
        inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF).bind()
    except TypeError:
        return function(env)
    return function()


def copy_of(learner: LearnerLike, env: object) -> LearnerLike:
    """A learner for one run on this env, which leaves the given one unchanged."""
    try:
        return pickle.loads(dumps(learner))
    except Exception as error:
        raise ValueError(
            f"the learner cannot be copied ({error!r}): pass a function of the env that makes it"
        ) from error


def _by_title(algorithms: Iterable[Algorithm] | Mapping[str, Algorithm]) -> dict[str, Callable[..., Run]]:
    if isinstance(algorithms, Mapping):
        titled = [(str(title), algorithm) for title, algorithm in algorithms.items()]
    elif isinstance(algorithms, str) or callable(algorithms):
        titled = [(_title(algorithms), algorithms)]
    else:
        titled = [(_title(algorithm), algorithm) for algorithm in algorithms]
    if not titled or len(dict(titled)) < len(titled):
        raise ValueError(f"algorithms must be one or more, each with its own title, as in a dict; not {algorithms!r}")
    return {title: _function(algorithm) for title, algorithm in titled}


def _title(algorithm: Algorithm) -> str:
    if isinstance(algorithm, functools.partial):
        keywords = [f"{name}={getattr(value, '__name__', value)}" for name, value in algorithm.keywords.items()]
        return ", ".join([_title(algorithm.func), *keywords])
    return getattr(algorithm, "__name__", str(algorithm))


def _function(algorithm: Algorithm) -> Callable[..., Run]:
    if callable(algorithm):
        return algorithm
    names = [name for name in imitation_envs.algorithms.__all__ if name != "fine_tune"]  # that takes no labels
    if algorithm not in names:
        raise ValueError(f"no algorithm is named {algorithm!r}: choose from {', '.join(names)}")
    return getattr(imitation_envs.algorithms, algorithm)


def _checked_seeds(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(check_count("seeds", seeds)))
    chosen = [check_count("each seed", seed, 0) for seed in seeds]
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"seeds must be a count, or one or more different seeds, not {seeds!r}")
    return chosen
