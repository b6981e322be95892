"""The three tables inside a dataset, and how their rows belong together."""

import copy
from collections.abc import Iterator
from typing import Protocol

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike

from imitation_envs.adapters.views import ViewNames
from imitation_envs.data.columns import ObservationColumns
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.compatibility import layout
from imitation_envs.spaces.types import Batch, Index
from imitation_envs.storage.table import Columns, Layout, Table

NO_ENV = -1  # the `env_index` of a step that belongs to no episode

# What a label's columns are called beside those of its step.
_JOINED_NAMES = {
    "action": "expert_action",
    "queried": "expert_queried",
    "weight": "weight",
    "probabilities": "probabilities",
}


class OpenEpisodes(Protocol):
    """Whoever is still writing episodes into the tables."""

    def flush(self) -> None:
        """Move the steps that wait into the tables."""

    def cut(self) -> None:
        """End the unfinished episodes where they stand."""

    def open_ends(self) -> Columns:
        """The unfinished episodes as rows of `ends`; empty if there are none."""


class Tables:
    """Three tables that only grow.

    - `steps` has a row for each step, in the order played. A sub-env's rows share an `env_index`.
    - `labels` has a row for each label, which names its `step`. So a label can arrive long after its step.
    - `ends` has the last `row` of each episode that is over, and the observation after it.
    """

    def __init__(self, observation_space: Space, action_space: Space, guessed: bool = False) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.guessed = guessed  # the spaces are of recordings that have not met an env
        self.actions = Actions(action_space)
        self.codec = ObservationColumns(observation_space)
        self.expert_codec: ObservationColumns | None = None  # where the expert sees something else
        self.views: ViewNames | None = None  # that the steps were stored through, if there were any
        self.clipped = 0  # recorded labels that lay beyond the bounds of the action space
        self.env_count = 0  # the next unused `env_index`
        self.recorders: list[OpenEpisodes] = []
        action, flag = Layout(self.actions.shape, self.actions.dtype), Layout((), bool)
        self.steps = Table(
            {
                **self.codec.layouts,
                "executed_action": action,
                "expert_acted": flag,
                "reward": Layout((), np.float64),
                "env_index": Layout((), np.int32),
                "round": Layout((), np.int32),
                "action_mask": Layout((self.actions.mask_width,), bool, default=True),
            }
        )
        self.labels = Table(
            {
                "step": Layout((), np.int64),
                "action": action,
                "queried": flag,
                "weight": Layout((), np.float32, default=1),
                "probabilities": Layout((self.actions.score_width,), np.float32, default=np.nan),
            }
        )
        self.ends = Table({**self.codec.layouts, "row": Layout((), np.int64), "terminated": flag, "truncated": flag})
        self._sorted_labels = 0  # so many labels, from the first on, are known to be in the order of their steps

    @property
    def tables(self) -> dict[str, Table]:
        """The three tables by name."""
        return {"steps": self.steps, "labels": self.labels, "ends": self.ends}

    @property
    def expert_space(self) -> Space | None:
        """The space of the expert's view, if that is stored beside the learner's."""
        return self.expert_codec.space if self.expert_codec else None

    def keep_expert_view(self, space: Space, views: ViewNames | None) -> None:
        """Make room in `steps` for the expert's view. `has_expert_view` marks the rows that come with one."""
        if self.expert_space is not None and layout(self.expert_space) != layout(space):
            raise ValueError(f"the dataset's expert saw observations in {self.expert_space}, but this one sees {space}")
        if self.views and views and self.views != views:
            raise ValueError(
                f"steps that were stored through other views cannot be joined: {self.views}, and {views}. Convert one "
                "first, by giving it as dataset= to a wrapper with the other's views"
            )
        self.views = self.views or views
        self.expert_codec = self.expert_codec or ObservationColumns(space, "expert_observation", default=0)
        self.steps.layouts |= {**self.expert_codec.layouts, "has_expert_view": Layout((), bool, default=False)}

    def flush(self) -> None:
        """Bring the tables up to date with the steps that have been played."""
        for recorder in self.recorders:
            recorder.flush()

    def cut_episodes(self) -> None:
        """End every unfinished episode where it stands."""
        for recorder in self.recorders:
            recorder.cut()

    def __len__(self) -> int:
        self.flush()
        return self.labels.size

    def add_labels(self, rows: ArrayLike, actions: np.ndarray, **extra: ArrayLike) -> None:
        """Label these rows of `steps` with packed actions. `extra` may hold `weight` and `probabilities`."""
        self.labels.append({"step": rows, "action": actions, "queried": True} | extra, len(actions))

    def append_joined(self, rows: Columns | dict[str, ArrayLike], count: int) -> None:
        """Add steps with their labels, all or none, in the form that `joined` gives. A value may stand for all rows."""
        is_labelled = np.asarray(rows["labelled"])
        labelled = np.arange(count) if is_labelled.all() else np.flatnonzero(is_labelled)
        labels: dict[str, ArrayLike] = {"step": self.steps.size + labelled}
        for name, joined_name in _JOINED_NAMES.items():
            if joined_name in rows:
                column = np.asarray(rows[joined_name])
                labels[name] = column.take(labelled, 0) if column.ndim and len(labelled) < count else column
        if "weight" in labels and "weight" not in self.labels and np.all(labels["weight"] == 1):
            del labels["weight"]
        sizes = self.sizes()
        try:
            self.steps.append(rows, count)
            self.labels.append(labels, len(labelled))
        except BaseException:
            self.truncate(sizes)
            raise

    def joined(self, rows: Index = slice(None), *, with_steps: bool = True) -> Columns:
        """Some steps' columns, with `labelled`, `expert_action`, `expert_queried` and the labels' other columns."""
        positions = self.labels_of(np.arange(*rows.indices(self.steps.size)) if isinstance(rows, slice) else rows)
        labelled = positions >= 0
        columns = self.steps.rows(rows) if with_steps else {}
        for name, values in self.labels.rows(positions[labelled]).items():
            if name != "step":
                default = self.labels.layouts[name].default or 0
                column = np.full((len(positions), *values.shape[1:]), default, values.dtype)
                column = self.actions.blank(len(positions)) if name == "action" else column
                column[labelled] = values
                columns[_JOINED_NAMES[name]] = column
        return columns | {"labelled": labelled}

    def sizes(self) -> dict[str, int]:
        """The number of rows in each table, for `truncate`."""
        return {name: table.size for name, table in self.tables.items()}

    def truncate(self, sizes: dict[str, int]) -> None:
        """Take back the rows that were added since `sizes`, and that nobody has read."""
        for name, table in self.tables.items():
            table.size = sizes[name]
        self._sorted_labels = min(self._sorted_labels, self.labels.size)

    def replace_tables(self, stored: Tables) -> None:
        """Hold the rows of a dataset with the same spaces in place of our own."""
        own_view = self.expert_space
        self.steps, self.labels, self.ends = stored.steps, stored.labels, stored.ends
        self.env_count = max(self.env_count, stored.env_count)
        self.expert_codec, self._sorted_labels = stored.expert_codec, 0
        if own_view is not None:
            self.keep_expert_view(own_view, self.views)

    def label_order(self) -> slice | np.ndarray:
        """The rows of `labels` in the order of their steps, so that nothing depends on when a label arrived."""
        size = len(self)
        unchecked = self.labels.read("step", slice(max(0, self._sorted_labels - 1), size))
        if (unchecked[1:] < unchecked[:-1]).any():
            return np.argsort(self.labels["step"], kind="stable")
        self._sorted_labels = size
        return slice(0, size)

    def label_rows(self) -> slice | np.ndarray:
        """The rows of `steps` that have a label, in order."""
        if len(self) == self.steps.size:
            return slice(0, self.steps.size)
        return self.labels.read("step", self.label_order())

    def labels_of(self, rows: ArrayLike) -> np.ndarray:
        """The row in `labels` of each of these rows of `steps`; -1 for one that has no label."""
        order, rows = self.label_order(), np.asarray(rows)
        steps = self.labels.read("step", order)
        if not len(steps):
            return np.full(rows.shape, -1)
        nearest = np.minimum(steps.searchsorted(rows), len(steps) - 1)
        return np.where(steps[nearest] == rows, nearest if isinstance(order, slice) else order[nearest], -1)

    def expert_view(self, rows: Index) -> Batch:
        """What the expert saw at these steps."""
        if self.expert_codec is None:
            return self.codec.unpack(self.steps, rows)
        if not self.steps.read("has_expert_view", rows).all():
            raise ValueError("some of the dataset's steps were stored without the expert's view")
        return self.expert_codec.unpack(self.steps, rows)

    def open_ends(self) -> Table:
        """The episodes that are still going, as rows of `ends` as they stand."""
        self.flush()
        ends = Table(self.ends.layouts)
        for recorder in self.recorders:
            if rows := recorder.open_ends():
                ends.append(rows, len(rows["row"]))
        return ends

    def all_ends(self) -> Table:
        """`ends`, or if some episodes are still going, a copy with `open_ends` added."""
        still_open = self.open_ends()
        if not still_open.size:
            return self.ends
        ends = copy.deepcopy(self.ends)
        ends.append(still_open.rows(), still_open.size)
        return ends

    def previous_steps(self) -> np.ndarray:
        """For each row of `steps`, the row before it in its episode; -1 where there is none."""
        self.flush()
        env_index = self.steps["env_index"]
        order = np.argsort(env_index, kind="stable")
        earlier, later = order[:-1], order[1:]
        follows = (env_index[earlier] == env_index[later]) & (env_index[later] != NO_ENV)
        follows &= ~np.isin(earlier, self.ends["row"])
        previous = np.full(self.steps.size, -1)
        previous[later[follows]] = earlier[follows]
        return previous

    def episode_steps(self) -> list[np.ndarray]:
        """Each episode's rows in `steps`, in the order that they began. Unfinished episodes are among them."""
        previous, env_index = self.previous_steps(), self.steps["env_index"]
        order = np.argsort(env_index, kind="stable")
        order = order[env_index[order] != NO_ENV]
        episodes = np.split(order, np.flatnonzero(previous[order] < 0))[1:]
        return sorted(episodes, key=lambda rows: rows[0])

    def episode_rows(self, ends: Table) -> Iterator[tuple[np.ndarray, int]]:
        """Each episode's rows in `steps`, with its row in these ends."""
        end_of = {row: end for end, row in enumerate(ends["row"].tolist())}
        return ((rows, end_of[rows[-1]]) for rows in self.episode_steps() if rows[-1] in end_of)
