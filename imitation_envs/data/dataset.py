"""The aggregated data: every step that was played, and the labels on them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.data.files import load_dataset, save_dataset
from imitation_envs.data.parts import load_folder
from imitation_envs.data.recordings import as_batch, as_numbers, fit_to, space_of
from imitation_envs.data.tables import NO_ENV, Tables
from imitation_envs.spaces.compatibility import check_spaces
from imitation_envs.spaces.nested import Batcher, join, split
from imitation_envs.spaces.types import Batch
from imitation_envs.storage.archive import FilePath

if TYPE_CHECKING:
    from minari import MinariDataset

    from imitation_envs.adapters.base import EnvAdapter


@dataclass
class Episode:
    """One episode, whole: T + 1 observations and T of everything else."""

    observations: Batch
    executed_actions: Batch
    expert_actions: Batch  # meaningful where `labelled`
    labelled: np.ndarray
    expert_acted: np.ndarray
    rewards: np.ndarray
    terminated: bool
    truncated: bool  # both are False if it was cut short, or is still going

    def __len__(self) -> int:
        return len(self.rewards)


class Dataset(Tables):
    """Labels with their observations, in the env's own dtypes. `len()` counts the labels.

    A wrapper makes its own. Use `load` or `from_arrays` for data that you already have. The arrays that it gives are
    over the labelled steps, in the order played; copy one before you change it.
    """

    def __init__(self, observation_space: Space | None = None, action_space: Space | None = None) -> None:
        unknown = spaces.Discrete(1)
        super().__init__(
            unknown if observation_space is None else observation_space,
            unknown if action_space is None else action_space,
            guessed=observation_space is None or action_space is None,
        )

    @classmethod
    def from_arrays(cls, observations: Any, actions: Any) -> Self:
        """Your own recordings, as arrays, lists or pandas objects: observations, and an action for each."""
        actions = as_numbers(actions, "actions")
        observations = as_batch(observations, len(actions))
        dataset = cls(space_of(observations), space_of(actions))
        dataset._add_labels(observations, actions)
        dataset.guessed = True
        return dataset

    def save(self, path: FilePath) -> None:
        """Write one file, at exactly this path. Episodes that are still going are saved as they stand."""
        save_dataset(self, path)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """A dataset that `save` wrote, or all the labels in a checkpoint folder."""
        path = Path(path).expanduser()
        return load_folder(path, cls) if path.is_dir() else load_dataset(path, cls)

    def to_minari(self, dataset_id: str, **metadata: Any) -> MinariDataset:
        """Export without loss. `metadata` is Minari's own: `env`, `author`, `description` and the like."""
        from imitation_envs.data.formats.minari import to_minari

        return to_minari(self, dataset_id, **metadata)

    @classmethod
    def from_minari(cls, source: str | MinariDataset) -> Self:
        """Import a `MinariDataset`, or a local one by its id. Unless `to_minari` made it, its actions are labels."""
        from imitation_envs.data.formats.minari import from_minari

        return from_minari(source, cls)

    def _add_labels(self, observations: Batch, actions: Batch) -> None:
        """Check and add labels that belong to no episode."""
        observations = Batcher(self.observation_space).many(observations)
        for part in split(self.observation_space, observations):
            if len(part) != len(actions):
                raise ValueError(f"there are {len(part)} observations but {len(actions)} actions")
        actions = self.actions.check_many(actions, len(actions), "the actions include")
        rows = {"expert_action": actions, "executed_action": actions, "reward": 0, "env_index": NO_ENV, "round": 0}
        rows |= {"labelled": True, "expert_queried": True, "expert_acted": True}
        self.append_joined(self.codec.pack(observations) | rows, len(actions))

    def adopt_spaces(self, env: EnvAdapter) -> None:
        """Take on the env's spaces if ours were only guessed; otherwise insist that they match."""
        if not self.guessed:
            return check_spaces("dataset", self, env)
        fitted = Dataset(env.observation_space, env.action_space)
        if len(self):
            fitted._add_labels(fit_to(env.observation_space, self.observations), self.expert_actions)
        vars(self).update(vars(fitted))

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} labels on {self.steps.size} steps>"

    @property
    def observations(self) -> Batch:
        """What the learner saw."""
        return self.codec.unpack(self.steps, self.label_rows())

    @property
    def expert_observations(self) -> Batch:
        """What the expert saw. It differs from `observations` only under `learner_obs` or `expert_obs`."""
        return self.expert_view(self.label_rows())

    @property
    def expert_actions(self) -> Batch:
        """The labels."""
        return self.actions.unpack(self.labels.read("action", self.label_order()))

    @property
    def executed_actions(self) -> Batch:
        """The actions that were played."""
        return self.actions.unpack(self.steps.read("executed_action", self.label_rows()))

    @property
    def expert_acted(self) -> np.ndarray:
        """True where the expert drove."""
        return self.steps.read("expert_acted", self.label_rows())

    @property
    def expert_queried(self) -> np.ndarray:
        """False for a label that stands in for the expert's answer."""
        return self.labels.read("queried", self.label_order())

    @property
    def rounds(self) -> np.ndarray:
        """The round in which each label's step was played."""
        return self.steps.read("round", self.label_rows())

    @property
    def weights(self) -> np.ndarray:
        """How much each label counts in a fit."""
        return self.labels.read("weight", self.label_order())

    @property
    def probabilities(self) -> np.ndarray | None:
        """The expert's probabilities, with NaN where it gave none; None if it never did."""
        order = self.label_order()
        return self.labels.read("probabilities", order) if "probabilities" in self.labels else None

    @property
    def action_masks(self) -> np.ndarray | None:
        """Which actions were allowed; None if the env has no action mask."""
        rows = self.label_rows()
        return self.steps.read("action_mask", rows) if "action_mask" in self.steps else None

    @property
    def nbytes(self) -> int:
        """The size of all the rows, in memory or on disk."""
        self.flush()
        return sum(table.size * table.row_bytes for table in self.tables.values())

    @property
    def episodes(self) -> list[Episode]:
        """Every episode, with its unlabelled steps and its last observation."""
        ends, space = self.all_ends(), self.observation_space
        labels = self.joined(with_steps=False)
        episodes = []
        for rows, end in self.episode_rows(ends):
            before, after = self.codec.unpack(self.steps, rows), self.codec.unpack(ends, [end])
            episode = Episode(
                observations=join(space, map(np.concatenate, zip(split(space, before), split(space, after)))),
                executed_actions=self.actions.unpack(self.steps.read("executed_action", rows)),
                expert_actions=self.actions.unpack(labels["expert_action"][rows]),
                labelled=labels["labelled"][rows],
                expert_acted=self.steps.read("expert_acted", rows),
                rewards=self.steps.read("reward", rows),
                terminated=bool(ends.read("terminated", [end])[0]),
                truncated=bool(ends.read("truncated", [end])[0]),
            )
            episodes.append(episode)
        return episodes
