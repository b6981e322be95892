"""Carrying out a round's plan with workers, each on a copy of the env and the expert.

They all play the same number of batch steps, and report. Their rows are merged by step and then by worker, so the
dataset does not depend on how often they report. One that turns slow reports early, and its rows are held, and saved
provisionally, until it has caught up. A job's rows count once its result is here; a lost job is sent again.
"""

import contextlib
import dataclasses
import functools
import math
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from imitation_envs.common import pickling
from imitation_envs.data.recorder import Recorder
from imitation_envs.data.tables import NO_ENV
from imitation_envs.learning.policy import State
from imitation_envs.storage.table import Columns, Table
from imitation_envs.training import collector
from imitation_envs.training.collecting import Plan, Quota
from imitation_envs.training.config import RunConfig
from imitation_envs.training.position import Position
from imitation_envs.training.replaying import memory_after
from imitation_envs.training.workers.engines import ENGINES, WorkerDied
from imitation_envs.training.workers.serialization import pack
from imitation_envs.training.workers.worker import Job, Result
from imitation_envs.wrappers.labeller import Labeller

_TRIES = 4  # of one job
_OVERTIME = 1.5  # a job reports after this many times the seconds that it was meant to take
_MOST_GROWTH = 8  # of a job's length over the one before


class WorkerCollector(collector.Collector):
    """Shares each round out among workers."""

    def __init__(self, labeller: Labeller, config: RunConfig) -> None:
        super().__init__(labeller, config.workers)
        self._engine = ENGINES[config.engine]
        self._env_factory = config.env_factory
        self._workers: list[Any] = []
        self.recorders = [Recorder(labeller.dataset, labeller.adapter.num_envs) for _ in range(config.workers)]
        self.replays = False
        self._continues = [False] * config.workers
        self._restart = [True] * config.workers
        self._memories: list[State] = [()] * config.workers
        self._ticks = 2  # in the next job
        self._until_tick = 0  # of the jobs under way
        self._held: dict[int, Result] = {}  # by worker, their results so far

    @functools.cached_property
    def _setup(self) -> bytes:
        """Made for the first job, by when a checkpoint has given the env its normalisers' statistics."""
        return pack(self.labeller, self._env_factory)

    def restart(self, seed: int) -> None:
        """Have each worker begin new episodes with its next job."""
        self._seed, self._restart = seed, [True] * len(self.counts)

    def begin(self, plan: Plan) -> None:
        """Give each worker an equal share of the round."""
        self.plan, workers = plan, len(self.counts)
        self._quotas = [_share(plan.quota, index, workers) for index in range(workers)]
        plans = [dataclasses.replace(plan, quota=quota) for quota in self._quotas]
        self._plans = [pickling.dumps(share) + uuid.uuid4().bytes for share in plans]
        self._memories = [memory_after(plan.policy, recorder) for recorder in self.recorders]

    def _unfinished(self) -> list[int]:
        return [index for index, quota in enumerate(self._quotas) if not self.counts[index].completes(quota)]

    def advance(self) -> bool:
        """Have the workers collect for a short while. True if the plan is complete."""
        busy = self._unfinished()
        if not busy:
            return True
        self._workers += [self._engine(len(self.counts)) for _ in self.counts[len(self._workers) :]]
        first_tick = max(self.counts[index].ticks for index in busy)
        if not self._held:
            self._began, self._until_tick = time.monotonic(), first_tick + self._ticks
        self._run([index for index in busy if index not in self._held or self._held[index].paused])
        errors = [result.error for result in self._held.values() if result.error]
        if not errors and any(result.paused for result in self._held.values()):
            return False
        self._merge_held()
        if errors:
            raise errors[0]
        played = max(self.counts[index].ticks for index in busy) - first_tick
        in_time = played * collector.PAUSE_SECONDS / (time.monotonic() - self._began)
        in_room = collector.PAUSE_BYTES / (self.labeller.dataset.steps.row_bytes * self.labeller.adapter.num_envs)
        self._ticks = max(1, int(min(_MOST_GROWTH * played, in_time, in_room)))
        return not self._unfinished()

    def stop(self) -> None:
        """An error has ended the round. Bring the rows that are held into the dataset."""
        self._merge_held()

    def _run(self, indices: list[int]) -> None:
        waits = {index: self._submit(index, extends=index in self._held) for index in indices}
        try:
            self._gather(waits)
        except KeyboardInterrupt:  # the jobs are short, and hold labels; a second Ctrl-C gives them up
            self._gather(waits)
            raise

    def _submit(self, index: int, extends: bool) -> Callable[[], Result]:
        counts, position, continues = self.counts[index], self._positions[index], self._continues[index]
        if not (extends or self._restart[index] or continues or position):  # its episodes went with the process
            self._seed = int(np.random.default_rng([self._seed, counts.ticks]).integers(2**30))
            self._restart[index] = True
        if self._restart[index]:
            self.recorders[index].cut()
        job = Job(
            setup=self._setup,
            plan=self._plans[index],
            counts=counts,
            until_tick=self._until_tick,
            seconds=_OVERTIME * collector.PAUSE_SECONDS,
            position=position,
            memory=self._memories[index],
            seed=self._seed + index * self.labeller.adapter.num_envs,
            restart=self._restart[index],
            continues=continues,
            extends=extends,
        )
        self._continues[index] = False
        return self._workers[index].submit(job)

    def _gather(self, waits: dict[int, Callable[[], Result]]) -> None:
        failure = None
        for index in list(waits):
            for tries in range(1, _TRIES + 1):
                try:
                    self._held[index] = waits[index]()
                    del waits[index]
                    break
                except WorkerDied as error:
                    if tries == _TRIES:
                        failure = WorkerDied(f"a worker died {_TRIES} times on the same job: {error}")
                        break
                    self._workers[index].close()
                    self._workers[index] = self._engine(1)
                    waits[index] = self._submit(index, extends=False)
        if failure:
            raise failure

    def _merge_held(self) -> None:
        with ThreadPoolExecutor(1) as apart:  # where Ctrl-C cannot stop it half way
            apart.submit(self._merge).result()
        for index, result in self._held.items():
            self._continues[index], self._restart[index] = result.error is None, False
            self._memories[index] = result.memory
        self._held = {}

    def _merge(self) -> None:
        """Add the held rows to the dataset, by tick and then by worker."""
        if not self._held:
            return
        dataset, results = self.labeller.dataset, dict(sorted(self._held.items()))
        order = np.argsort(np.concatenate([result.ticks for result in results.values()]), kind="stable")
        edges = np.cumsum([len(result.ticks) for result in results.values()])
        new_rows = np.split(dataset.steps.size + np.argsort(order), edges)
        steps, ends = [], []
        for (index, result), rows in zip(results.items(), new_rows):
            recorder, own_index = self.recorders[index], result.steps["env_index"]
            env_index = np.where(own_index == NO_ENV, NO_ENV, recorder.env_indices[own_index])
            steps.append(result.steps | {"env_index": env_index})
            ends.append(result.ends | {"row": rows[result.ends["row"]]})
            if (own_index != NO_ENV).any():
                recorder.last_rows, recorder.latest = np.append(rows, -1)[result.last_rows], result.latest
            self.counts[index], self._positions[index] = result.counts, result.position
        merged = _concatenate(steps, order, dataset.steps, dataset.labels)
        dataset.append_joined(merged | {"round": np.array(self.labeller.round)}, len(order))
        order = np.argsort(np.concatenate([part["row"] for part in ends]))
        dataset.ends.append(_concatenate(ends, order), len(order))
        self.labeller.round_is_empty = False

    @contextlib.contextmanager
    def all_stored(self) -> Iterator[bool]:
        """Have the held rows in the dataset meanwhile. It gives True if there are any."""
        sizes, counts, positions = self.labeller.dataset.sizes(), list(self.counts), list(self._positions)
        open_episodes = [(recorder.last_rows, recorder.latest) for recorder in self.recorders]
        try:
            self._merge()
            yield bool(self._held)
        finally:
            self.labeller.dataset.truncate(sizes)
            self.counts, self._positions = counts, positions
            for recorder, (last_rows, latest) in zip(self.recorders, open_episodes):
                recorder.last_rows, recorder.latest = last_rows, latest

    @property
    def can_rewind(self) -> bool:
        """The workers' episodes are not played on the user's env."""
        return True

    @contextlib.contextmanager
    def episodes_kept(self) -> Iterator[None]:
        """There is nothing to bring back."""
        yield

    def _current_positions(self) -> list[Position]:
        return list(self._positions)

    def _go_back(self, positions: list[Position]) -> bool:
        self._positions, self._restart = list(positions), [False] * len(positions)
        return any(positions)

    def close(self) -> None:
        """End the workers, and their episodes."""
        for worker in self._workers:
            worker.close()
        for recorder in self.recorders:
            recorder.cut()
            self.labeller.dataset.recorders.remove(recorder)


def _share(quota: Quota, index: int, workers: int) -> Quota:
    totals = dataclasses.astuple(quota)
    return Quota(*(total if total == math.inf else (total + workers - 1 - index) // workers for total in totals))


def _concatenate(parts: list[Columns], order: np.ndarray, *tables: Table) -> Columns:
    """The parts' rows in this order. Where one lacks an optional column of these tables, it has the default."""
    layouts = {name: layout for table in tables for name, layout in table.layouts.items()}
    merged = {}
    for name in {name for part in parts for name in part}:
        columns = []
        for part in parts:
            if name in part:
                columns.append(part[name])
            else:
                shape, dtype, default = layouts[name]
                columns.append(np.full((len(part["env_index"]), *shape), default, dtype))
        merged[name] = np.concatenate(columns)[order]
    return merged
