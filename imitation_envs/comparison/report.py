"""Tables and plots with 95% intervals, from flat records."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from imitation_envs.evaluation import interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Record = dict[str, Any]
"""Plain values by name: a row of `results.csv`."""
type Records = list[Record]
type Samples = Sequence[float] | np.ndarray


@dataclass
class Table:
    """Cells of text under a title and a header. It prints in aligned columns."""

    title: str
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows)]
        lines = [self.title]
        for cells in [self.header, ["-" * width for width in widths], *self.rows]:
            lines.append("  ".join(map(str.ljust, cells, widths)).rstrip())
        return "\n".join(lines)

    def markdown(self) -> str:
        """The table as Markdown, in which no cell can become a link, a tag or two cells."""
        lines = [f"**{_as_markdown(self.title)}**", ""]
        for cells in [self.header, ["---"] * len(self.header), *self.rows]:
            lines.append(f"| {' | '.join(map(_as_markdown, cells))} |")
        return "\n".join(lines) + "\n"


def _as_markdown(text: str) -> str:
    return re.sub(r"([\\|<\[])", r"\\\1", " ".join(text.splitlines()))


def write_results(folder: Path, records: Records, tables: list[Table]) -> None:
    """Write the records to `results.csv` and the tables to `results.md`."""
    columns = dict.fromkeys(key for record in records for key in record)
    with open(folder / "results.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_cell, columns))
        writer.writerows([_as_cell(record.get(column)) for column in columns] for record in records)
    (folder / "results.md").write_text("\n".join(table.markdown() for table in tables), encoding="utf-8")


def _as_cell(value: object) -> object:
    """A spreadsheet would run text that begins as a formula does."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def grouped(records: Records, key: str) -> dict[Any, Records]:
    """Records by their value of a key, in order of first appearance."""
    groups = defaultdict(list)
    for record in records:
        groups[record[key]].append(record)
    return dict(groups)


def column(records: Records, key: str) -> np.ndarray:
    """Each record's value of a key."""
    return np.array([record[key] for record in records])


def mean_and_margin(values: Samples) -> tuple[float, float]:
    """The mean, and half the width of its 95% interval (NaN for one value)."""
    low, high = interval(values)
    return float(np.mean(values)), float(high - low) / 2


def plus_minus(values: Samples, digits: int = 2) -> str:
    """The mean with its 95% interval, as in "2.00 ± 0.35". A single value stands alone."""
    mean, margin = mean_and_margin(values)
    if np.isnan(margin):
        return f"{mean:z,.{digits}f}"
    return f"{mean:z,.{digits}f} ± {margin:,.{digits}f}"


def span(values: Samples, digits: int = 2) -> str:
    """The least and the greatest, as in "1.50 to 2.25"."""
    return f"{min(values):z,.{digits}f} to {max(values):z,.{digits}f}"


def panels(count: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure with axes side by side. It needs no screen; write it with `figure.savefig`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1.2 + 4.4 * count, 3.8), dpi=100, layout="constrained")
    row = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in row:
        axes.grid(alpha=0.3)
    return figure, row


def curve(axes: Axes, records: Records, x: str, y: str, label: str, by: str = "round", **style: Any) -> None:
    """A point for each value of `by`, at the means of `x` and `y` over seeds, with a band for the interval of `y`."""
    points = [group for _, group in sorted(grouped(records, by).items())]
    across = [column(group, x).mean() for group in points]
    mean, margin = np.transpose([mean_and_margin(column(group, y)) for group in points])
    (line,) = axes.plot(across, mean, label=label, **style)
    axes.fill_between(across, mean - margin, mean + margin, color=line.get_color(), alpha=0.15, linewidth=0)
