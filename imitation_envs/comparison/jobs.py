"""Running independent jobs on every core, and going on where an earlier call stopped."""

import contextlib
import dataclasses
import gc
import hashlib
import json
import os
import pickle
import pkgutil
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypedDict

import gymnasium as gym
import joblib
from gymnasium.envs.registration import EnvSpec

from imitation_envs.common.checks import check_count
from imitation_envs.comparison.report import Record, Records
from imitation_envs.storage.atomic import replacing
from imitation_envs.training.progress import progress_bar
from imitation_envs.training.workers.serialization import dumps

type OnProgress = Callable[[int, int], None]
"""Told how many jobs are done, and how many there are."""
type Caution = tuple[str, type[Warning]]
"""A warning's message and category."""


class Running(TypedDict, total=False):
    """Where and how jobs run, which has no bearing on their results. `compare` explains each."""

    checkpoint: str | os.PathLike[str] | None
    workers: int | None
    progress: bool | OnProgress | None


def run_jobs(
    function: Callable[..., Records],
    jobs: Records,
    *,
    identify: Callable[[Record], object] = dict,
    checkpoint: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: bool | OnProgress | None = None,
) -> Records:
    """The records of `function(**job)` for each job in order, each joined with its job.

    Each job gets a copy of the function and of all that it holds. A function that cannot be copied runs here as it is.
    In the checkpoint, a job is known by `identify(job)`: plain values that say all that its records depend on.
    """
    processes = joblib.cpu_count() if workers is None else check_count("workers", workers)
    files = [None if checkpoint is None else _result_file(checkpoint, identify(job)) for job in jobs]
    results = {index: file.read_text("utf-8") for index, file in enumerate(files) if file and file.exists()}
    missing = [index for index in range(len(jobs)) if index not in results]
    if checkpoint is not None:
        _folder(checkpoint).mkdir(parents=True, exist_ok=True)  # so that a bad path costs no job

    try:
        function = _Copied(function)
    except Exception as error:
        if workers not in (None, 1):
            raise ValueError(f"the env or expert cannot be sent to a worker ({error!r}): pass workers=1") from error
        processes = 1

    pool = joblib.Parallel(max(1, min(processes, len(missing))), return_as="generator_unordered", batch_size=1)
    warned: set[Caution] = set()
    with _reporter(progress, len(jobs)) as report:
        report(len(results), len(jobs))
        for index, text, cautions in pool(joblib.delayed(_run)(function, i, jobs[i], files[i]) for i in missing):
            results[index] = text
            report(len(results), len(jobs))
            for message, category in cautions - warned:  # once, here, where the user's filters apply
                warnings.warn(message, category, stacklevel=3)
            warned |= cautions
    return [job | record for index, job in enumerate(jobs) for record in json.loads(results[index])]


def _folder(checkpoint: str | os.PathLike[str]) -> Path:
    return Path(checkpoint).expanduser().absolute() / "jobs"  # a worker that is used again keeps its old directory


def _result_file(checkpoint: str | os.PathLike[str], identity: object) -> Path:
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    return _folder(checkpoint) / f"{digest[:16]}.json"


def _run(function: Callable[..., Records], index: int, job: Record, file: Path | None) -> tuple[int, str, set[Caution]]:
    """Run one job and save its records. Gives the index back, with the records as JSON and any warnings."""
    began = time.monotonic()
    with warnings.catch_warnings(record=True) as caught:
        try:
            text = json.dumps(function(**job), default=lambda value: value.tolist())
        except Exception as error:
            error.add_note(f"This happened in the run with {job}")
            raise
    if file:
        with replacing(file) as stream:
            stream.write(text.encode())
    if time.monotonic() - began > 1:  # its dataset may be large, and is in a reference cycle
        gc.collect()
    return index, text, {(str(warning.message), warning.category) for warning in caught}


class _Copied:
    """A function that is rebuilt for each call, in any process, with the envs that the user has registered."""

    def __init__(self, function: Callable[..., Records]) -> None:
        specs = [_portable(spec) for spec in gym.registry.values()]
        self.packed = dumps((function, specs))

    def __call__(self, **job: object) -> Records:
        function, specs = pickle.loads(self.packed)
        for spec in specs:
            gym.registry.setdefault(spec.id, spec)
        return function(**job)


def _portable(spec: EnvSpec) -> EnvSpec:
    """A worker cannot import a class from the user's script, but can be sent the class itself."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        return dataclasses.replace(spec, entry_point=pkgutil.resolve_name(spec.entry_point))
    return spec


@contextlib.contextmanager
def _reporter(progress: bool | OnProgress | None, total: int) -> Iterator[OnProgress]:
    if callable(progress):
        yield progress
        return
    with progress_bar(progress, total, "Runs") as show:
        yield lambda done, _: show(done, "")
