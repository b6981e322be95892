"""Batches of actions in three forms: nested as their space is, packed into one array, and as a matrix of values."""

import functools
import itertools
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.features import categories
from imitation_envs.spaces.flags import any_set
from imitation_envs.spaces.nested import join, leaves, paths, split
from imitation_envs.spaces.types import Action, Batch


class ActionLayout:
    """How the actions of a space lie in arrays.

    A *packed* batch is always one array. For a `Dict` or `Tuple` space it has a field for each leaf. The *values*
    of a batch are a matrix with a column for each entry of an action, leaf after leaf.

    Attributes:
        shape, dtype: those of one packed action.
        nested: whether the space is a `Dict` or a `Tuple`.
        parts: an object like this one for each leaf; `[self]` unless the space is nested.
        continuous, binary: whether every leaf is a `Box`; whether every leaf is a `MultiBinary`.
        width: the number of entries in one action.
        low, high: each entry's bounds.
        sizes: each entry's number of choices. It has no meaning for an entry of a `Box`.
        in_box, whole: for each entry, whether it belongs to a `Box`; whether it must be a whole number.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.space: Any = space
        self.nested = isinstance(space, spaces.Dict | spaces.Tuple)
        array_spaces = leaves(space)
        self.parts: list[Any] = [type(self)(leaf) for leaf in array_spaces] if self.nested else [self]
        self.continuous = all(isinstance(leaf, spaces.Box) for leaf in array_spaces)
        self.binary = all(isinstance(leaf, spaces.MultiBinary) for leaf in array_spaces)
        entries = zip(*map(_describe_entries, array_spaces))
        self.low, self.high, self.sizes, self.in_box, self.whole = map(np.concatenate, entries)
        self.width = len(self.low)
        self.shape: tuple[int, ...] = space.shape or ()
        self.dtype = self._packed_dtype() if self.nested else np.dtype(space.dtype)
        self._floor, self._ceiling = np.nan_to_num(self.low), np.nan_to_num(self.high)  # finite bounds
        self._is_discrete = isinstance(space, spaces.Discrete)

    def __getstate__(self) -> dict[str, Any]:
        return {"space": self.space}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """All else follows from the space, whichever release saved it."""
        type(self).__init__(self, state["space"])

    @functools.cached_property
    def half_range(self) -> np.ndarray:
        """Half the distance between each entry's bounds, or 1 where they are equal."""
        return np.where(self.high > self.low, self.high / 2 - self.low / 2, 1)

    def _packed_dtype(self) -> np.dtype:
        """NumPy copies fields by position, so they are sorted: a `Dict` with its keys in another order packs alike."""
        self._fields = ["/".join(map(str, path)) for path in paths(self.space)]
        fields = [(name, part.dtype, part.shape) for name, part in zip(self._fields, self.parts)]
        return np.dtype(sorted(fields))

    def split(self, actions: Batch) -> list[np.ndarray]:
        """An array for each of `parts`, from nested or packed actions."""
        if self.nested and isinstance(actions, np.ndarray | np.void):
            return [actions[name] for name in self._fields]
        return split(self.space, actions)

    def pack(self, actions: Batch) -> np.ndarray:
        """Nested or packed actions as one array."""
        if not self.nested or isinstance(actions, np.ndarray):
            return actions  # type: ignore[return-value]
        return self._pack_parts(self.split(actions))

    def _pack_parts(self, arrays: list[np.ndarray]) -> np.ndarray:
        packed = np.empty(len(arrays[0]), self.dtype)
        for name, array in zip(self._fields, arrays):
            packed[name] = np.asarray(array).reshape(packed[name].shape)
        return packed

    def unpack(self, actions: Batch) -> Batch:
        """Packed or nested actions, nested as their space is."""
        if not self.nested:
            return actions
        return join(self.space, [np.array(array) for array in self.split(actions)])

    def one(self, packed: np.ndarray, index: int) -> Action:
        """A copy of one action as an env takes it. Some envs look a `Discrete` action up, so that is a plain int."""
        if self._is_discrete:
            return packed.item(index)
        if not self.nested:
            return packed[index, ...].copy()
        return join(self.space, [part.one(array, index) for part, array in zip(self.parts, self.split(packed))])

    def to_values(self, actions: Batch) -> np.ndarray:
        """Nested or packed actions as a (rows, width) matrix."""
        if not self.nested:
            return np.asarray(actions).reshape(-1, self.width)
        return np.concatenate([part.to_values(array) for part, array in zip(self.parts, self.split(actions))], axis=1)

    def from_values(self, values: np.ndarray) -> np.ndarray:
        """The packed actions nearest to a (rows, width) matrix. NaN counts as 0."""
        if self.nested:
            columns = split_columns(values, [part.width for part in self.parts])
            return self._pack_parts([part.from_values(block) for part, block in zip(self.parts, columns)])
        missing = np.isnan(values)
        if any_set(missing):
            values = np.where(missing, 0, values)
        values = np.minimum(np.maximum(values, self._floor), self._ceiling)
        if self.dtype.kind != "f" and values.dtype.kind == "f":
            values = np.rint(values)
        return values.astype(self.dtype, copy=False).reshape(len(values), *self.shape)

    def blank(self, count: int) -> np.ndarray:
        """Valid packed actions that stand where there is none."""
        return self.from_values(np.zeros((count, self.width)))


def split_columns(matrix: np.ndarray, widths: list[int] | np.ndarray) -> list[np.ndarray]:
    """A matrix cut into blocks of columns. Plain slices are used, so a tensor may stand for it."""
    ends = list(itertools.accumulate(map(int, widths)))
    return [matrix[..., start:end] for start, end in zip([0, *ends], ends)]


def _describe_entries(leaf: Any) -> tuple[np.ndarray, ...]:
    """`low`, `high`, `sizes`, `in_box` and `whole` for an array space."""
    width = int(np.prod(leaf.shape))
    sizes = np.full(width, 2)
    if isinstance(leaf, spaces.Box):
        low, high = leaf.low.ravel(), leaf.high.ravel()
    elif isinstance(leaf, spaces.MultiBinary):
        low, high = np.zeros(width, int), np.ones(width, int)
    else:
        sizes, low = categories(leaf)
        high = low + sizes - 1
    return low, high, sizes, np.full(width, isinstance(leaf, spaces.Box)), np.full(width, leaf.dtype.kind != "f")
