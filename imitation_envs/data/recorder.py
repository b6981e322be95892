"""Writing one wrapper's steps into a dataset. They wait in a list and move in bulk, which keeps a step cheap."""

from concurrent.futures import Future
from operator import attrgetter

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


class Recorder:
    """Stores the steps of one batch of sub-envs, and knows which of their episodes are still going."""

    def __init__(self, dataset: Tables, num_envs: int) -> None:
        self.dataset = dataset
        self.env_indices = dataset.env_count + np.arange(num_envs)
        self.last_rows = np.full(num_envs, -1)  # of each sub-env's open episode
        self.latest: Batch = np.empty(0)  # the observations after those rows
        self.late: dict[int, Future] = {}  # by row of `steps`, the answers that are on their way
        self._waiting: list[Step] = []
        seen = [*leaves(dataset.observation_space), *(leaves(dataset.expert_space) if dataset.expert_codec else [])]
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
        rows = take(self._rows([step]), kept) | {"env_index": NO_ENV, "reward": 0}
        self._expect_late([step], np.flatnonzero(kept))
        self.dataset.append_joined(rows, int(np.count_nonzero(kept)))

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
        live = _gather(steps, "live")
        played = np.flatnonzero(live)
        rows = self._rows(steps)
        rows["env_index"] = np.tile(self.env_indices, len(steps))
        rows["reward"] = _gather_numbers(steps, "reward")
        if len(played) < len(live):
            rows = take(rows, played)

        terminated = _gather_numbers(steps, "terminated").astype(bool)
        truncated = _gather_numbers(steps, "truncated").astype(bool)
        ended = live & (terminated | truncated)
        ends = {"terminated": terminated[ended], "truncated": truncated[ended]}
        ends["row"] = dataset.steps.size + played.searchsorted(np.flatnonzero(ended))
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
        """Note the row that each late answer will belong to, given which entries of the steps are about to be stored."""
        if not any(map(attrgetter("late"), steps)):
            return
        for number, step in enumerate(steps):
            for env_index, answer in (step.late or {}).items():
                entry = number * len(self.env_indices) + env_index
                self.late[self.dataset.steps.size + int(stored.searchsorted(entry))] = answer

    def _rows(self, steps: list[Step]) -> Columns:
        dataset, num_envs = self.dataset, len(self.env_indices)
        rows = dataset.codec.pack(_concatenate(dataset.observation_space, [step.obs for step in steps]))
        for name in ("expert_action", "executed_action"):
            rows[name] = _gather(steps, name).reshape(-1, *dataset.actions.shape)
        for name in ("labelled", "expert_queried", "expert_acted"):
            rows[name] = _gather(steps, name)
        rows["round"] = np.repeat(_gather_numbers(steps, "round"), num_envs)
        optional = dataset.labels.layouts | dataset.steps.layouts
        for name in ("action_mask", "weight", "probabilities"):
            values = list(map(attrgetter(name), steps))
            if any(value is not None for value in values):
                shape, dtype, default = optional[name]
                absent = np.full((num_envs, *shape), default, dtype)
                rows[name] = np.concatenate([absent if value is None else value for value in values])
        if dataset.expert_codec and steps[0].expert_obs is not None:
            views = list(map(attrgetter("expert_obs"), steps))
            rows |= dataset.expert_codec.pack(_concatenate(dataset.expert_codec.space, views))
            rows["has_expert_view"] = np.ones(len(steps) * num_envs, bool)
        return rows


def _next_obs(step: Step) -> Batch:
    assert step.next_obs is not None
    return step.next_obs


def _concatenate(space: Space, batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    if space.shape is not None:
        return np.concatenate(batches)
    return join(space, map(np.concatenate, zip(*(split(space, batch) for batch in batches))))


def _gather(steps: list[Step], field: str) -> np.ndarray:
    """An array field of every step as one flat array. Bytes join many times faster than small arrays do."""
    values = list(map(attrgetter(field), steps))
    return np.frombuffer(b"".join(map(np.ndarray.tobytes, values)), values[0].dtype)


def _gather_numbers(steps: list[Step], field: str) -> np.ndarray:
    """The same for a field that a single env gives as a plain number."""
    return np.array(list(map(attrgetter(field), steps))).ravel()
