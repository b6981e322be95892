"""Action masks: which choices an env allows at a step."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from imitation_envs.spaces.flags import all_set
from imitation_envs.spaces.nested import children, leaves
from imitation_envs.spaces.packing import ActionLayout, split_columns
from imitation_envs.spaces.tensors import to_numpy
from imitation_envs.spaces.types import Batch, Flags

FORBIDDEN = 1e35  # is taken from a forbidden choice's score. It is finite, so that a softmax gives no NaN


class MaskLayout(ActionLayout):
    """Adds masks to `ActionLayout`.

    A mask is a bool array of shape (rows, `mask_width`), True where a choice is allowed. It is flat, as in
    sb3-contrib: the choices of one entry after another, with two for a button (off, on) and none for a `Box`.
    """

    def __init__(self, space: Any) -> None:
        super().__init__(space)
        self._choosing = np.flatnonzero(~self.in_box)  # the entries that a mask covers
        self._choices = self.sizes[self._choosing]
        self._starts = np.cumsum(self._choices) - self._choices  # where each begins in the mask
        self._offsets = self._starts - self.low[self._choosing].astype(int)  # from a value to its place there
        self.mask_width = int(self._choices.sum())

    def allowed(self, actions: Batch, mask: Flags) -> Flags:
        """For each row, whether the mask allows its action."""
        entries = self._allowed_entries(self.to_values(actions), mask)
        return entries[:, 0] if self._is_discrete else entries.all(1)

    def allows_any(self, mask: Flags) -> Flags:
        """For each row, whether the mask leaves every entry a choice."""
        entries = np.logical_or.reduceat(mask, self._starts, axis=1)
        return entries[:, 0] if self._is_discrete else entries.all(1)

    def obey(self, actions: Batch, mask: Flags) -> np.ndarray:
        """Packed actions, in which each forbidden entry has been replaced by its first allowed choice."""
        values = self.to_values(actions).astype(float)
        allowed = self._allowed_entries(values, mask)
        if not all_set(allowed):
            values[:, self._choosing] = np.where(allowed, values[:, self._choosing], self._best_choices(mask))
        return self.from_values(values)

    def mask_bias(self, mask: Flags) -> np.ndarray:
        """What to add to scores so that no forbidden choice wins: float32, with a column for each score."""
        if self.nested:
            masks = split_columns(mask, [part.mask_width for part in self.parts])
            return np.hstack([part.mask_bias(one) for part, one in zip(self.parts, masks)])
        if self.continuous:
            return np.zeros((len(mask), self.width), np.float32)
        bias = np.where(mask, np.float32(0), np.float32(-FORBIDDEN))
        return bias[:, 1::2] - bias[:, ::2] if self.binary else bias

    def read_mask(self, given: Any, count: int) -> Flags:
        """`count` masks as an env or a user gives them: flat, or in pieces as `space.sample(mask)` takes them."""
        try:
            mask = self._flat_mask(given, count)
        except ValueError, TypeError, KeyError, IndexError:
            mask = None
        if mask is None or mask.shape != (count, self.mask_width):
            raise ValueError(
                f"the action mask {reprlib.repr(given)} does not fit {self.space}, "
                f"which needs a flag for each of its {self.mask_width} choices"
            )
        return mask

    def _flat_mask(self, given: Any, count: int) -> Flags:
        if self.nested and isinstance(given, Mapping | tuple):
            pieces = zip(self.parts, _leaf_masks(self.space, given))
            return np.hstack([part._flat_mask(piece, count) for part, piece in pieces])
        if given is None:  # one leaf of a nested space may go without
            return np.ones((count, self.mask_width), bool)
        if self._has_a_piece_for_each_entry(given, count):
            given = np.hstack([np.reshape(to_numpy(piece), (count, -1)) for piece in given])
        flat = np.asarray(to_numpy(given)).reshape(count, -1)
        if not self.binary or flat.shape[1] != self.width:
            return flat.astype(bool)
        # One value a button: whether it may be pressed, or Gymnasium's 0 (must be off), 1 (must be on) and 2 (free).
        may_be_off = np.ones_like(flat) if flat.dtype == bool else flat != 1
        return np.stack([may_be_off, flat != 0], axis=2).reshape(count, -1)

    def _has_a_piece_for_each_entry(self, given: Any, count: int) -> bool:
        """Whether this is a `MultiDiscrete`'s mask in pieces, and no list with a flat mask for each row."""
        if not isinstance(given, tuple | list) or len(given) != self.width:
            return False
        return count == 1 or np.ndim(given[0]) == 2

    def _allowed_entries(self, values: np.ndarray, mask: Flags) -> Flags:
        columns = values.take(self._choosing, axis=1).astype(int) + self._offsets
        return mask[np.arange(len(mask))[:, None], columns]

    def _best_choices(self, preferences: np.ndarray) -> np.ndarray:
        """The value of each covered entry's best choice, given a number in the place of each of the mask's flags."""
        if self._is_discrete:
            return preferences.argmax(1, keepdims=True) + self.low
        best = [group.argmax(1) for group in split_columns(preferences, self._choices)]
        return np.transpose(best) + self.low[self._choosing]


def _leaf_masks(space: Any, given: Any) -> list[Any]:
    """The mask of each leaf, or None for a leaf that has none."""
    if given is None or space.shape is not None:
        return [given] * len(leaves(space))
    by_key = given if isinstance(given, Mapping) else dict(enumerate(given))
    if not set(by_key) <= {key for key, _ in children(space)}:
        raise KeyError(by_key)
    return [mask for key, child in children(space) for mask in _leaf_masks(child, by_key.get(key))]
