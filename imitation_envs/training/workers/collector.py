"""Carrying out a round's plan with workers, each on a copy of the env and the expert.

They all play the same number of batch steps, and report. Their rows are merged by step and then by worker, so the
dataset does not depend on how often they report. A job's rows count once its result is here; a lost job is sent again.
"""

import math
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cloudpickle
import numpy as np

from imitation_envs.data.dataset import NO_LANE
from imitation_envs.data.recorder import Recorder
from imitation_envs.training.collecting import Plan
from imitation_envs.training.collector import PAUSE_SECONDS, Collector
from imitation_envs.training.position import Position
from imitation_envs.training.workers.engines import ENGINES, WorkerDied
from imitation_envs.training.workers.serialization import pack
from imitation_envs.training.workers.worker import Job, Result
from imitation_envs.wrappers.labeller import Labeller

_TRIES = 4  # of one job


class WorkerCollector(Collector):
    def __init__(self, labeller: Labeller, workers: int, engine: str, env_factory: Callable[[], Any] | None) -> None:
        super().__init__(labeller, workers)
        adapter = labeller.adapter
        self._engine = ENGINES[engine]
        self._setup = pack(labeller, env_factory)
        self._workers: list[Any] = []
        self.recorders = [Recorder(labeller.dataset, adapter.num_envs) for _ in range(workers)]
        self.replays = False
        self._continues = [False] * workers
        self._restart = [True] * workers
        self._seed = 0
        self._ticks = 2  # in the next job

    def restart(self, seed: int) -> None:
        self._seed, self._restart = seed, [True] * len(self.tallies)

    def begin(self, plan: Plan) -> None:
        self.plan, count = plan, len(self.tallies)
        totals = plan.steps, plan.labels, plan.budget
        self._shares = [
            Plan(plan.policy, plan.beta, plan.rules, *(_share(total, index, count) for total in totals))
            for index in range(count)
        ]
        self._pickled = [cloudpickle.dumps(share) + uuid.uuid4().bytes for share in self._shares]

    def advance(self) -> bool:
        busy = [index for index, share in enumerate(self._shares) if not self.tallies[index].completes(share)]
        if not busy:
            return True
        self._workers += [self._engine(len(self.tallies)) for _ in self.tallies[len(self._workers) :]]
        began, first = time.monotonic(), max(self.tallies[index].ticks for index in busy)
        until = first + self._ticks
        waits = {index: self._submit(index, until) for index in busy}
        results: dict[int, Result] = {}
        try:
            try:
                self._gather(waits, until, results)
            except KeyboardInterrupt:  # the jobs are short, and hold labels; a second Ctrl-C gives them up
                self._gather(waits, until, results)
                raise
        finally:
            with ThreadPoolExecutor(1) as apart:  # where Ctrl-C cannot stop it half way
                apart.submit(self._merge, results).result()
        for result in results.values():
            if result.error:
                raise result.error
        played = max(self.tallies[index].ticks for index in busy) - first
        self._ticks = max(1, min(8 * played, int(played * PAUSE_SECONDS / (time.monotonic() - began))))
        return all(tally.completes(share) for tally, share in zip(self.tallies, self._shares))

    def _submit(self, index: int, until: int) -> Callable[[], Result]:
        tally, position, continues = self.tallies[index], self._resumed[index], self._continues[index]
        if not (self._restart[index] or continues or position):  # its episodes went with the process
            self._seed = int(np.random.default_rng([self._seed, tally.ticks]).integers(2**30))
            self._restart[index] = True
        if self._restart[index]:
            self.recorders[index].cut(self.labeller.adapter.everyone)
        seed = self._seed + index * self.labeller.adapter.num_envs
        job = Job(self._setup, self._pickled[index], tally, until, position, seed, self._restart[index], continues)
        self._continues[index] = False
        return self._workers[index].submit(job)

    def _gather(self, waits: dict[int, Callable[[], Result]], until: int, results: dict[int, Result]) -> None:
        failure = None
        for index in waits:
            for tries in range(1, _TRIES + 1):
                try:
                    results[index] = results.get(index) or waits[index]()
                    break
                except WorkerDied as error:
                    if tries == _TRIES:
                        failure = WorkerDied(f"a worker died {_TRIES} times on the same job: {error}")
                        break
                    self._workers[index].close()
                    self._workers[index] = self._engine(1)
                    waits[index] = self._submit(index, until)
        if failure:
            raise failure

    def _merge(self, results: dict[int, Result]) -> None:
        if not results:
            return
        dataset, parts = self.labeller.dataset, list(results.values())
        order = np.argsort(np.concatenate([part.ticks for part in parts]), kind="stable")
        numbers = np.split(dataset.steps.size + np.argsort(order), np.cumsum([len(part.ticks) for part in parts]))
        for (index, part), rows in zip(results.items(), numbers):
            recorder, lanes = self.recorders[index], part.steps["lane"]
            part.steps["lane"] = np.where(lanes == NO_LANE, NO_LANE, recorder.lanes[lanes])
            part.ends["row"] = rows[part.ends["row"]]
            if part.latest is not None:
                recorder.last_rows, recorder.latest = np.append(rows, -1)[part.last_rows], part.latest
            part.tally.count_strays(part.steps)
            self.tallies[index], self._resumed[index] = part.tally, part.position
            self._continues[index], self._restart[index] = part.error is None, False
        steps = _joined([part.steps for part in parts], order)
        dataset.steps.append(steps | {"round": self.labeller.round}, len(order))
        order = np.argsort(np.concatenate([part.ends["row"] for part in parts]))
        dataset.ends.append(_joined([part.ends for part in parts], order), len(order))
        self.labeller.round_is_empty = False

    def positions(self) -> list[Position]:
        return self._resumed

    def resume(self, positions: list[Position]) -> bool:
        self._resumed, self._restart = positions, [False] * len(positions)
        return any(positions)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        for recorder in self.recorders:
            recorder.cut(self.labeller.adapter.everyone)
            self.labeller.dataset.recorders.remove(recorder)


def _share(total: float, index: int, count: int) -> float:
    return total if total == math.inf else (total + count - 1 - index) // count


def _joined(parts: list[dict[str, np.ndarray]], order: np.ndarray) -> dict[str, Any]:
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
