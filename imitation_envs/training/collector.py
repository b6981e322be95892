"""Carrying out a round's plan in this process."""

import contextlib
import copy
import dataclasses
import itertools
import time
from collections.abc import Iterator
from typing import Any

from gymnasium.utils.env_checker import data_equivalence

from imitation_envs.experts.adapters.remote import RemoteAdapter
from imitation_envs.runner import PolicyDriver, play
from imitation_envs.storage.table import Columns
from imitation_envs.training.collecting import Counts, Plan, collecting, late_labels_for
from imitation_envs.training.position import Position, has_positions, restore_hooks, take_position
from imitation_envs.training.replaying import memory_after
from imitation_envs.wrappers.labeller import Labeller

PAUSE_SECONDS = 2.0  # between two chances to save and to show progress
PAUSE_BYTES = 1 << 26  # of new rows, at most, between two such chances
_LONGEST_REWIND = 10_000  # steps
_REWIND_BYTES = 1 << 26  # of their actions, at most


class Collector:
    """Collects with the user's own env. Its subclass collects with workers, and has counts and a position for each."""

    def __init__(self, labeller: Labeller, workers: int = 1) -> None:
        self.labeller = labeller
        self.recorders = [labeller.recorder]
        self.counts = [Counts() for _ in range(workers)]
        self.plan: Plan | None = None
        labeller.expert_adapter.newly_clipped()  # those before the run do not count
        self.settled = True  # False in the middle of a step, where there is no position
        # Whether the steps since a position can be played again, with their answers taken from the journal.
        self.replays = has_positions(labeller) and not isinstance(labeller.expert_adapter, RemoteAdapter)
        self._positions: list[Position] = [{} for _ in range(workers)]  # to go on from
        self._owed: list[int] = []  # steps whose late answers an earlier call did not get
        self._seed = 0  # of the last restart
        self._trail: list[Any] | None = None  # the actions since then, unless they are too many
        self._width = labeller.adapter.num_envs  # the sub-envs that take part

    def total(self) -> Counts:
        """What the round under way has collected."""
        return sum(self.counts, Counts())

    def restart(self, seed: int) -> None:
        """Begin new episodes."""
        self.labeller.restart(seed)
        self._seed, self._trail = seed, []

    def begin(self, plan: Plan) -> None:
        """Begin a round, or go on with the one that `load_state_dict` left under way."""
        labeller, self.plan = self.labeller, plan
        restore_hooks(plan.hooks, self._positions[0])
        self._positions = [{}]
        self._width = plan.width(labeller.adapter.num_envs)
        memory = memory_after(plan.policy, labeller.recorder, self._width)
        self._driver = PolicyDriver(plan.policy, labeller.adapter, memory, self._width)
        labeller.late_labels = late_labels_for(labeller, plan)
        if labeller.late_labels:
            labeller.late_labels.ask_again(self._owed)
        self._owed = []

    def advance(self) -> bool:
        """Collect for a short while. True if the plan is complete."""
        assert self.plan is not None
        late_labels = self.labeller.late_labels
        try:
            self._play(self.plan)
            complete = self.counts[0].completes(self.plan.quota)
            all_in = late_labels is None or late_labels.wait(PAUSE_SECONDS if complete else 0)
        finally:
            self.counts[0].clipped += self.labeller.expert_adapter.newly_clipped()
        return complete and all_in

    def stop(self) -> None:
        """An error has ended the round. Bring the labels that are on their way into the dataset."""
        if self.labeller.late_labels:
            self.labeller.late_labels.stop()
            self.counts[0].clipped += self.labeller.expert_adapter.newly_clipped()

    def _play(self, plan: Plan) -> None:
        counts, steps = self.counts[0], self.labeller.dataset.steps
        deadline = time.monotonic() + PAUSE_SECONDS
        most_steps = counts.steps + PAUSE_BYTES // steps.row_bytes
        action_bytes = self.labeller.adapter.num_envs * steps.layouts["executed_action"].row_bytes
        longest_trail = min(_LONGEST_REWIND, _REWIND_BYTES // action_bytes)
        self.settled, first_row = False, steps.size
        try:
            with collecting(self.labeller, plan, counts, self._driver) as played:
                for step in played:
                    if self._trail is not None:
                        self._trail.append(step.executed_action)
                        if len(self._trail) > longest_trail:
                            self._trail = None
                    if time.monotonic() > deadline or counts.steps > most_steps:
                        break
        except BaseException:
            counts.add_abandoned(self.labeller.recorder, first_row)
            raise
        self.settled = True

    def finish(self) -> Counts:
        """End the round, and say what was collected in it."""
        total = self.total()
        self.plan = self.labeller.late_labels = None
        self.counts = [Counts() for _ in self.counts]
        return total

    @property
    def can_rewind(self) -> bool:
        """Whether `episodes_kept` may be used."""
        return self._trail is not None or has_positions(self.labeller)

    @contextlib.contextmanager
    def episodes_kept(self) -> Iterator[None]:
        """Let the env be used for something else, and then bring it back to where its episodes stood.

        Most envs cannot be set to a state, so their actions are played again. One that does not repeat itself then
        stands about as far into other episodes.
        """
        adapter = self.labeller.adapter
        position, obs, rng = take_position(self.labeller, []), adapter.obs, copy.deepcopy(adapter.rng)
        yield
        if position:
            adapter.load_state_dict(position)
            return
        trail = self._trail or []
        adapter.reset(self._seed)
        with adapter.only_first(self._width):
            for _ in itertools.islice(play(adapter, iter(trail).__next__), len(trail)):
                pass
        adapter.reset_ended()
        adapter.rng = rng
        if not data_equivalence(adapter.obs, obs, exact=True):
            self.labeller.recorder.cut()

    @contextlib.contextmanager
    def all_stored(self) -> Iterator[bool]:
        """Have every label in the dataset meanwhile. It gives True if they will not stay as they are now."""
        labeller, step = self.labeller, self.labeller.step_under_way
        if step is None:
            yield self.replays and not self.settled
            return
        labeller.dataset.flush()
        sizes, counts, late = labeller.dataset.sizes(), self.counts, dict(labeller.recorder.late)
        try:
            labeller.abandon(step)
            self.counts = [copy.copy(counts[0])]
            self.counts[0].add_abandoned(labeller.recorder, sizes["steps"])
            yield True
        finally:
            labeller.dataset.truncate(sizes)
            self.counts, labeller.recorder.late = counts, late

    def state_dict(self) -> dict[str, Any]:
        """How far the round has got, and where its episodes stand."""
        late_labels = self.labeller.late_labels
        return {
            "counts": [dataclasses.asdict(counts) for counts in self.counts],
            "first_env_indices": [int(recorder.env_indices[0]) for recorder in self.recorders],
            "positions": self._current_positions(),
            "owed": late_labels.owed if late_labels else self._owed,
        }

    def _current_positions(self) -> list[Position]:
        if self._positions[0] or not self.settled:
            return self._positions
        return [take_position(self.labeller, self.plan.hooks if self.plan else [])]

    def load_state_dict(self, state: dict[str, Any], open_ends: Columns | None) -> bool:
        """Undo `state_dict`, and say whether the episodes go on. Without their `open_ends`, they do not."""
        self.counts = [Counts(**counts) for counts in state["counts"]]
        self._owed = list(state["owed"])
        if open_ends is None:
            return False
        for recorder, first_index in zip(self.recorders, state["first_env_indices"]):
            recorder.resume(first_index, open_ends)
        return self._go_back(state["positions"])

    def _go_back(self, positions: list[Position]) -> bool:
        if not (positions[0] and has_positions(self.labeller)):
            self.labeller.recorder.cut()
            return False
        self.labeller.adapter.load_state_dict(positions[0])
        self._positions = positions
        return True

    def close(self) -> None:
        """The run is over."""
        self.labeller.late_labels = None
        self.labeller.recorder.late.clear()
