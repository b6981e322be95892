"""The task that a worker runs, in a local process or on Ray: go on collecting, and send back the rows."""

import functools
import traceback
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from imitation_envs.data.dataset import Dataset
from imitation_envs.data.recorder import Recorder
from imitation_envs.training.collecting import Counts, Plan, advance
from imitation_envs.training.position import Position, Positions, restore_memory
from imitation_envs.training.workers.serialization import unpack
from imitation_envs.wrappers.labeller import Labeller


@dataclass
class Job:
    setup: bytes  # from `shipping.pack`
    plan: bytes  # pickled, and different in every round
    tally: Counts
    until_tick: int
    position: Position
    seed: int  # for new episodes
    restart: bool  # whether to begin new episodes in any case
    continues: bool  # whether this same process ran the job before, and so stands at `position`


@dataclass
class Result:
    steps: dict[str, np.ndarray]
    ticks: np.ndarray  # of each row of `steps`
    ends: dict[str, np.ndarray]
    last_rows: np.ndarray
    latest: Any
    tally: Counts
    position: Position
    error: BaseException | None


@functools.lru_cache(maxsize=1)
def _build(setup: bytes) -> tuple[Labeller, Positions]:
    labeller = unpack(setup)
    return labeller, Positions(labeller)


_unpickled = functools.lru_cache(maxsize=1)(cloudpickle.loads)


def work(job: Job) -> Result:
    labeller, positions = _build(job.setup)
    plan: Plan = _unpickled(job.plan)
    adapter, tally = labeller.adapter, job.tally
    labeller.expert_adapter.may_abstain = any(rule.lets_expert_abstain for rule in plan.rules)
    labeller.dataset = dataset = Dataset(adapter.observation_space, adapter.action_space)
    labeller.recorder = recorder = Recorder(dataset, adapter.num_envs)
    first, sizes, failure = tally.ticks, [tally.steps], None
    with adapter.frozen():
        if job.restart:
            adapter.reset(job.seed)
        elif not job.continues:
            positions.restore(job.position)
        if tally.ticks and not job.continues:
            restore_memory(plan.rules, job.position)
        try:
            while tally.ticks < job.until_tick and not tally.completes(plan):
                advance(labeller, plan, tally, until_tick=tally.ticks + 1)
                sizes.append(tally.steps)
        except Exception as error:  # the labels so far go back with it
            failure = _portable(error)
    dataset.flush()
    ticks = first + np.searchsorted(np.subtract(sizes[1:], sizes[0]), np.arange(dataset.steps.size), "right")
    position = {} if failure else positions.take(plan.rules)
    rows = dataset.steps.rows(), ticks, dataset.ends.rows()
    return Result(*rows, recorder.last_rows, recorder.latest, tally, position, failure)


def _portable(error: Exception) -> Exception:
    note = "In the worker:\n" + "".join(traceback.format_exception(error))
    try:
        error = cloudpickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(repr(error))
    error.add_note(note)
    return error
