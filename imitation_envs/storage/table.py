"""Columns that grow at the end in amortised constant time, with little memory to spare."""

import contextlib
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.nested import join, leaves, split

_LARGE = 1 << 25  # bytes. A smaller column is copied to four times its size; a larger one grows by an eighth, in place


class Table:
    """Equally long arrays. Rows are only ever added, so a view that was handed out stays right."""

    def __init__(self, columns: dict[str, tuple[tuple[int, ...], Any]]) -> None:
        """`columns` gives each one's shape of a row, and its dtype."""
        self._arrays = {name: np.empty((0, *shape), dtype) for name, (shape, dtype) in columns.items()}
        self.size = 0

    def __getitem__(self, name: str) -> np.ndarray:
        view = self._arrays[name][: self.size]
        view.flags.writeable = False
        return view

    def rows(self, start: int = 0) -> dict[str, np.ndarray]:
        return {name: self[name][start:] for name in self._arrays}

    def append(self, rows: dict[str, Any], count: int) -> None:
        """Add `count` rows, all or none: they are written past the end, which then moves."""
        end = self.size + count
        for name in self._arrays:
            self._reserve(name, end)
            self._arrays[name][self.size : end] = rows[name]
        self.size = end

    def adopt(self, columns: dict[str, np.ndarray]) -> None:
        """While a table is being loaded: take these very arrays as its columns, without a copy."""
        self._arrays |= columns
        self.size = min(map(len, self._arrays.values()))

    def _reserve(self, name: str, size: int) -> None:
        if size <= len(self._arrays[name]):
            return
        row_bytes = max(1, self._arrays[name].itemsize * math.prod(self._arrays[name].shape[1:]))
        rows = max(size, self.size * 9 // 8, min(4 * self.size, _LARGE // row_bytes))
        shape = (rows, *self._arrays[name].shape[1:])
        if rows * row_bytes > _LARGE:
            with contextlib.suppress(ValueError):  # someone holds a view
                return self._arrays[name].resize(shape)  # realloc, which moves a large block without copying it
        grown = np.empty(shape, self._arrays[name].dtype)
        grown[: self.size] = self._arrays[name][: self.size]
        self._arrays[name] = grown

    def __getstate__(self) -> dict[str, Any]:
        return {"_arrays": {name: array[: self.size] for name, array in self._arrays.items()}, "size": self.size}


class ObservationColumns:
    """How observations lie in a table: a column for each array of the space, with MultiBinary 8 bits a byte."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self._leaves = {f"observation_{index}": leaf for index, leaf in enumerate(leaves(space))}
        self.columns = {
            name: (((spaces.flatdim(leaf) + 7) // 8,), np.uint8) if _packed(leaf) else (leaf.shape, leaf.dtype)
            for name, leaf in self._leaves.items()
        }

    def pack(self, observations: Any) -> dict[str, np.ndarray]:
        return {
            name: np.packbits(part.reshape(-1, spaces.flatdim(leaf)), axis=1) if _packed(leaf) else part
            for (name, leaf), part in zip(self._leaves.items(), split(self.space, observations))
        }

    def unpack(self, table: Table | dict[str, np.ndarray], rows: Any) -> Any:
        parts = []
        for name, leaf in self._leaves.items():
            part = table[name][rows]
            if _packed(leaf):
                part = np.unpackbits(part, axis=1, count=spaces.flatdim(leaf)).view(np.int8).reshape(-1, *leaf.shape)
            parts.append(part)
        return join(self.space, parts)


def _packed(leaf: Any) -> bool:
    return isinstance(leaf, spaces.MultiBinary)
