"""The labels that a learner is to fit."""

from typing import Any

import numpy as np

from imitation_envs.data.dataset import Dataset


class Examples:
    """Some of a dataset's labels, oldest first. Observations are read on demand, as they may be many."""

    def __init__(self, dataset: Dataset, rows: Any = None, *, new: int | None = None, restart: bool = False) -> None:
        """`rows` indexes `dataset.steps`, and is every label by default."""
        self._dataset = dataset
        self.rows = dataset.label_rows() if rows is None else rows
        self.observation_space = dataset.observation_space
        self.action_space = dataset.action_space
        self._size = self.rows.stop - self.rows.start if isinstance(self.rows, slice) else len(self.rows)
        self.new = len(self) if new is None else new  # the last `new` labels have not been fitted before
        self.restart = restart  # True if the policy must owe nothing to earlier fits

    def __len__(self) -> int:
        return self._size

    def _rows(self, index: Any) -> Any:
        if not isinstance(self.rows, slice):
            return self.rows[index]
        if isinstance(index, slice):
            part = range(self.rows.start, self.rows.stop)[index]
            return slice(part.start, part.stop, part.step)
        return self.rows.start + np.asarray(index)

    def observations(self, index: Any = slice(None)) -> Any:
        """Raw observations, for a slice or an array of positions."""
        return self._dataset.codec.unpack(self._dataset.steps, self._rows(index))

    def actions(self, index: Any = slice(None)) -> np.ndarray:
        return self._dataset.steps["expert_action"][self._rows(index)]

    def weights(self, index: Any = slice(None)) -> np.ndarray:
        """How much each label matters: 1, unless an algorithm has measured what a mistake costs."""
        return self._dataset.steps["weight"][self._rows(index)]

    def sample(self, most: int) -> np.ndarray:
        """At most this many positions, spread over the whole and the same every time."""
        if len(self) <= most:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).integers(len(self), size=most))
