"""Saving a run as it goes, and going on from where it stopped. docs/formats.md has the folder's layout."""

import contextlib
import dataclasses
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from imitation_envs.data.parts import Part, count_parts, prefixed, read_part, section, write_part
from imitation_envs.storage.atomic import held
from imitation_envs.storage.table import Table
from imitation_envs.training.checkpoint.identity import classes_in, describe_run, expert_version
from imitation_envs.training.checkpoint.policy_store import PolicyStore
from imitation_envs.training.collecting import Counts
from imitation_envs.training.collector import PAUSE_SECONDS
from imitation_envs.wrappers.journal import Journal

# What is stored as it is, of the loop, its labeller and its validation.
_FIELDS = {
    "loop": ("number", "has_recordings", "first_row", "fitted", "ends_at_reset", "needs_reset"),
    "labeller": ("round", "round_is_empty"),
    "validation": ("episodes", "best_return"),
}
_MEND = "Use another folder; Dataset.load(folder) gives its labels to a new run"


class Checkpoint:
    def __init__(self, loop: Any, folder: Any, play_round: Any) -> None:
        self._loop, self._folder = loop, Path(folder)
        self._run = describe_run(loop, play_round)
        self._expert = expert_version(loop.labeller.expert_adapter.expert)
        self._owners = {"loop": loop, "labeller": loop.labeller, "validation": loop.validation}
        self._policies = PolicyStore(self._folder, [*loop.options.get("trusted", ()), *classes_in(loop.learner)])
        self._journal = Journal(loop.adapter.observation_space)
        self._part = 0  # the next one's number
        self._saved = (0, 0)  # rows of the dataset's two tables
        self._records = 0  # of the history, that are saved and will not change

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the folder, resume what is in it, and save any new labels if the run is stopped by an error."""
        loop = self._loop
        with held(self._folder / "lock"):
            for leftover in self._folder.glob(".*.partial"):
                leftover.unlink()
            for recorder in loop.dataset.recorders:
                recorder.cut(True)
            self._resume() if count_parts(self._folder) else self.save()
            loop.labeller.journal, loop.labeller.expert_adapter.on_answer = self._journal, self._save_slow_step
            try:
                yield
            except BaseException as error:
                self._rescue(error)
                raise
            finally:
                loop.labeller.journal = loop.labeller.expert_adapter.on_answer = None

    def _rescue(self, error: BaseException) -> None:
        """Stopped within a step, an exact run will go back to the part before, and replay the expert's answers."""
        loop = self._loop
        loop.dataset.flush()
        if loop.dataset.steps.size > self._saved[0] and loop.collector.plan is not None:
            try:
                self.save(tail=not loop.collector.settled and loop.collector.replays)
            except OSError as failure:
                error.add_note(f"The newest labels are only in env.dataset: {failure}")

    def _save_slow_step(self) -> None:
        """A slow expert may take minutes over one step of a large batch. Write the part that stopping now would."""
        if time.monotonic() < self._journal.since + PAUSE_SECONDS or self._loop.collector.settled:
            return
        dataset, tally = self._loop.dataset, self._loop.collector.tallies[0]
        dataset.flush()
        size, counts = dataset.steps.size, dataclasses.asdict(tally)
        try:
            self._loop.labeller.recorder.abandon(self._journal.step)
            tally.count_strays(dataset.steps.rows(size))
            self._write(tail=True)  # the next part takes its place
        finally:
            dataset.steps.size, self._journal.since = size, time.monotonic()
            vars(tally).update(counts)

    def save(self, tail: bool = False) -> None:
        loop = self._loop
        self._write(tail)
        self._part += 1
        self._saved = loop.dataset.steps.size, loop.dataset.ends.size
        self._records = len(loop.history) - len(loop.validation.waiting)
        self._journal.recent.clear()
        if loop.collector.plan is None:
            self._policies.prune()

    def _write(self, tail: bool) -> None:
        loop, validation, collector = self._loop, self._loop.validation, self._loop.collector
        loop.dataset.flush()
        policies = [loop.policy, validation.best, *(policy for policy, _ in validation.waiting)]
        state = {owner: {name: getattr(self._owners[owner], name) for name in _FIELDS[owner]} for owner in _FIELDS}
        state |= {"history": loop.history[self._records :], "entropy": loop.entropy}
        manifest = {
            "run": self._run,
            "expert": self._expert,
            "tail": tail,
            "state": json.dumps(state, default=np.generic.item),  # as text, since it holds NaN and long integers
            "policies": self._policies.write(policies, self._part),
            "tallies": [dataclasses.asdict(tally) for tally in (loop.totals, *collector.tallies)],
            "first_lanes": [int(recorder.lanes[0]) for recorder in collector.recorders],
            "collecting": collector.plan is not None,
        }
        arrays = prefixed("journal", self._journal.arrays(with_recent=tail))
        for index, position in enumerate(collector.positions() if collector.settled else []):
            arrays |= prefixed(f"position{index}", position)
        write_part(self._folder, self._part, loop.dataset, self._saved, (manifest, arrays))

    def _resume(self) -> None:
        loop, stored = self._loop, None
        history: dict[int, dict[str, Any]] = {}
        for number in range(count_parts(self._folder)):
            stored, part = read_part(self._folder, number, stored)
            manifest, arrays = part
            self._check_same_run(manifest["run"])
            self._journal.load(section("journal", arrays))
            if not (manifest["tail"] and loop.collector.replays):
                last, self._part, self._saved = part, number + 1, (stored.steps.size, stored.ends.size)
                history |= {record["round"]: record for record in json.loads(manifest["state"])["history"]}
        assert stored is not None
        if not _agree(loop.dataset.steps, stored.steps):
            raise ValueError(f"{self._folder} belongs to a run with other labels than this env's dataset has")
        if len(history) >= loop.rounds and last[0]["expert"] != self._expert:
            raise ValueError(f"{self._folder} holds a finished run whose expert has since been edited. {_MEND}")
        loop.history[:] = history.values()
        self._restore_state(last[0])
        if loop.dataset.steps.size <= stored.steps.size:
            stored.steps.size, stored.ends.size = self._saved
            loop.dataset.replace_tables(stored)
            self._restore_positions(last)
        else:  # labels have been added since, and are kept
            self._journal.replay.clear()
            loop.needs_reset = True
            loop.collector.tallies[0].ticks += 1  # for other episodes than those labels may have come from

    def _check_same_run(self, stored: dict[str, Any]) -> None:
        if self._run["seed"] == "None":  # an unseeded call goes on with the folder's seed
            self._run["seed"] = stored["seed"]
        for name, value in self._run.items():
            if stored.get(name) != value:
                raise ValueError(
                    f"{self._folder} belongs to a different run: its {name} is {stored.get(name)}, not {value}. {_MEND}"
                )

    def _restore_state(self, manifest: dict[str, Any]) -> None:
        loop, validation, state = self._loop, self._loop.validation, json.loads(manifest["state"])
        loop.entropy = state["entropy"]
        for owner, names in _FIELDS.items():
            for name in names:
                setattr(self._owners[owner], name, state[owner][name])
        loop.policy, validation.best, *waiting = map(self._policies.read, manifest["policies"])
        self._records = len(loop.history) - len(waiting)
        validation.waiting = list(zip(waiting, loop.history[self._records :]))
        loop.totals, *loop.collector.tallies = (Counts(**tally) for tally in manifest["tallies"])
        loop.mid_round = manifest["collecting"]

    def _restore_positions(self, part: Part) -> None:
        loop, (manifest, arrays) = self._loop, part
        recorders = loop.collector.recorders
        for recorder, first_lane in zip(recorders, manifest["first_lanes"]):
            recorder.resume(first_lane, section("open", arrays))
        if not loop.collector.resume([section(f"position{index}", arrays) for index in range(len(recorders))]):
            loop.needs_reset = True
        if not loop.collector.replays:
            self._journal.replay.clear()


def _agree(first: Table, second: Table) -> bool:
    """Whether the rows that both have are the same."""
    size, columns = min(first.size, second.size), second.rows()
    return all(np.array_equal(first[name][:size], column[:size], equal_nan=True) for name, column in columns.items())
