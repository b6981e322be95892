"""Saving a run as it goes, and going on from where it stopped. docs/formats.md has the folder's layout."""

import contextlib
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from imitation_envs.adapters.layers import has_subprocesses, layers
from imitation_envs.data.dataset import Dataset
from imitation_envs.data.parts import Part, PartFolder, count_parts
from imitation_envs.learning.learner import Learner
from imitation_envs.storage.atomic import held
from imitation_envs.storage.table import Columns, Table
from imitation_envs.training import collector
from imitation_envs.training.checkpoint import identity
from imitation_envs.training.checkpoint.migration import upgrade_state
from imitation_envs.training.checkpoint.state import StateCodec
from imitation_envs.training.config import RunConfig
from imitation_envs.wrappers.journal import Journal
from imitation_envs.wrappers.labeller import Labeller

_BLOCK = 1 << 24  # bytes that are compared at a time
_SLOW_STEP = 1.5  # pauses that may pass within one step, before it is saved as it stands

# For each dataset whose last run could not be saved: that run's state, by its folder. The same call goes on from it.
_unsaved: weakref.WeakKeyDictionary[Dataset, dict[Path, dict[str, Any]]] = weakref.WeakKeyDictionary()
# For each folder that this process has used: its run's identity, and how the same objects looked when the run stopped.
_left: dict[Path, tuple[identity.Identity, identity.Identity]] = {}


class Saved(Protocol):
    """A run that can be saved: the `Trainer`."""

    config: RunConfig
    labeller: Labeller
    learner: Learner
    collector: collector.Collector
    labels_are_answers: bool

    def state_dict(self) -> dict[str, Any]:
        """All that the run needs to go on, beside its dataset."""

    def load_state_dict(self, state: dict[str, Any], open_ends: Columns | None) -> None:
        """Undo `state_dict`."""


class Checkpoint:
    """One run's folder."""

    def __init__(self, trainer: Saved, folder: Path) -> None:
        self._trainer, self._labeller, self._folder = trainer, trainer.labeller, folder
        config = trainer.config
        self._settings = vars(config) | {"learner": trainer.learner, "query": self._labeller.query}
        self._identity = self._identify()
        self._parts = PartFolder(folder)
        self._codec = StateCodec(folder, [*config.trusted, *identity.classes_in(trainer.learner)])
        self._journal = Journal(self._labeller.adapter.observation_space)
        self._final_records = 0  # of the history, that are saved and will not change
        self._saved_sizes: dict[str, int] = {}
        self._saved_at = time.monotonic()

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the folder, resume what is in it, and save any new labels if the run is stopped by an error."""
        labeller = self._labeller
        with held(self._folder / "lock"):
            for leftover in self._folder.glob("**/.*.partial"):
                leftover.unlink()
            labeller.dataset.cut_episodes()
            if count_parts(self._folder):
                self._resume()
            else:
                self.save()
            labeller.journal = self._journal if self._trainer.collector.replays else None
            labeller.expert_adapter.on_answer = self._save_slow_step
            try:
                yield
            except BaseException as error:
                self._rescue(error)
                if not has_subprocesses(layers(labeller.adapter.env)[-1]):  # which an error may leave deaf
                    self._note_leaving()
                raise
            else:
                self._note_leaving()
            finally:
                labeller.journal = labeller.expert_adapter.on_answer = None

    def save(self) -> None:
        """Write the new rows and the run's state."""
        dataset = self._labeller.dataset
        with self._trainer.collector.all_stored() as provisional:
            dataset.flush()
            if not provisional:
                self._journal.forget_recent()
            state: dict[str, Any] = self._trainer.state_dict() | {"journal": self._journal.state_dict()}
            final_records = len(state["history"]) - len(state["validation"]["waiting"])
            state["history"] = state["history"][self._final_records :]
            encoded, arrays = self._codec.encode(state, self._parts.number)
            content = {"run": self._identity, "steps_per_round": self._trainer.config.steps_per_round, "state": encoded}
            self._parts.write(dataset, content, arrays, provisional=provisional)
        self._saved_at = time.monotonic()
        if not provisional:
            _unsaved.pop(dataset, None)
            self._final_records, self._saved_sizes = final_records, dataset.sizes()
            if not state["progress"]["collecting"]:
                self._codec.prune()

    def _identify(self) -> identity.Identity:
        return identity.identify_run(self._labeller.adapter, self._labeller.expert_adapter, self._settings)

    def _note_leaving(self) -> None:
        _left[self._folder.resolve()] = self._identity, self._identify()

    def _overlook_own_changes(self) -> None:
        """What the run itself has changed in an env or an expert, as by drawing a new mass, makes it no other."""
        at_start, at_end = _left.get(self._folder.resolve(), ({}, {}))
        for part in ("env", "views", "expert"):
            if self._identity[part] == at_end.get(part):
                self._identity[part] = at_start[part]

    def _save_slow_step(self) -> None:
        """A slow expert may take minutes over one step of a large batch. Write the part that stopping now would."""
        is_due = time.monotonic() >= self._saved_at + _SLOW_STEP * collector.PAUSE_SECONDS
        if is_due and self._labeller.step_under_way is not None:
            self.save()

    def _rescue(self, error: BaseException) -> None:
        """Stopped within a step, an exact run will go back to the part before, and replay the expert's answers."""
        dataset = self._labeller.dataset
        dataset.flush()
        if dataset.sizes() == self._saved_sizes or self._trainer.collector.plan is None:
            return
        try:
            self.save()
        except OSError as failure:
            _unsaved[dataset] = {self._folder.resolve(): self._trainer.state_dict()}
            error.add_note(f"The newest labels are only in env.dataset, and the same call on it saves them: {failure}")

    def _resume(self) -> None:
        trainer, dataset = self._trainer, self._labeller.dataset
        stored, parts = self._parts.read(Dataset)
        states = [upgrade_state(part) if part.content["version"] == 1 else part.content["state"] for part in parts]
        self._overlook_own_changes()
        self._check_same_run(parts[-1], stored, states[-1])
        unsaved = _unsaved.get(dataset, {}).get(self._folder.resolve())
        if unsaved and parts[-1].provisional:  # its step has been finished since, and is stored in another way
            stored.truncate(parts[-2].sizes)
        if not all(map(_agree, dataset.tables.values(), (stored.steps, stored.labels))):
            raise identity.DifferentRun("it has other labels than this env's dataset has")
        has_more = dataset.steps.size > stored.steps.size or dataset.labels.size > stored.labels.size
        if has_more and unsaved:
            trainer.load_state_dict(unsaved, None)
            self.save()
            return

        journal = self._codec.decode(states[-1]["journal"], parts[-1].arrays)
        while parts[-1].provisional and trainer.collector.replays:  # those steps are played again
            del parts[-1], states[-1]
        history = {record["round"]: record for state in states for record in state["history"]}
        state = self._codec.decode(states[-1], parts[-1].arrays) | {"history": list(history.values())}
        if has_more:  # labels have been added since, and are kept
            self._count_added(state["collector"], stored.labels.size)
            trainer.load_state_dict(state, None)
        else:
            stored.truncate(parts[-1].sizes)
            dataset.replace_tables(stored)
            self._journal.load_state_dict(journal)
            trainer.load_state_dict(state, parts[-1].open_ends)
            self._saved_sizes = dataset.sizes()
        if parts[-1].content["version"] > 1 and parts[-1].content["run"] != self._identity:
            self.save()  # a mended expert need not be tried again

    def _count_added(self, state: dict[str, Any], first_label: int) -> None:
        """Charge the run for the labels of its own sub-envs that the folder lacks, as after a full disk."""
        dataset, counts = self._labeller.dataset, state["counts"][0]
        own_envs = np.add.outer(state["first_env_indices"], np.arange(self._labeller.adapter.num_envs))
        added = dataset.labels.rows(slice(first_label, None))
        is_own = np.isin(dataset.steps.read("env_index", added["step"]), own_envs)
        for name in ("labels", "answers", "queries"):
            counts[name] += int(np.count_nonzero(is_own & added["queried"]))
        counts["ticks"] += 1  # for other episodes than they may have come from

    def _check_same_run(self, part: Part, stored: Dataset, state: dict[str, Any]) -> None:
        adapter, expert_adapter = self._labeller.adapter, self._labeller.expert_adapter
        own_steps = state["totals"]["steps"] + sum(counts["steps"] for counts in state["collector"]["counts"])

        def replay() -> bool | None:
            """Whether the expert still gives the answers that this run has stored. Recordings do not count."""
            if not self._trainer.labels_are_answers:
                return None
            is_answer = stored.labels["queried"] & (stored.labels["step"] >= stored.steps.size - own_steps)
            return identity.replay_expert(expert_adapter, stored, np.flatnonzero(is_answer))

        run = part.content["run"]
        if part.content["version"] == 1:
            self._identity = identity.check_same_run_v1(run, adapter, expert_adapter, self._settings, replay=replay)
        else:
            self._identity = identity.check_same_run(run, self._identity, replay=replay)


def _agree(ours: Table, stored: Table) -> bool:
    """Whether the rows that both have are the same."""
    size, block = min(ours.size, stored.size), max(1, _BLOCK // stored.row_bytes)
    for start in range(0, size, block):
        rows = slice(start, min(size, start + block))
        for name in stored.names:
            if name not in ours.layouts or ours.read(name, rows).tobytes() != stored.read(name, rows).tobytes():
                return False
    return True
