"""The aggregated data: every step that was played, and the labels on them."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.data.recordings import as_batch, as_numbers, fit_to, space_of
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.compatibility import check_spaces
from imitation_envs.spaces.nested import Batcher, join, split
from imitation_envs.storage.table import ObservationColumns, Table

NO_LANE = -1  # the lane of a label that belongs to no episode


@dataclass
class Episode:
    """One episode, whole: T + 1 observations and T of everything else."""

    observations: Any
    executed_actions: np.ndarray
    expert_actions: np.ndarray  # meaningful where `labelled`
    labelled: np.ndarray
    expert_acted: np.ndarray
    rewards: np.ndarray
    terminated: bool
    truncated: bool  # both are False if it was cut short, or is still going

    def __len__(self) -> int:
        return len(self.rewards)


class Dataset:
    """Labels with their observations, in the env's own dtypes. `len()` counts the labels.

    Inside are two tables that only grow. `steps` has a row for each step, in the order played; a sub-env's
    rows share a `lane`. `ends` has the last row of each episode that is over, and the observation after it.
    """

    observation_space: Any = None
    action_space: Any = None

    def __init__(self, observation_space: Any = None, action_space: Any = None) -> None:
        self.recorders: list[Any] = []  # they hold recent steps, which `flush` moves into the tables
        self.lanes = 0
        self._shape(*(spaces.Discrete(1) if space is None else space for space in (observation_space, action_space)))
        self._guessed = observation_space is None or action_space is None

    def _shape(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.codec = ObservationColumns(observation_space)
        action = (action_space.shape, action_space.dtype)
        scalars = {"reward": "f8", "weight": "f4", "lane": "i4", "round": "i4"}
        scalars |= {"labelled": "?", "expert_queried": "?", "expert_acted": "?"}
        self.steps = Table(
            self.codec.columns
            | {"expert_action": action, "executed_action": action}
            | {name: ((), dtype) for name, dtype in scalars.items()}
        )
        self.ends = Table(self.codec.columns | {"row": ((), "i8"), "terminated": ((), "?"), "truncated": ((), "?")})
        self._counted = self._labels = 0

    @classmethod
    def from_arrays(cls, observations: Any, actions: Any) -> Dataset:
        """Your own recordings, as arrays, lists or pandas objects: observations, and an action for each."""
        actions = as_numbers(actions, "actions")
        observations = as_batch(observations, len(actions))
        dataset = cls(space_of(observations), space_of(actions))
        dataset._add_labels(observations, actions)
        dataset._guessed = True
        return dataset

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, at exactly this path. Episodes that are still going are saved as they stand."""
        from imitation_envs.data.files import save_dataset

        save_dataset(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Dataset:
        """A dataset that `save` wrote, or all the labels in a checkpoint folder."""
        from imitation_envs.data.files import load_dataset
        from imitation_envs.data.parts import load_folder

        return load_folder(Path(path)) if os.path.isdir(path) else load_dataset(path)

    def to_minari(self, dataset_id: str, **metadata: Any) -> Any:
        """Export without loss. `metadata` is Minari's own: `env`, `author`, `description` and the like."""
        from imitation_envs.data.formats.minari import to_minari

        return to_minari(self, dataset_id, **metadata)

    @classmethod
    def from_minari(cls, source: Any) -> Dataset:
        """Import a `MinariDataset`, or a local one by its id. Unless `to_minari` made it, its actions are labels."""
        from imitation_envs.data.formats.minari import from_minari

        return from_minari(source)

    def _add_labels(self, observations: Any, actions: np.ndarray) -> None:
        """Check and add labels that belong to no episode."""
        observations = Batcher(self.observation_space).many(observations)
        for part in split(self.observation_space, observations):
            if len(part) != len(actions):
                raise ValueError(f"there are {len(part)} observations but {len(actions)} actions")
        actions = Actions(self.action_space).check_many(actions, len(actions), "the actions include")
        rows: dict[str, Any] = {
            "expert_action": actions,
            "executed_action": actions,
            "reward": 0,
            "weight": 1,
        }
        rows |= {"lane": NO_LANE, "round": 0, "labelled": True, "expert_queried": True, "expert_acted": True}
        self.steps.append(self.codec.pack(observations) | rows, len(actions))

    def adopt_spaces(self, env: Any) -> None:
        """Take on the env's spaces if ours were only guessed; otherwise insist that they match."""
        if not self._guessed:
            return check_spaces("dataset", self, env)
        fitted = Dataset(env.observation_space, env.action_space)
        if len(self):
            fitted._add_labels(fit_to(env.observation_space, self.observations), self.expert_actions)
        vars(self).update(vars(fitted))

    def flush(self) -> None:
        for recorder in self.recorders:
            recorder.flush()

    def __len__(self) -> int:
        self.flush()
        self._labels += int(np.count_nonzero(self.steps["labelled"][self._counted :]))
        self._counted = self.steps.size
        return self._labels

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} labels on {self.steps.size} steps>"

    def label_rows(self) -> Any:
        """An index of the rows of `steps` that have a label."""
        return slice(0, self.steps.size) if len(self) == self.steps.size else np.flatnonzero(self.steps["labelled"])

    def _column(self, name: str) -> np.ndarray:
        rows = self.label_rows()
        return self.steps[name][rows]

    @property
    def observations(self) -> Any:
        return self.codec.unpack(self.steps, self.label_rows())

    @property
    def expert_actions(self) -> np.ndarray:
        return self._column("expert_action")

    @property
    def executed_actions(self) -> np.ndarray:
        return self._column("executed_action")

    @property
    def expert_acted(self) -> np.ndarray:
        return self._column("expert_acted")

    @property
    def expert_queried(self) -> np.ndarray:
        """False for a label that stands in for the expert's answer."""
        return self._column("expert_queried")

    @property
    def rounds(self) -> np.ndarray:
        return self._column("round")

    @property
    def nbytes(self) -> int:
        self.flush()
        return sum(column.nbytes for table in (self.steps, self.ends) for column in table.rows().values())

    def open_ends(self) -> Table:
        """The episodes that are still going, as rows of `ends` as they stand."""
        self.flush()
        ends = Table({name: (column.shape[1:], column.dtype) for name, column in self.ends.rows().items()})
        for rows in filter(None, (recorder.open_ends() for recorder in self.recorders)):
            ends.append(rows, len(rows["row"]))
        return ends

    def all_ends(self) -> Table:
        """A copy of `ends`, with `open_ends` added."""
        still_open = self.open_ends()
        ends = copy.deepcopy(self.ends)
        ends.append(still_open.rows(), still_open.size)
        return ends

    def replace_tables(self, stored: Dataset) -> None:
        """Hold the rows of a dataset with the same spaces in place of our own."""
        self.steps, self.ends, self.lanes = stored.steps, stored.ends, max(self.lanes, stored.lanes)
        self._counted = self._labels = 0

    def episode_rows(self, ends: Table) -> Iterator[tuple[np.ndarray, int]]:
        """Each episode's rows in `steps` and its row in `ends`, in the order that they began."""
        by_lane = np.argsort(self.steps["lane"], kind="stable")
        by_lane = by_lane[self.steps["lane"][by_lane] != NO_LANE]
        end_of = dict(zip(ends["row"].tolist(), range(ends.size)))
        episodes = np.split(by_lane, np.flatnonzero(np.isin(by_lane, ends["row"])) + 1)[:-1]
        return ((rows, end_of[rows[-1]]) for rows in sorted(episodes, key=lambda rows: rows[0]))

    @property
    def episodes(self) -> list[Episode]:
        """Every episode, with its unlabelled steps and its last observation."""
        ends, space, episodes = self.all_ends(), self.observation_space, []
        columns = ("executed_action", "expert_action", "labelled", "expert_acted", "reward")
        for rows, end in self.episode_rows(ends):
            both = zip(*(split(space, self.codec.unpack(*at)) for at in [(self.steps, rows), (ends, [end])]))
            values: list[Any] = [self.steps[name][rows] for name in columns]
            values += [bool(ends[name][end]) for name in ("terminated", "truncated")]
            episodes.append(Episode(join(space, map(np.concatenate, both)), *values))
        return episodes
