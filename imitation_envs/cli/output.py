"""What a command prints: its result on stdout, as tables or JSON, and all else on stderr."""

import contextlib
import json
import math
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from imitation_envs.comparison.report import Table
    from imitation_envs.evaluation import Evaluation


class OutputClosed(Exception):
    """Whoever reads the result has stopped reading, as `head` does."""


@dataclass
class Result:
    """What a command has to say."""

    data: dict[str, Any] = field(default_factory=dict)  # for --json
    tables: list[Table] = field(default_factory=list)  # for people, with the lines below them
    lines: list[str] = field(default_factory=list)


def tell(message: str) -> None:
    """One line on stderr, less the colours that Gymnasium puts in its messages."""
    uncoloured = re.sub(r"\x1b\[\d+m(WARN: )?", "", message)
    print(_visible(" ".join(uncoloured.split())), file=sys.stderr)


def _visible(text: str) -> str:
    """With control characters spelt out, so that a name of the user's cannot steer the terminal or break a row."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


@contextlib.contextmanager
def reporting(as_json: bool) -> Iterator[Result]:
    """A result to fill in, which is then printed. Meanwhile, what an env, expert or worker prints goes to stderr."""
    result, stdout = Result(), os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield result
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
    if as_json:
        text = as_json_text(result.data)
    else:
        text = "\n".join([*map(_drawn, result.tables), *map(_visible, result.lines)])
    encoding = sys.stdout.encoding or "utf-8"
    try:
        if text:
            print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:
        raise OutputClosed from None


def as_json_text(data: dict[str, Any]) -> str:
    """Strict JSON, with paths and other objects as text."""
    return json.dumps(_plain(data), indent=2, allow_nan=False, default=str)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _drawn(table: Table) -> str:
    from rich import box, console
    from rich import table as rich_table

    columns = [rich_table.Column(_visible(name), overflow="fold") for name in table.header]
    drawn = rich_table.Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, show_edge=False)
    for row in table.rows:
        drawn.add_row(*map(_visible, row))
    screen = console.Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200)
    with screen.capture() as captured:
        screen.print(_visible(table.title), style="bold")
        screen.print(drawn)
    return captured.get()


def _cell(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return str(value)
    number = float(value)
    if math.isnan(number):
        return "-"
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{round(number, 9):.4g}"


def table_of(title: str, records: Sequence[Mapping[Any, object]]) -> Table:
    """A row for each record, and a column for each key that any of them has."""
    from imitation_envs.comparison.report import Table

    keys = list(dict.fromkeys(key for record in records for key in record))
    rows = [[_cell(record.get(key, math.nan)) for key in keys] for record in records]
    return Table(title, [_heading(key) for key in keys], rows)


def _heading(key: object) -> str:
    return str(key).replace("_", " ")


def add_scores(result: Result, title: str, scores: Evaluation) -> None:
    """Add an evaluation to a result, both as data and as a table."""
    low, high = scores.confidence_interval
    episodes, mean_length = len(scores.returns), float(scores.lengths.mean())
    result.data |= {"episodes": episodes, "mean_return": scores.mean_return, "mean_length": mean_length}
    result.data |= {"confidence_interval": [low, high], "metrics": scores.metrics, "returns": scores.returns}
    row = {"episodes": episodes, "mean return": scores.mean_return, "± (95%)": (high - low) / 2}
    row["mean length"] = mean_length
    for key, mean in scores.metrics.items():
        is_taken = _heading(key) in row
        row[f"info[{key!r}]" if is_taken else _heading(key)] = mean
    result.tables.append(table_of(title, [row]))
