"""What a command prints: its result on stdout, as tables or JSON, and all else on stderr."""

import contextlib
import json
import math
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from imitation_envs.evaluation import Evaluation
from imitation_envs.experiments.report import Table


@dataclass
class Result:
    data: dict[str, Any] = field(default_factory=dict)  # for --json
    tables: list[Table] = field(default_factory=list)  # for people, with the lines below them
    lines: list[str] = field(default_factory=list)


def tell(message: str) -> None:
    """One line on stderr, less the colours that Gymnasium puts in its messages."""
    print(*re.sub(r"\x1b\[\d+m(WARN: )?", "", message).split(), file=sys.stderr)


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
        print(as_json_text(result.data))
        return
    for table in result.tables:
        _print_table(table)
    for line in result.lines:
        print(line)


def as_json_text(data: dict[str, Any]) -> str:
    return json.dumps(_plain(data), indent=2, allow_nan=False, default=str)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _print_table(table: Table) -> None:
    from rich import box, console
    from rich import table as rich_table

    columns = [rich_table.Column(name, overflow="fold") for name in table.header]
    drawn = rich_table.Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, show_edge=False)
    for row in table.rows:
        drawn.add_row(*row)
    screen = console.Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200)
    screen.print(table.title, style="bold")
    screen.print(drawn)
    print()


def cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        value = float(value)
        return "-" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 9):.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def table_of(title: str, records: list[dict[str, Any]]) -> Table:
    keys = list(dict.fromkeys(key for record in records for key in record))
    rows = [[cell(record.get(key, math.nan)) for key in keys] for record in records]
    return Table(title, [key.replace("_", " ") for key in keys], rows)


def add_scores(result: Result, title: str, scores: Evaluation) -> None:
    low, high = scores.confidence_interval
    means = {"episodes": len(scores.returns), "mean_return": scores.mean_return}
    length = {"mean_length": float(scores.lengths.mean())}
    result.data |= means | length | {"confidence_interval": [low, high], "metrics": scores.metrics}
    result.data["returns"] = scores.returns
    result.tables.append(table_of(title, [means | {"± (95%)": (high - low) / 2} | length | scores.metrics]))
