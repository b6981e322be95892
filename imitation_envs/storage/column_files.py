"""A table on disk: a file of raw rows for each column, which is only ever added to."""

import os
import zlib
from pathlib import Path

import numpy as np

from imitation_envs.storage.atomic import sync_folder, writing
from imitation_envs.storage.table import Columns, Table

type Spans = dict[str, list[int]]
"""For each column: the first row of one write, the row after its last, and the CRC-32 of its bytes."""

MAPPED_FROM = 1 << 24  # bytes of a table. A smaller one stays in memory too, and so does not need its files
_BLOCK = 1 << 22  # bytes that are checked at a time


class ColumnFiles:
    """The files of one table. Only the rows that a recorded write vouches for count; any later bytes are ignored."""

    def __init__(self, folder: Path, table_name: str) -> None:
        self._folder = folder
        self._table_name = table_name
        self._rows: dict[str, int] = {}  # that count, in each column

    @property
    def size(self) -> int:
        """The number of rows that count."""
        return max(self._rows.values(), default=0)

    def _path(self, name: str) -> Path:
        return self._folder / f"{self._table_name}.{name}.bin"

    def write(self, table: Table) -> Spans:
        """Add the table's new rows. They count once their spans have been recorded, and given to `accept`."""
        spans = {}
        for name in table.names:
            start = self._rows.get(name, 0)
            if start < table.size:
                spans[name] = [start, table.size, self._write_column(table, name, start)]
        if spans.keys() - self._rows.keys():
            sync_folder(self._folder)
        return spans

    def _write_column(self, table: Table, name: str, start: int) -> int:
        path, checksum = self._path(name), 0
        with writing(path):
            if not start:  # a new file, since someone may still map an old one
                self._folder.mkdir(exist_ok=True)
                path.unlink(missing_ok=True)
            with open(path, "r+b" if start else "wb") as file:
                file.seek(start * table.layouts[name].row_bytes)
                for block in table.blocks(name, start):
                    raw = np.ascontiguousarray(block).reshape(-1).view(np.uint8).data
                    file.write(raw)
                    checksum = zlib.crc32(raw, checksum)
                file.flush()
                os.fsync(file.fileno())
        return checksum

    def verify(self, table: Table, spans: Spans) -> None:
        """Raise unless the files hold what this write recorded, right after the rows that count."""
        for name, (start, stop, checksum) in spans.items():
            row_bytes, path = table.layouts[name].row_bytes, self._path(name)
            if start != self._rows.get(name, 0) or stop < start:
                raise ValueError(f"its rows of {path.name} do not follow those of the part before it")
            if stop * row_bytes > path.stat().st_size:
                raise ValueError(f"{path} is cut short")
            found = 0
            with open(path, "rb") as file:
                file.seek(start * row_bytes)
                for left in range((stop - start) * row_bytes, 0, -_BLOCK):
                    found = zlib.crc32(file.read(min(left, _BLOCK)), found)
            if found != checksum:
                raise ValueError(f"{path} is damaged between rows {start:,} and {stop:,}")

    def accept(self, spans: Spans) -> None:
        """Let the rows of a write count."""
        self._rows |= {name: stop for name, (_, stop, _) in spans.items()}

    def read(self, table: Table) -> Columns:
        """The rows that count: as maps of the files if they are many, or else in memory."""
        if len(set(self._rows.values())) > 1:
            raise ValueError(f"the columns of {self._table_name} differ in length")
        is_large = self.size * sum(table.layouts[name].row_bytes for name in self._rows) >= MAPPED_FROM
        columns: Columns = {}
        for name in self._rows:
            shape, dtype, _ = table.layouts[name]
            if not table.layouts[name].row_bytes:  # there is nothing to map
                columns[name] = np.empty((self.size, *shape), dtype)
                continue
            mapped = np.memmap(self._path(name), dtype, "r", shape=(self.size, *shape))
            columns[name] = mapped if is_large else np.array(mapped)
        return columns

    def release(self, table: Table) -> None:
        """Free the memory of a large table whose rows all count. It reads them from the files from now on."""
        if table.size == self.size and table.size * table.row_bytes >= MAPPED_FROM:
            table.adopt(self.read(table))
