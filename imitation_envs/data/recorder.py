"""Writing one wrapper's steps into a dataset. They wait in a list and move in bulk, which keeps a step cheap."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.data.dataset import NO_LANE, Dataset
from imitation_envs.spaces.nested import join, leaves, split, take

_MOST_STEPS, _MOST_BYTES = 1024, 1 << 20  # that wait


@dataclass(slots=True)
class Step:
    """One step of a batch of slots, filled in as it happens."""

    obs: Any
    live: np.ndarray  # the slots whose action is played
    learner_action: np.ndarray
    expert_action: np.ndarray
    executed_action: np.ndarray
    ask: np.ndarray  # where the expert is to be asked
    expert_queried: np.ndarray  # where it answered
    labelled: np.ndarray  # where `expert_action` is stored as a label
    expert_acted: np.ndarray
    weight: np.ndarray
    round: int
    rollout_queries: int = 0  # expert calls that a rule made for this step
    # Once the env has stepped:
    next_obs: Any = None
    reward: Any = None
    terminated: Any = None
    truncated: Any = None


class Recorder:
    def __init__(self, dataset: Dataset, num_envs: int) -> None:
        self.dataset = dataset
        self.lanes = dataset.lanes + np.arange(num_envs)
        self.last_rows = np.full(num_envs, -1)  # of each slot's open episode
        self.latest: Any = None  # the observations after those rows
        self.waiting: list[Step] = []
        row_bytes = sum(np.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves(dataset.observation_space))
        self._patience = min(_MOST_STEPS, _MOST_BYTES // ((row_bytes + 64) * num_envs))
        dataset.lanes += num_envs
        dataset.recorders.append(self)

    def finish(self, step: Step, next_obs: Any) -> None:
        """Store a step that has been played, and led to these observations."""
        self.waiting.append(step)
        step.next_obs = next_obs
        if len(self.waiting) > self._patience:
            self.flush()

    def abandon(self, step: Step) -> None:
        """Keep the labels of a step that an error has stopped. They belong to no episode."""
        if step.next_obs is None:
            self.waiting = [other for other in self.waiting if other is not step]
            self.flush()
            rows = take(self._rows([step]), step.labelled) | {"lane": NO_LANE, "reward": 0}
            self.dataset.steps.append(rows, int(np.count_nonzero(step.labelled)))

    def cut(self, where: np.ndarray) -> None:
        """End the open episodes of these slots where they stand."""
        self.flush()
        if ends := self.open_ends(where):
            self.dataset.ends.append(ends, len(ends["row"]))
            self.last_rows = np.where(where, -1, self.last_rows)

    def open_ends(self, where: Any = True) -> dict[str, Any]:
        slots = np.flatnonzero((self.last_rows >= 0) & where)
        if not len(slots):
            return {}
        ends = {"row": self.last_rows[slots], "terminated": False, "truncated": False}
        return self.dataset.codec.pack(take(self.latest, slots)) | ends

    def resume(self, first_lane: int, open_ends: dict[str, np.ndarray]) -> None:
        """Take over a stored run's lanes from this one on, and the episodes that were open in them."""
        self.lanes = first_lane + np.arange(len(self.lanes))
        matches = self.lanes[:, None] == self.dataset.steps["lane"][open_ends["row"]]
        self.last_rows = np.full(len(self.lanes), -1)
        if matches.any():
            self.last_rows = np.where(matches.any(1), open_ends["row"][matches.argmax(1)], -1)
            self.latest = self.dataset.codec.unpack(open_ends, matches.argmax(1))

    def flush(self) -> None:
        if not (steps := self.waiting):
            return
        dataset, slots = self.dataset, len(self.lanes)
        live = _gather(steps, "live")
        keep = np.flatnonzero(live)
        rows = self._rows(steps) | {"lane": np.tile(self.lanes, len(steps)), "reward": _gather(steps, "reward")}
        if len(keep) < len(live):
            rows = {name: column.take(keep, 0) for name, column in rows.items()}
        terminated, truncated = (_gather(steps, name).astype(bool) for name in ("terminated", "truncated"))
        ended = live & (terminated | truncated)
        at = np.flatnonzero(ended)
        ending = np.flatnonzero(ended.reshape(-1, slots).any(1))
        ends = {
            "row": dataset.steps.size + keep.searchsorted(at),
            "terminated": terminated[at],
            "truncated": truncated[at],
        }
        if len(at):
            outcomes = self._observations([steps[index].next_obs for index in ending])
            ends |= dataset.codec.pack(take(outcomes, np.flatnonzero(ended.reshape(-1, slots)[ending])))
        newest = dataset.steps.size + keep.searchsorted(np.arange(len(live) - slots, len(live)))
        last_rows = np.where(live[-slots:] & ~ended[-slots:], newest, -1)
        sizes = dataset.steps.size, dataset.ends.size
        try:
            dataset.steps.append(rows, len(keep))
            if len(at):
                dataset.ends.append(ends, len(at))
            self.waiting, self.last_rows, self.latest = [], last_rows, steps[-1].next_obs
        finally:
            if self.waiting:  # interrupted: the steps still wait, and must not be stored twice
                dataset.steps.size, dataset.ends.size = sizes

    def _rows(self, steps: list[Step]) -> dict[str, Any]:
        rows = self.dataset.codec.pack(self._observations([step.obs for step in steps]))
        for name in ("expert_action", "executed_action"):
            rows[name] = _gather(steps, name).reshape(-1, *self.dataset.action_space.shape)
        for name in ("labelled", "expert_queried", "expert_acted", "weight"):
            rows[name] = _gather(steps, name)
        rows["round"] = np.repeat(_gather(steps, "round"), len(self.lanes))
        return rows

    def _observations(self, batches: list[Any]) -> Any:
        space = self.dataset.observation_space
        if len(batches) == 1:
            return batches[0]
        if not isinstance(space, spaces.Dict | spaces.Tuple):
            return np.concatenate(batches)
        return join(space, map(np.concatenate, zip(*(split(space, batch) for batch in batches))))


def _gather(steps: list[Step], field: str) -> np.ndarray:
    """A field of every step as one flat array. Bytes join many times faster than small arrays do."""
    values = list(map(attrgetter(field), steps))
    if field in ("reward", "terminated", "truncated", "round"):  # a single env gives these as plain numbers
        return np.array(values).ravel()
    return np.frombuffer(b"".join(map(np.ndarray.tobytes, values)), values[0].dtype)
