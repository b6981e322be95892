"""A CSV file as people save it: finding its header, and reading its cells as numbers."""

import csv
import functools
import io
import itertools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

MOST_BYTES = 1 << 28
_DELIMITERS = ",;\t| "
_MOST_TITLE_LINES = 100
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0", "": "nan"}
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(\{0}\d{{3}})+"  # digits in threes, with this mark between them


def plain_name(name: str) -> str:
    """A column's name without regard to case, spaces and hyphens."""
    return re.sub(r"[\s_.-]+", "_", name.casefold()).strip("_")


class CsvTable:
    """The rows under the header, column by column.

    Args:
        is_action: tells the header by one of its plain names. Whatever lies above the header is a title.
        decimal: the decimal mark. By default the numbers show it.
    """

    def __init__(self, path: Path, is_action: Callable[[str], bool], decimal: str | None) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is in no format that can be read, or is a CSV file of over {MOST_BYTES >> 20} MB")
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content), errors="replace")  # numbers are ASCII in any code page
        self._delimiter, header_line, header = _find_header(text, is_action)
        rows = {line: row for line, row in _rows(text, self._delimiter) if line > header_line}
        rows = {line: row for line, row in rows.items() if not _is_remark(row, header)}
        if not rows:
            raise ValueError(f"it has no rows under its header in line {header_line}")
        width = max(index for index, name in enumerate(header) if name) + 1
        for line, row in rows.items():
            if len(row) < width or any(row[width:]):
                raise ValueError(f"line {line} has {len(row)} cells, but the header in line {header_line} has {width}")
        self.lines = np.array(list(rows))
        self.cells: dict[str, tuple[str, ...]] = {}
        for index, (name, cells) in enumerate(zip(header[:width], zip(*rows.values()))):
            if name and plain_name(name) in self.cells:
                raise ValueError(f"two columns are named {name!r}")
            if not name and index and any(cells):
                raise ValueError(f"column {index + 1} has no name")
            if name:  # a first column without one numbers the rows
                self.cells[plain_name(name)] = cells
        self._decimal = decimal
        self.numbers = functools.cache(self._read_numbers)

    def _read_numbers(self, name: str) -> np.ndarray:
        """A column as floats, with NaN for an empty cell."""
        cells = self.cells[name]
        if self._decimal != "," and self._delimiter != ";":
            try:
                return np.array(cells, float)
            except ValueError:
                pass  # there is something unusual, so look at each cell
        self._decimal = self._decimal or self._find_decimal()
        return np.array([self._number(cell, name, line) for cell, line in zip(cells, self.lines)])

    def _number(self, cell: str, name: str, line: int) -> float:
        text = _WORDS.get(cell.lower(), cell).replace("−", "-")
        group_mark = "," if self._decimal == "." else "."
        whole, mark, fraction = re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", group_mark, text).partition(str(self._decimal))
        try:
            if group_mark in whole and not re.fullmatch(_GROUPED.format(group_mark), whole):
                raise ValueError
            return float(whole.replace(group_mark, "") + (f".{fraction}" if mark else ""))
        except ValueError:
            raise ValueError(
                f"line {line} has {cell!r} under {name}, which is no number with the decimal mark {self._decimal!r}: "
                "mend it, or choose other columns with observations= and actions="
            ) from None

    def _find_decimal(self) -> str:
        """The mark of the first number that leaves no doubt. `1,234` may be a thousand times `1.234`."""
        doubtful = None
        for line, row in zip(self.lines, zip(*self.cells.values())):
            for cell in row:
                found = re.fullmatch(r"[+−-]?[\d\s'’.,]*([.,])\d+([eE][+-]?\d+)?", cell)
                if found is None or cell.count(found[1]) > 1:
                    continue
                if not re.fullmatch(_GROUPED.format(found[1]), cell.replace("−", "-")):
                    return found[1]
                if found[1] == "," or self._delimiter == ";":
                    doubtful = doubtful or f"line {line} has {cell!r}"
        if doubtful:
            raise ValueError(f"{doubtful}, whose mark may be a decimal one or part thousands: pass decimal='.' or ','")
        return "."


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its line."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def _is_remark(row: list[str], header: list[str]) -> bool:
    """A comment, or the header again where two files were joined."""
    return row == header or bool(re.match(r"#(\s|$)", row[0]))


def _find_header(text: str, is_action: Callable[[str], bool]) -> tuple[str, int, list[str]]:
    """The delimiter, line and names of the row that names an action. Of several, the widest with a number under it."""
    candidates = []
    for delimiter in _DELIMITERS:
        rows = list(itertools.islice(_rows(text[: 1 << 22], delimiter), _MOST_TITLE_LINES))
        for (line, row), (_, below) in zip(rows, [*rows[1:], (0, [])]):
            names = row[1:] if row[0] == "#" and delimiter == " " else [row[0].lstrip("# "), *row[1:]]
            actions = [index for index, name in enumerate(names) if is_action(plain_name(name))]
            if actions and not row[0].startswith(("{", "[")):  # which is JSON
                has_number = any(
                    re.match(r"[+−-]?[.,]?\d|true|false", "".join(below[i : i + 1]).lower()) for i in actions
                )
                width = sum(map(bool, names))
                candidates.append(((width > 1, has_number, delimiter != " ", width), (delimiter, line, names)))
    if not candidates:
        raise ValueError(
            "it is in no format that can be read. If it is a CSV file, it needs a header with columns named "
            "action...; or name them with actions="
        )
    return max(candidates, key=lambda candidate: candidate[0])[1]
