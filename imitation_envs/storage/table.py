"""Columns that grow at the end in amortised constant time. Their older rows may live on disk."""

import contextlib
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from imitation_envs.spaces.types import Index

type Columns = dict[str, np.ndarray]

_LARGE = 1 << 25  # bytes. A smaller column is copied to eight times its size; a larger one grows by an eighth, in place


class Layout(NamedTuple):
    """One row of a column. A column with a `default` is optional: a table has it only once a row has given it."""

    shape: tuple[int, ...]
    dtype: DTypeLike
    default: float | None = None

    @property
    def row_bytes(self) -> int:
        """The size of one row."""
        return np.dtype(self.dtype).itemsize * math.prod(self.shape)


class Table:
    """Equally long arrays. Rows are only ever added, so a view that was handed out stays right."""

    def __init__(self, layouts: dict[str, Layout]) -> None:
        self.layouts = layouts
        self.size = 0
        self._columns = {name: _Column(layout) for name, layout in layouts.items() if layout.default is None}

    @property
    def names(self) -> list[str]:
        """The columns that it has."""
        return list(self._columns)

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> np.ndarray:
        return self.read(name, slice(None))

    def read(self, name: str, rows: Index) -> np.ndarray:
        """Some rows of a column; of an optional one that is absent, its default."""
        if name in self._columns:
            return self._columns[name].read(rows, self.size)
        shape, dtype, default = self.layouts[name]
        count = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        return np.full((count, *shape), default, dtype)

    def rows(self, rows: Index = slice(None)) -> Columns:
        """Some rows of every column."""
        return {name: self.read(name, rows) for name in self._columns}

    def blocks(self, name: str, start: int = 0) -> list[np.ndarray]:
        """A column from this row on, without a copy: what is on disk, and then what is in memory."""
        return self._columns[name].blocks(start, self.size)

    @property
    def row_bytes(self) -> int:
        """The size of one row of all its columns."""
        return sum(column.row_bytes for column in self._columns.values())

    def append(self, rows: Columns | dict[str, ArrayLike], count: int) -> None:
        """Add `count` rows, all or none: they are written past the end, which then moves."""
        for name, layout in self.layouts.items():
            if name in rows and name not in self._columns:
                column = _Column(layout)
                column.write(0, self.size, layout.default)
                self._columns[name] = column
            if name in self._columns:
                values = rows[name] if layout.default is None else rows.get(name, layout.default)
                self._columns[name].write(self.size, count, values)
        self.size += count

    def adopt(self, columns: Columns) -> None:
        """Take these very arrays as all the rows of their columns, without a copy. They may be maps of files."""
        for name, array in columns.items():
            self._columns[name] = _Column(self.layouts[name], array)
            self.size = len(array)

    def __getstate__(self) -> dict[str, object]:
        columns = {name: _Column(self.layouts[name], np.array(rows)) for name, rows in self.rows().items()}
        return vars(self) | {"_columns": columns}


class _Column:
    """The rows in `mapped`, which lie in a file, and after them those in `recent`, which has room to spare."""

    def __init__(self, layout: Layout, rows: np.ndarray | None = None) -> None:
        self.row_bytes = layout.row_bytes
        self.mapped = np.empty((0, *layout.shape), layout.dtype)
        self.recent = np.empty((0, *layout.shape), layout.dtype)
        if isinstance(rows, np.memmap):
            self.mapped = np.asarray(rows)
        elif rows is not None:
            self.recent = rows

    def blocks(self, start: int, stop: int) -> list[np.ndarray]:
        edge = len(self.mapped)
        return [self.mapped[start:stop], self.recent[max(0, start - edge) : max(0, stop - edge)]]

    def read(self, rows: Index, size: int) -> np.ndarray:
        older, newer = self.blocks(0, size)
        if not (len(older) and len(newer)):
            whole = older if len(older) else newer
            whole.flags.writeable = False
            return whole[rows]
        positions = np.arange(*rows.indices(size)) if isinstance(rows, slice) else np.asarray(rows) % size
        is_older = positions < len(older)
        found = np.empty((*positions.shape, *older.shape[1:]), older.dtype)
        found[is_older] = older[positions[is_older]]
        found[~is_older] = newer[positions[~is_older] - len(older)]
        return found

    def write(self, start: int, count: int, values: ArrayLike | None) -> None:
        start -= len(self.mapped)
        if start + count > len(self.recent):
            self._grow(start, start + count)
        self.recent[start : start + count] = values

    def _grow(self, used: int, needed: int) -> None:
        rows = max(needed, used * 9 // 8, min(8 * used, _LARGE // max(1, self.row_bytes)))
        shape = (rows, *self.recent.shape[1:])
        if rows * self.row_bytes > _LARGE:
            with contextlib.suppress(ValueError):  # someone holds a view
                self.recent.resize(shape)  # realloc, which moves a large block without copying it
                return
        grown = np.empty(shape, self.recent.dtype)
        grown[:used] = self.recent[:used]
        self.recent = grown
