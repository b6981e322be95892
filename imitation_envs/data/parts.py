"""A checkpoint folder: the dataset's rows in column files, and numbered parts that say which rows count.

A part also holds the run's state at that moment. docs/formats.md has the layout.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imitation_envs.data.files import blank, check_tables, checked_columns, describe
from imitation_envs.data.migration import upgrade_steps
from imitation_envs.data.tables import Tables
from imitation_envs.storage.archive import (
    Arrays,
    NewerFormat,
    prefixed,
    read_archive,
    read_content,
    section,
    write_archive,
)
from imitation_envs.storage.column_files import ColumnFiles
from imitation_envs.storage.table import Columns

_TABLES = ("steps", "labels", "ends")


@dataclass
class Part:
    """A run's state at one moment, and the size that its dataset had."""

    content: dict[str, Any]
    arrays: Arrays
    sizes: dict[str, int]

    @property
    def provisional(self) -> bool:
        """Whether it was written within a step. Such a part holds its own new rows, and the next takes its place."""
        return bool(self.content["tail"])

    @property
    def open_ends(self) -> Columns:
        """The episodes that were still going."""
        return section("open.", self.arrays)


def count_parts(folder: Path) -> int:
    """How many parts a folder has; 0 if it holds no checkpoint."""
    return len(list(folder.glob("part-*.zip")))


class PartFolder:
    """Reads a folder's parts, and adds to them. Those of format 1 are left as they are, and ours follow them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.number = 0  # of the next part
        self.files = {name: ColumnFiles(folder / "rows", name) for name in _TABLES}

    def path(self, number: int) -> Path:
        """Where a part lies."""
        return self.folder / f"part-{number:06}.zip"

    def write(self, dataset: Tables, content: dict[str, Any], arrays: Arrays, *, provisional: bool) -> None:
        """Add the dataset's new rows and this state, whole or not at all."""
        arrays = arrays | prefixed("open.", dataset.open_ends().rows())
        spans = {}
        for name, table in dataset.tables.items():
            if provisional:
                arrays |= prefixed(f"{name}.", table.rows(slice(self.files[name].size, None)))
            else:
                spans[name] = self.files[name].write(table)
        content = content | describe(dataset) | {"spans": spans, "tail": provisional}
        write_archive(self.path(self.number), "checkpoint", content, arrays)
        if not provisional:
            self.number += 1
            for name, table in dataset.tables.items():
                self.files[name].accept(spans[name])
                self.files[name].release(table)

    def read[Loaded: Tables](self, kind: type[Loaded]) -> tuple[Loaded, list[Part]]:
        """All the stored rows, and the parts of the newest format there is. Old ones lose their arrays."""
        parts: list[Part] = []
        for number in range(count_parts(self.folder)):
            with self._reading(number):
                content, arrays = read_archive(self.path(number), "checkpoint")
                if not parts or parts[-1].content["version"] != content["version"]:
                    dataset, parts = blank(content, kind), []
                if content["version"] == 1:
                    sizes = self._add_format_1_rows(dataset, content, arrays)
                else:
                    sizes = self._verify_rows(dataset, content)
                parts.append(Part(content, arrays, sizes))
                is_replaced = parts[-1].provisional and content["version"] > 1
                self.number = number if is_replaced else number + 1
            if len(parts) > 2 and not parts[-2].provisional:
                parts[-3].arrays = {}
        with self._reading(number):
            if content["version"] > 1:
                self._add_rows(dataset, parts[-1])
            check_tables(dataset)
        return dataset, parts

    def _verify_rows(self, dataset: Tables, content: dict[str, Any]) -> dict[str, int]:
        dataset.env_count = int(content["env_count"])
        for name, spans in content["spans"].items():
            self.files[name].verify(dataset.tables[name], spans)
        for name, spans in content["spans"].items():
            self.files[name].accept(spans)
        return {name: files.size for name, files in self.files.items()}

    def _add_rows(self, dataset: Tables, last: Part) -> None:
        for name, table in dataset.tables.items():
            if self.files[name].size:
                table.adopt(checked_columns(name, table, self.files[name].read(table)))
            if last.provisional:
                _append(dataset, name, section(f"{name}.", last.arrays))
        last.sizes = dataset.sizes()

    @staticmethod
    def _add_format_1_rows(dataset: Tables, content: dict[str, Any], arrays: Arrays) -> dict[str, int]:
        if content["after"] != [dataset.steps.size, dataset.ends.size]:
            raise ValueError("it does not follow the part before it")
        steps, labels = upgrade_steps(section("steps.", arrays), dataset.steps.size)
        for name, rows in {"steps": steps, "labels": labels, "ends": section("ends.", arrays)}.items():
            _append(dataset, name, rows)
        dataset.env_count = int(content["lanes"])
        return dataset.sizes()

    @contextlib.contextmanager
    def _reading(self, number: int) -> Iterator[None]:
        """Name the part in any error, and say how to go on without it."""
        path = self.path(number)
        try:
            yield
        except (OSError, KeyError, TypeError, ValueError, AttributeError) as error:
            if isinstance(error.__cause__, NewerFormat):
                raise
            cause = str(error) if isinstance(error, ValueError) else f"it is missing or damaged ({error!r})"
            message = cause if str(path) in cause else f"cannot load {path}: {cause}"
            if number:
                message += (
                    f". The {number} parts before it are whole: to go on from there, move it and any later ones away"
                )
            raise ValueError(message) from error


def _append(dataset: Tables, table_name: str, rows: Columns) -> None:
    table = dataset.tables[table_name]
    columns = checked_columns(table_name, table, rows)
    table.append(columns, max(map(len, columns.values())))


def load_folder[Loaded: Tables](folder: Path, kind: type[Loaded]) -> Loaded:
    """Every label that a run has stored, also while it is going on."""
    if not count_parts(folder):
        raise ValueError(f"{folder} is a folder, and holds no checkpoint")
    dataset, parts = PartFolder(folder).read(kind)
    _append(dataset, "ends", parts[-1].open_ends)
    return dataset


def first_content(folder: Path) -> dict[str, Any] | None:
    """What a run said of itself as it began; None if that cannot be read, which opening the folder then explains."""
    try:
        return read_content(PartFolder(folder).path(0), "checkpoint")
    except OSError, ValueError:
        return None
