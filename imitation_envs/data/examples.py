"""The labels that a learner is to fit."""

import bisect
import copy
import functools
from typing import NamedTuple

import numpy as np

from imitation_envs.data.finite import made_finite
from imitation_envs.data.tables import NO_ENV, Tables
from imitation_envs.spaces.types import Batch, Index

_ALL = slice(None)


class Sequence(NamedTuple):
    """One episode, for a learner with a memory."""

    rows: np.ndarray  # its steps in order, for `Examples.step_observations`
    positions: np.ndarray  # each step's position in the examples; -1 if it has no label there


class Examples:
    """Some of a dataset's labels, oldest first. Observations are read on demand, as they may be many.

    An `index` is a slice or an array of positions, from 0 to `len(examples)`.

    Attributes:
        new: so many labels, at the end, have not been fitted before.
        restart: True if the policy must owe nothing to earlier fits.
    """

    def __init__(self, dataset: Tables, *, new: int | None = None, restart: bool = False) -> None:
        self._dataset = dataset
        self._labels = dataset.label_order()  # rows of `dataset.labels`
        # If so, a slice of the labels is the same slice of the steps, and can be read without a copy.
        self._all_labelled = isinstance(self._labels, slice) and len(dataset) == dataset.steps.size
        self.observation_space = dataset.observation_space
        self.action_space = dataset.action_space
        self.new = len(self) if new is None else new
        self.restart = restart
        self._shows_masks = True

    def __len__(self) -> int:
        return self._labels.stop - self._labels.start if isinstance(self._labels, slice) else len(self._labels)

    def subset(self, index: Index) -> Examples:
        """The examples at these positions, which must rise."""
        chosen = copy.copy(self)
        chosen._labels = self._label_rows(index)
        positions = range(len(self))[index] if isinstance(index, slice) else index
        chosen.new = len(positions) - bisect.bisect_left(positions, len(self) - self.new)
        return chosen

    def without_masks(self) -> Examples:
        """The same examples, as if every action had been allowed."""
        unmasked = copy.copy(self)
        unmasked._shows_masks = False
        return unmasked

    def _label_rows(self, index: Index) -> slice | np.ndarray:
        if not isinstance(self._labels, slice):
            return self._labels[index]
        if isinstance(index, slice):
            part = range(self._labels.start, self._labels.stop)[index]
            return slice(part.start, part.start + len(part)) if part.step == 1 else np.array(part, int)
        return self._labels.start + np.asarray(index, int)

    def _step_rows(self, index: Index) -> slice | np.ndarray:
        labels = self._label_rows(index)
        return labels if self._all_labelled else self._dataset.labels.read("step", labels)

    @property
    def rows(self) -> np.ndarray:
        """The step that each label belongs to."""
        return self._dataset.labels.read("step", self._labels)

    def observations(self, index: Index = _ALL) -> Batch:
        """Raw observations, as the learner sees them."""
        return self._dataset.codec.unpack(self._dataset.steps, self._step_rows(index))

    def actions(self, index: Index = _ALL) -> Batch:
        """The labels."""
        return self._dataset.actions.unpack(self._dataset.labels.read("action", self._label_rows(index)))

    def weights(self, index: Index = _ALL) -> np.ndarray:
        """How much each label matters: 1, unless the expert or an algorithm has said otherwise."""
        return self._dataset.labels.read("weight", self._label_rows(index))

    def queried(self, index: Index = _ALL) -> np.ndarray:
        """False for a label that stands in for the expert's answer."""
        return self._dataset.labels.read("queried", self._label_rows(index))

    def masks(self, index: Index = _ALL) -> np.ndarray | None:
        """Which actions were allowed; None if the env has no action mask."""
        steps = self._dataset.steps
        has_masks = self._shows_masks and "action_mask" in steps
        return steps.read("action_mask", self._step_rows(index)) if has_masks else None

    def probabilities(self, index: Index = _ALL) -> np.ndarray | None:
        """The expert's probabilities, and certainty where it gave only an action; None if it never gave any."""
        if "probabilities" not in self._dataset.labels:
            return None
        given = self._dataset.labels.read("probabilities", self._label_rows(index))
        certain = self._dataset.actions.to_scores(self.actions(index)) > 0
        return np.where(np.isnan(given), certain, given).astype(np.float32)

    def sample(self, most: int) -> np.ndarray:
        """At most this many positions, spread over the whole and the same every time."""
        if len(self) <= most:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).integers(len(self), size=most))

    def in_episodes(self) -> Examples:
        """The examples whose earlier steps are known, which a learner with a memory needs."""
        known = self._dataset.steps.read("env_index", self._step_rows(_ALL)) != NO_ENV
        if not known.any():
            raise ValueError(
                "a learner with a memory needs whole episodes, but these labels belong to none, as those from "
                "Dataset.from_arrays do: load a file that marks its episodes, or use a learner without a memory"
            )
        return self if known.all() else self.subset(np.flatnonzero(known))

    def step_observations(self, rows: Index) -> Batch:
        """The observations at any steps, labelled or not, with 0 for an entry that is not finite."""
        return made_finite(self.observation_space, self._dataset.codec.unpack(self._dataset.steps, rows))

    def window_rows(self, index: Index, length: int) -> np.ndarray:
        """For each label, the `length` steps that end with its own; -1 for those before its episode began."""
        return self.step_windows(self._dataset.labels.read("step", self._label_rows(index)), length)

    def step_windows(self, rows: np.ndarray, length: int) -> np.ndarray:
        """`window_rows` for any steps, labelled or not."""
        newest_first = [rows]
        for _ in range(length - 1):
            newest_first.append(np.where(newest_first[-1] < 0, -1, self._previous_steps[newest_first[-1]]))
        return np.stack(newest_first[::-1], axis=-1)

    @functools.cached_property
    def _previous_steps(self) -> np.ndarray:
        return self._dataset.previous_steps()

    def sequences(self) -> list[Sequence]:
        """Each episode that has one of these labels, from its first step on."""
        positions = np.full(self._dataset.steps.size, -1)
        positions[self.rows] = np.arange(len(self))
        sequences = [Sequence(rows, positions[rows]) for rows in self._dataset.episode_steps()]
        return [sequence for sequence in sequences if sequence.positions.max() >= 0]
