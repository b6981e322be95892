"""The task that a worker runs, in a local process or on Ray: go on collecting, and send back the rows."""

import functools
import time
import traceback
from dataclasses import dataclass

import numpy as np

from imitation_envs.common import pickling
from imitation_envs.data.dataset import Dataset
from imitation_envs.learning.policy import State
from imitation_envs.runner import PolicyDriver
from imitation_envs.spaces.types import Batch
from imitation_envs.storage.table import Columns
from imitation_envs.training.collecting import Counts, Plan, collecting, late_labels_for
from imitation_envs.training.position import Position, restore_hooks, take_position
from imitation_envs.training.workers.serialization import unpack
from imitation_envs.wrappers.labeller import Labeller


@dataclass
class Job:
    """Play on to a given tick of the round."""

    setup: bytes  # from `serialization.pack`
    plan: bytes  # pickled, and different in every round
    counts: Counts
    until_tick: int
    seconds: float  # after which to report in any case
    position: Position
    memory: State  # the policy's
    seed: int  # for new episodes
    restart: bool  # whether to begin new episodes in any case
    continues: bool  # whether this same process ran the job before, and so stands at `position`
    extends: bool  # whether it has begun this very job, and paused


@dataclass
class Result:
    """All that a job has collected."""

    steps: Columns  # joined with their labels
    ticks: np.ndarray  # of each of those rows
    ends: Columns
    last_rows: np.ndarray
    latest: Batch
    counts: Counts
    position: Position
    memory: State
    paused: bool  # its time was up before it was done
    error: BaseException | None


_build = functools.lru_cache(maxsize=1)(unpack)
_unpickled = functools.lru_cache(maxsize=1)(pickling.loads)
_under_way: list[_Work] = []  # this process's latest job


def work(job: Job) -> Result:
    """Do a job, or more of one that has paused."""
    if not job.extends:
        _under_way[:] = [_Work(job, _build(job.setup), _unpickled(job.plan))]
    return _under_way[0].go_on()


class _Work:
    def __init__(self, job: Job, labeller: Labeller, plan: Plan) -> None:
        self._job, self._labeller, self._plan = job, labeller, plan
        adapter = labeller.adapter
        self._counts = job.counts
        self._first_tick, self._first_step = job.counts.ticks, job.counts.steps
        self._rows_after: list[int] = []  # each tick
        self._driver = PolicyDriver(plan.policy, adapter, job.memory, plan.width(adapter.num_envs))
        labeller.expert_adapter.may_abstain = any(hook.lets_expert_abstain for hook in plan.hooks)
        labeller.record_into(Dataset(adapter.observation_space, adapter.action_space))
        labeller.late_labels = late_labels_for(labeller, plan)
        with adapter.frozen():
            if job.restart:
                adapter.reset(job.seed)
            elif not job.continues:
                adapter.load_state_dict(job.position)
        if job.counts.ticks and not job.continues:
            restore_hooks(plan.hooks, job.position)

    def go_on(self) -> Result:
        labeller, failure = self._labeller, None
        try:
            self._play()
        except Exception as error:  # the labels so far go back with it
            failure = _portable(error)
            self._settle_after_error()
        dataset, counts = labeller.dataset, self._counts
        counts.clipped += labeller.expert_adapter.newly_clipped()
        dataset.flush()
        return Result(
            steps=dataset.joined(),
            ticks=self._first_tick + np.searchsorted(self._rows_after, np.arange(dataset.steps.size), "right"),
            ends=dataset.ends.rows(),
            last_rows=labeller.recorder.last_rows,
            latest=labeller.recorder.latest,
            counts=counts,
            position={} if failure else take_position(labeller, self._plan.hooks),
            memory=self._driver.state,
            paused=not (failure or counts.ticks >= self._job.until_tick or counts.completes(self._plan.quota)),
            error=failure,
        )

    def _play(self) -> None:
        labeller, counts = self._labeller, self._counts
        deadline = time.monotonic() + self._job.seconds
        with labeller.adapter.frozen(), collecting(labeller, self._plan, counts, self._driver) as played:
            while counts.ticks < self._job.until_tick and next(played, None):
                self._rows_after.append(counts.steps - self._first_step)
                if time.monotonic() > deadline:
                    break
        if labeller.late_labels:
            labeller.late_labels.wait(None)

    def _settle_after_error(self) -> None:
        """Count exactly the labels that there are."""
        self._counts.add_abandoned(self._labeller.recorder, 0)
        if late_labels := self._labeller.late_labels:
            late_labels.stop()
            missing = len(late_labels.owed)
            self._counts += Counts(labels=-missing, answers=-missing, queries=-missing)


def _portable(error: Exception) -> Exception:
    note = "In the worker:\n" + "".join(traceback.format_exception(error))
    try:
        error = pickling.loads(pickling.dumps(error))
    except Exception:
        error = RuntimeError(repr(error))
    error.add_note(note)
    return error
