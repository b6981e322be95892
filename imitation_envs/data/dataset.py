"""The aggregated data: every step that was played, and the labels on them."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.data.copying import blank_like, concatenated, copy_steps, in_spaces
from imitation_envs.data.files import load_dataset, save_dataset
from imitation_envs.data.formats.choosing import Choices
from imitation_envs.data.formats.detection import find_reader, load_with
from imitation_envs.data.formats.episodes import Recording, append_recording
from imitation_envs.data.parts import load_folder
from imitation_envs.data.recordings import as_batches, observations_and_actions, space_of
from imitation_envs.data.relabelling import relabelled
from imitation_envs.data.tables import Tables
from imitation_envs.data.viewing import in_views
from imitation_envs.spaces.nested import join, split
from imitation_envs.spaces.types import Batch
from imitation_envs.storage.archive import FilePath

if TYPE_CHECKING:
    from minari import MinariDataset

    from imitation_envs.adapters.base import EnvAdapter
    from imitation_envs.adapters.layers import AnyEnv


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

    Attributes:
        clipped: how many recorded labels lay beyond the bounds of the env's actions, and were clipped to them.
    """

    def __init__(self, observation_space: Space | None = None, action_space: Space | None = None) -> None:
        unknown = spaces.Discrete(1)
        super().__init__(
            unknown if observation_space is None else observation_space,
            unknown if action_space is None else action_space,
            guessed=observation_space is None or action_space is None,
        )

    @classmethod
    def from_arrays(cls, observations: Any, actions: Any = None) -> Self:
        """Your own recordings, as labels that belong to no episode.

        Args:
            observations: a row for each step, in arrays, lists, tensors or pandas objects. A `Dict` or a `Tuple`
                may be a list of observations, or whole columns in a tuple or in any mapping, such as an HDF5 group.
            actions: one for each, in the same ways. Without them, `observations` is a mapping that holds both,
                under "observations" and "actions".
        """
        if actions is None:
            observations, actions = observations_and_actions(observations)
        observations, actions = as_batches(observations, actions)
        dataset = cls(space_of(observations), space_of(actions))
        dataset.guessed = True
        dataset._add_labels(observations, actions)
        return dataset

    def _add_labels(self, observations: Batch, actions: Batch) -> None:
        append_recording(self, Recording(observations, actions, is_episode=False))

    def save(self, path: FilePath) -> None:
        """Write one file, at exactly this path. Episodes that are still going are saved as they stand."""
        save_dataset(self, path)

    @classmethod
    def load(cls, path: FilePath, **keywords: Unpack[Choices]) -> Self:
        """Read a dataset, telling its format by its content. Nothing is unpickled.

        It reads what `save` wrote, a checkpoint folder, CSV, an `.npz` of observations and actions, and the
        recordings of `imitation`, Stable-Baselines, D4RL, robomimic and LeRobot.

        Args:
            path: a file or a folder.
            observations: the name of a column or an array; a list of names, for one vector; or a dict of those.
            actions: the same, for the actions.
            episode: CSV's column that tells the episodes apart.
            reward: CSV's column of rewards.
            decimal: CSV's decimal mark, "." or ",".
            split: one of robomimic's masks, such as "train".
            max_episode_steps: the env's time limit, for arrays that do not mark it.

        Raises:
            ValueError: if the file is cut, damaged, ambiguous or of no known format. The message says which.
        """
        path = Path(path).expanduser()
        reader = find_reader(path)
        if reader is not None:
            return load_with(reader, path, cls, keywords)
        dataset = load_folder(path, cls) if path.is_dir() else load_dataset(path, cls)
        if keywords:
            raise TypeError(f"{path} is a dataset of ours, which takes no keyword {next(iter(keywords))}")
        return dataset

    def to_minari(self, dataset_id: str, **metadata: Any) -> MinariDataset:
        """Export without loss. `metadata` is Minari's own: `env`, `author`, `description` and the like."""
        from imitation_envs.data.formats.minari import to_minari

        return to_minari(self, dataset_id, **metadata)

    @classmethod
    def from_minari(cls, source: str | MinariDataset) -> Self:
        """Import a `MinariDataset`, or a local one by its id. Unless `to_minari` made it, its actions are labels."""
        from imitation_envs.data.formats.minari import from_minari

        return from_minari(source, cls)

    def __add__(self, other: Dataset) -> Dataset:
        """A new dataset with the steps of both, whose spaces must agree."""
        if not isinstance(other, Dataset):
            return NotImplemented
        return concatenated(self, other)

    def __radd__(self, start: int) -> Self:
        """Lets `sum(datasets)` begin with its 0."""
        return concatenated(self, blank_like(self)) if start == 0 else NotImplemented

    def filter(self, accepts: Callable[[Episode], bool]) -> Self:
        """A new dataset of the episodes that a function accepts, as in `lambda episode: episode.rewards.sum() > 0`.

        Labels that belong to no episode are left out.
        """
        ends = self.all_ends()
        if self.steps.size and not ends.size:
            raise ValueError("filter chooses whole episodes, and these labels belong to none")
        chosen = np.zeros(self.steps.size, bool)
        for rows, episode in self._each_episode():
            chosen[rows] = bool(accepts(episode))
        filtered = blank_like(self)
        copy_steps(self, filtered, np.flatnonzero(chosen))
        return filtered

    def relabel(self, expert: Any, *, env: AnyEnv | None = None) -> Self:
        """A new dataset in which this expert has labelled every step. The actions that were played stay as they were.

        The expert must answer from the observation alone, so it is a function, a table or a model. It sees the
        expert's view, if that was stored. A function gets NumPy arrays, unless you name an `env` that speaks tensors;
        that env is reset.
        """
        from imitation_envs.experts.relabel import StoredLabeller

        adapter = None if env is None else adapt_env(env)
        return relabelled(self, expert, functools.partial(StoredLabeller, expert, env=adapter))

    def adopt_spaces(self, env: EnvAdapter) -> None:
        """Take on the env's spaces if ours were only guessed; otherwise insist that they match."""
        self.__dict__ = in_spaces(self, env.observation_space, env.action_space).__dict__

    def in_views_of(self, env: EnvAdapter) -> Self:
        """Itself, in the env's views and spaces; or a converted copy, if a wrapper still stores into it."""
        converted = in_views(self, env)
        converted.adopt_spaces(env)
        if self.recorders:
            return converted
        self.__dict__ = converted.__dict__
        return self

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
        return [episode for _, episode in self._each_episode()]

    def _each_episode(self) -> Iterator[tuple[np.ndarray, Episode]]:
        """Each episode with its rows in `steps`."""
        ends, space = self.all_ends(), self.observation_space
        labels = self.joined(with_steps=False)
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
            yield rows, episode
