"""An action space over batches: checking what an expert answers, and turning a model's outputs into valid actions."""

import functools
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.checking import check_values, read_numbers, read_values
from imitation_envs.spaces.clipping import Clipping
from imitation_envs.spaces.features import one_hot
from imitation_envs.spaces.masks import FORBIDDEN, MaskLayout
from imitation_envs.spaces.nested import join
from imitation_envs.spaces.packing import split_columns
from imitation_envs.spaces.types import Action, Batch, Flags


class Actions(MaskLayout):
    """An action space, over batches: `Box`, `Discrete`, `MultiDiscrete` or `MultiBinary`, in any `Dict` or `Tuple`.

    `ActionLayout` explains the forms that a batch takes, and `MaskLayout` the masks. A model's *scores* are a
    (rows, `score_width`) matrix, leaf after leaf: the values of a `Box`, a logit for each button of a `MultiBinary`,
    and otherwise a score for each choice.
    """

    def __init__(self, space: spaces.Space) -> None:
        super().__init__(space)
        self._score_widths = [part.width if part.continuous or part.binary else part.mask_width for part in self.parts]
        self.score_width = sum(self._score_widths)
        # Checks run at every step, and plain numbers are quicker than small arrays.
        self._lows, self._highs = self._floor.tolist(), self._ceiling.tolist()
        self._highest_low, self._lowest_high = max(self._lows), min(self._highs)
        self._exact_kinds = "iub" if self.whole.any() else "fiub"  # the dtypes that need no rounding
        self._is_scalar = space.shape == ()

    def random(self, count: int, rng: np.random.Generator, mask: Flags | None = None) -> np.ndarray:
        """Packed actions, uniform among those that the mask allows. A missing bound is put about 1 from 0."""
        if mask is not None:
            values = self.to_values(self.random(count, rng)).astype(float)
            values[:, self._choosing] = self._best_choices(np.where(mask, rng.random(mask.shape), -1))
            return self.from_values(values)
        if self.nested:
            return self._pack_parts([part.random(count, rng) for part in self.parts])
        if not self.continuous:
            return self.from_values(self.low + rng.integers(self.sizes, size=(count, self.width)))
        low, extent = self._random_range
        return self.from_values(low + extent * rng.random((count, self.width)))

    @functools.cached_property
    def _random_range(self) -> tuple[np.ndarray, np.ndarray]:
        low = np.where(np.isfinite(self.low), self.low, np.minimum(self.high, 1) - 2).astype(float)
        high = np.where(np.isfinite(self.high), self.high, np.maximum(self.low, -1) + 2)
        return low, high - low

    def from_unit(self, values: np.ndarray) -> np.ndarray:
        """Stretch values in [-1, 1] over a bounded `Box`."""
        return self.low + 0.5 * (values + 1) * (self.high - self.low)

    def from_scores(self, scores: np.ndarray, mask: Flags | None = None) -> Batch:
        """The best actions that the mask allows, nested as the space is."""
        if mask is not None:
            limit = FORBIDDEN / 4  # so that even an allowed score of -inf beats a forbidden one
            scores = np.where(np.isnan(scores), 0, scores).clip(-limit, limit) + self.mask_bias(mask)
        if self.nested:
            blocks = zip(self.parts, self.split_scores(scores))
            return join(self.space, [part.from_scores(block) for part, block in blocks])
        if self.continuous:
            return self.from_values(scores)
        if self.binary:
            chosen = scores > 0
        elif self._is_scalar:
            chosen = scores.argmax(1) + self._lows[0]
        else:
            chosen = self._best_choices(scores)
        return chosen.astype(self.dtype, copy=False).reshape(len(scores), *self.shape)

    def to_scores(self, actions: Batch) -> np.ndarray:
        """Regression targets that `from_scores` turns back into these actions, which may be nested or packed."""
        if self.nested:
            return np.hstack([part.to_scores(array) for part, array in zip(self.parts, self.split(actions))])
        values = self.to_values(actions)
        if self.continuous:
            return values
        return 2.0 * values - 1 if self.binary else one_hot(self.space, values)

    def split_scores(self, scores: np.ndarray) -> list[np.ndarray]:
        """The score columns of each of `parts`."""
        return split_columns(scores, self._score_widths)

    def groups(self, scores: np.ndarray) -> list[np.ndarray]:
        """The score columns of each entry of a `Discrete` or `MultiDiscrete` action."""
        return split_columns(scores, self.sizes)

    def losses(self, actions: Batch, labels: Batch) -> np.ndarray:
        """Each row's loss: the mean squared error for a `Box`, and otherwise 1 if it differs from the label, or 0.

        For a nested space it is the mean over the leaves. Actions and labels may be nested or packed.
        """
        if self.nested:
            pairs = zip(self.parts, self.split(actions), self.split(labels))
            return np.mean([part.losses(played, wanted) for part, played, wanted in pairs], axis=0)
        error = self.to_values(actions).astype(float) - self.to_values(labels)
        return (error**2).mean(1) if self.continuous else error.any(1).astype(float)

    def read_nested(self, given: Any, count: int) -> np.ndarray:
        """A packed copy of `count` nested actions, from a batch or a list. Their values are cast, and not checked."""
        values = read_values(self, given, count, "it got")
        return self._pack_parts(split_columns(values, [part.width for part in self.parts]))

    def check_one(self, answer: Any, who: str, clipping: Clipping | None = None) -> Action:
        """One answer, ready to be put into a packed batch.

        Args:
            answer: what should be an action.
            who: how an error begins, such as "the expert answered".
            clipping: counts the values beyond a `Box`'s bounds, which are then clipped. Without it they are refused.

        Raises:
            ValueError: if it is no action in this space.
        """
        if clipping is not None:
            clipping.seen += 1
        if type(answer) is int and self._is_scalar and self._lows[0] <= answer <= self._highs[0]:
            return answer
        if not self.nested:
            array = answer if type(answer) is np.ndarray else read_numbers(self, answer, who)
            if array.shape == self.shape and array.dtype.kind in self._exact_kinds and self._is_within(array):
                return array
        return check_values(self, read_values(self, answer, 1, who), who, clipping)[0]

    def check_many(self, answers: Any, count: int, who: str, clipping: Clipping | None = None) -> np.ndarray:
        """`count` answers as a packed batch, checked as by `check_one`. They may be a batch or a list of actions."""
        if clipping is not None:
            clipping.seen += count
        values = read_values(self, answers, count, who)
        if not self.nested and values.dtype.kind in self._exact_kinds and self._surely_within(values.ravel()):
            return values.astype(self.dtype, copy=False).reshape(count, *self.shape)
        return check_values(self, values, who, clipping)

    def _is_within(self, action: np.ndarray) -> bool:
        """Whether one action lies within the bounds. NaN does not."""
        entries = action.tolist() if action.ndim == 1 else action.ravel().tolist()
        for index, entry in enumerate(entries):  # noqa: SIM110 (a loop is quicker than a generator)
            if not self._lows[index] <= entry <= self._highs[index]:
                return False
        return True

    def _surely_within(self, values: np.ndarray) -> bool:
        """Whether all lie within the tightest bounds. The arg functions are the quickest, and they find NaN."""
        if not len(values):
            return True
        return self._highest_low <= values.item(values.argmin()) and values.item(values.argmax()) <= self._lowest_high
