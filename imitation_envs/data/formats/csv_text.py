"""A CSV file as people save it: finding its header, and reading its cells as numbers."""

import contextlib
import csv
import functools
import io
import itertools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

_MOST_BYTES = 1 << 28
_DELIMITERS = ",;\t| "
_MOST_TITLE_LINES = 100
_MOST_TITLE_CHARACTERS = 1 << 22
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0", "": "nan"}
_NUMBER = re.compile(r"[+−-]?[\d\s'’.,]*\d\.?(e[+-]?\d+)?|true|false|yes|no", re.IGNORECASE)
_FRACTION = re.compile(r"[+−-]?[\d\s'’.,]*(?P<mark>[.,])\d+(e[+-]?\d+)?", re.IGNORECASE)


def plain_name(name: str) -> str:
    """A column's name without regard to case, spaces and hyphens."""
    return re.sub(r"[\s_./-]+", "_", name.casefold()).strip("_")


class CsvTable:
    """The rows under the header, column by column.

    Args:
        is_action: tells the header by one of its plain names. Whatever lies above the header is a title.
        decimal: the decimal mark. By default the numbers show it.

    Attributes:
        cells: each column's text, by its plain name.
        lines: each row's line in the file.
        numbers: gives a column as floats, with NaN for an empty cell.
    """

    def __init__(self, path: Path, is_action: Callable[[str], bool], decimal: str | None) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is in no format that can be read, or is a CSV file of over {_MOST_BYTES >> 20} MB")
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content), errors="replace")  # numbers are ASCII in any code page
        self._delimiter, header_line, header = _find_header(text[:_MOST_TITLE_CHARACTERS], is_action)
        self._decimal = decimal
        self.numbers = functools.cache(self._read_numbers)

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
            if name:
                self.cells[plain_name(name)] = cells
            elif index > 0 and any(cells):  # a first column without a name numbers the rows
                raise ValueError(f"column {index + 1} has no name")

    def has_numbers(self, name: str) -> bool:
        """Whether any cell of a column is a number."""
        return any(map(_NUMBER.fullmatch, self.cells[name]))

    def check_filled(self, names: list[str], rows: np.ndarray) -> None:
        """Refuse an empty cell in these columns and rows."""
        for name in names:
            empty = rows[np.isnan(self.numbers(name)[rows])]
            if len(empty):
                raise ValueError(f"line {self.lines[empty[0]]} has no number under {name}")

    def _read_numbers(self, name: str) -> np.ndarray:
        cells = self.cells[name]
        if self._decimal is None and self._delimiter == ";":  # the usual delimiter where the decimal mark is a comma
            self._decimal = self._find_decimal()
        if self._decimal != ",":
            with contextlib.suppress(ValueError):  # if anything is unusual, look at each cell
                return np.array(cells, float)
        self._decimal = self._decimal or self._find_decimal()
        return np.array([_number(cell, self._decimal, name, line) for cell, line in zip(cells, self.lines)])

    def _find_decimal(self) -> str:
        """The mark of the first number that leaves no doubt. `1,234` may be a thousand times `1.234`."""
        doubt, doubtful_mark, has_plain_thousands = None, ".", False
        for line, row in zip(self.lines, zip(*self.cells.values())):
            for cell in row:
                has_plain_thousands |= len(cell) > 3 and cell.isdigit()
                found = _FRACTION.fullmatch(cell)
                if found is None or cell.count(found["mark"]) > 1:
                    continue
                if not _is_grouped(cell, found["mark"]):
                    return found["mark"]
                if doubt is None and (found["mark"] == "," or self._delimiter == ";"):
                    doubt, doubtful_mark = f"line {line} has {cell!r}", found["mark"]
        if doubt and not has_plain_thousands:
            raise ValueError(f"{doubt}, whose mark may be a decimal one or part thousands: pass decimal='.' or ','")
        return doubtful_mark


def _is_grouped(text: str, mark: str) -> bool:
    """Whether it is digits in threes, with this mark between them."""
    return bool(re.fullmatch(rf"[+−-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+", text))


def _number(cell: str, decimal: str, name: str, line: int) -> float:
    group_mark = "," if decimal == "." else "."
    text = _WORDS.get(cell.lower(), cell).replace("−", "-")
    whole, mark, fraction = re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", group_mark, text).partition(decimal)
    if group_mark not in whole or _is_grouped(whole, group_mark):
        with contextlib.suppress(ValueError):
            return float(whole.replace(group_mark, "") + (f".{fraction}" if mark else ""))
    has_mark = "." in cell or "," in cell
    reason = f"no number with the decimal mark {decimal!r}" if has_mark else "no number"
    raise ValueError(
        f"line {line} has {cell!r} under {name}, which is {reason}: "
        "mend it, or choose other columns with observations= and actions="
    )


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its line."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def _is_remark(row: list[str], header: list[str]) -> bool:
    """A comment, or the header again where two files were joined."""
    return row == header or row[0] == "#" or row[0].startswith("# ")


def _find_header(text: str, is_action: Callable[[str], bool]) -> tuple[str, int, list[str]]:
    """The delimiter, line and names of the row that names an action. A title may name one too."""
    best, best_signs = None, (False, False, False, 0)
    for delimiter in _DELIMITERS:
        rows = []
        with contextlib.suppress(csv.Error):  # under the wrong delimiter, a whole line is one long cell
            rows = list(itertools.islice(_rows(text, delimiter), _MOST_TITLE_LINES))
        for (line, row), (_, below) in itertools.pairwise([*rows, (0, [])]):
            names = row[1:] if row[0] == "#" and delimiter == " " else [row[0].lstrip("# "), *row[1:]]
            is_json = row[0].startswith(("{", "["))
            if is_json or not any(is_action(plain_name(name)) for name in names):
                continue
            under_actions = [cell for name, cell in zip(names, below) if is_action(plain_name(name))]
            width = sum(map(bool, names))
            signs = (width > 1, any(map(_NUMBER.fullmatch, under_actions)), delimiter != " ", width)
            if signs > best_signs:
                best, best_signs = (delimiter, line, names), signs
    if best is None:
        raise ValueError(
            "it is in no format that can be read. If it is a CSV file, it needs a header with columns named "
            "action...; or name them with actions="
        )
    return best
