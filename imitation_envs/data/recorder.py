"""Writing one wrapper's steps into a dataset. They wait in a list and move in bulk, which keeps a step cheap."""

from collections.abc import Sequence
from concurrent.futures import Future
from itertools import repeat
from operator import is_
from typing import Any

import numpy as np
from gymnasium import Space

from imitation_envs.data.step import Step
from imitation_envs.data.tables import NO_ENV, Tables
from imitation_envs.spaces.nested import join, leaves, split, take
from imitation_envs.spaces.types import Batch, Flags
from imitation_envs.storage.table import Columns

_MOST_STEPS = 1024  # that wait
_MOST_BYTES = 1 << 20
_BOOKKEEPING_BYTES = 64  # of a step, beside its observation
_FEW_BYTES = 512  # up to which arrays are joined many times faster as bytes


class Recorder:
    """Stores the steps of one batch of sub-envs, and knows which of their episodes are still going."""

    def __init__(self, dataset: Tables, num_envs: int) -> None:
        self.dataset = dataset
        self.env_indices = dataset.env_count + np.arange(num_envs)
        self.last_rows = np.full(num_envs, -1)  # of each sub-env's open episode
        self.latest: Batch = np.empty(0)  # the observations after those rows
        self.late: dict[int, Future] = {}  # by row of `steps`, the answers that are on their way
        self._waiting: list[Step] = []
        seen = leaves(dataset.observation_space)
        if dataset.expert_codec:
            seen += leaves(dataset.expert_codec.space)
        row_bytes = sum(np.prod(leaf.shape) * leaf.dtype.itemsize for leaf in seen) + _BOOKKEEPING_BYTES
        self._most_waiting = min(_MOST_STEPS, int(_MOST_BYTES // (row_bytes * num_envs)))
        dataset.env_count += num_envs
        dataset.recorders.append(self)

    def finish(self, step: Step, next_obs: Batch) -> None:
        """Store a step that has been played, and led to these observations."""
        self._waiting.append(step)
        step.next_obs = next_obs
        if len(self._waiting) > self._most_waiting:
            self.flush()

    def abandon(self, step: Step) -> None:
        """Keep the labels of a step that an error has stopped. They belong to no episode."""
        if step.next_obs is not None:
            return
        self._waiting = [other for other in self._waiting if other is not step]
        self.flush()
        kept = step.labelled.copy()
        kept[list(step.late or ())] = True
        count = int(np.count_nonzero(kept))
        rows = _take_rows(self._rows([step]), np.flatnonzero(kept))
        rows |= {"env_index": np.full(count, NO_ENV), "reward": np.zeros(count)}
        self._expect_late([step], np.flatnonzero(kept))
        self.dataset.append_joined(rows, count)

    def cut(self, where: Flags | bool = True) -> None:
        """End the open episodes of these sub-envs where they stand."""
        self.flush()
        if ends := self.open_ends(where):
            self.dataset.ends.append(ends, len(ends["row"]))
            self.last_rows = np.where(where, -1, self.last_rows)

    def open_ends(self, where: Flags | bool = True) -> Columns:
        """The unfinished episodes of these sub-envs as rows of `ends`; empty if there are none."""
        going = np.flatnonzero((self.last_rows >= 0) & where)
        if not len(going):
            return {}
        unfinished = np.zeros(len(going), bool)
        ends = {"row": self.last_rows[going], "terminated": unfinished, "truncated": unfinished}
        return self.dataset.codec.pack(take(self.latest, going)) | ends

    def resume(self, first_index: int, open_ends: Columns) -> None:
        """Take over a stored run's sub-envs from this `env_index` on, and the episodes that were open in them."""
        self.env_indices = first_index + np.arange(len(self.env_indices))
        matches = self.env_indices[:, None] == self.dataset.steps.read("env_index", open_ends["row"])
        self.last_rows = np.full(len(self.env_indices), -1)
        if matches.any():
            self.last_rows = np.where(matches.any(1), open_ends["row"][matches.argmax(1)], -1)
            self.latest = self.dataset.codec.unpack(open_ends, matches.argmax(1))

    def flush(self) -> None:
        """Move the steps that wait into the tables, all or none."""
        steps, dataset, num_envs = self._waiting, self.dataset, len(self.env_indices)
        if not steps:
            return
        live = _stack([step.live for step in steps])
        played = np.flatnonzero(live)
        rows = self._rows(steps)
        rows["env_index"] = np.tile(self.env_indices, len(steps))
        rows["reward"] = np.ravel([step.reward for step in steps])
        if len(played) < len(live):
            rows = _take_rows(rows, played)

        terminated = np.array([step.terminated for step in steps], bool).ravel()
        truncated = np.array([step.truncated for step in steps], bool).ravel()
        ended = live & (terminated | truncated)
        lasts = np.flatnonzero(ended)
        ends = {"terminated": terminated[lasts], "truncated": truncated[lasts]}
        ends["row"] = dataset.steps.size + played.searchsorted(lasts)
        newest_rows = dataset.steps.size + played.searchsorted(np.arange(len(live) - num_envs, len(live)))
        last_rows = np.where(live[-num_envs:] & ~ended[-num_envs:], newest_rows, -1)

        sizes = dataset.sizes()
        try:
            self._expect_late(steps, played)
            dataset.append_joined(rows, len(played))
            if len(ends["row"]):
                dataset.ends.append(ends | self._last_observations(steps, ended), len(ends["row"]))
            self._waiting, self.last_rows, self.latest = [], last_rows, _next_obs(steps[-1])
        finally:
            if self._waiting:  # interrupted: the steps still wait, and must not be stored twice
                dataset.truncate(sizes)

    def _last_observations(self, steps: list[Step], ended: Flags) -> Columns:
        ended = ended.reshape(len(steps), -1)
        ending = np.flatnonzero(ended.any(1))
        batch = _concatenate(self.dataset.observation_space, [_next_obs(steps[index]) for index in ending])
        return self.dataset.codec.pack(take(batch, np.flatnonzero(ended[ending])))

    def _expect_late(self, steps: list[Step], stored: np.ndarray) -> None:
        """Note the row that each late answer will belong to, given which entries of the steps are to be stored."""
        for number, step in enumerate(steps):
            if not step.late:
                continue
            for env_index, answer in step.late.items():
                entry = number * len(self.env_indices) + env_index
                self.late[self.dataset.steps.size + int(stored.searchsorted(entry))] = answer

    def _rows(self, steps: list[Step]) -> Columns:
        dataset, num_envs = self.dataset, len(self.env_indices)
        rows = dataset.codec.pack(_concatenate(dataset.observation_space, [step.obs for step in steps]))
        rows["expert_action"] = _stack([step.expert_action for step in steps])
        rows["executed_action"] = _stack([step.executed_action for step in steps])
        rows["labelled"] = _stack([step.labelled for step in steps])
        rows["expert_queried"] = _stack([step.expert_queried for step in steps])
        rows["expert_acted"] = _stack([step.expert_acted for step in steps])
        rows["round"] = np.array([step.round for step in steps], np.int32).repeat(num_envs)
        optional = {
            "action_mask": [step.action_mask for step in steps],
            "weight": [step.weight for step in steps],
            "probabilities": [step.probabilities for step in steps],
        }
        layouts = dataset.labels.layouts | dataset.steps.layouts
        for name, values in optional.items():
            if not _are_all(None, values):
                shape, dtype, default = layouts[name]
                absent = np.full((num_envs, *shape), default, dtype)
                rows[name] = np.concatenate([absent if value is None else value for value in values])
        if dataset.expert_codec and steps[0].expert_obs is not None:
            views = _concatenate(dataset.expert_codec.space, [step.expert_obs for step in steps])
            rows |= dataset.expert_codec.pack(views)
            rows["has_expert_view"] = np.ones(len(steps) * num_envs, bool)
        return rows


def _next_obs(step: Step) -> Batch:
    assert step.next_obs is not None
    return step.next_obs


def _take_rows(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: column.take(rows, 0) for name, column in columns.items()}


def _concatenate(space: Space, batches: list[Any]) -> Batch:
    if space.shape is not None:
        return _stack(batches)
    parts = zip(*(split(space, batch) for batch in batches))
    return join(space, map(_stack, parts))


def _stack(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays of one shape and dtype, end to end. The result is only to be read."""
    first = arrays[0]
    if len(arrays) == 1:
        return first
    if first.nbytes > _FEW_BYTES:
        return np.concatenate(arrays)
    if _are_all(first, arrays):
        joined = first.tobytes() * len(arrays)
    else:
        joined = b"".join([array.tobytes() for array in arrays])
    return np.frombuffer(joined, first.dtype).reshape(len(arrays) * len(first), *first.shape[1:])


def _are_all(one: object, values: Sequence[object]) -> bool:
    """Whether every value is this very object."""
    return all(map(is_, values, repeat(one)))
