"""Tables and plots with 95% intervals, from flat records."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from imitation_envs.evaluation import interval

Records = list[dict[str, Any]]


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return f"**{self.title}**\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def grouped(records: Records, key: str) -> dict[Any, Records]:
    """Records by their value of a key, in order of first appearance."""
    groups = defaultdict(list)
    for record in records:
        groups[record[key]].append(record)
    return dict(groups)


def mean_and_margin(values: Any) -> tuple[float, float]:
    """The mean, and half the width of its 95% interval (NaN for one value)."""
    low, high = interval(values)
    return float(np.mean(values)), float(high - low) / 2


def plus_minus(values: Any, digits: int = 2) -> str:
    mean, margin = mean_and_margin(values)
    return f"{mean:,.{digits}f}" + ("" if np.isnan(margin) else f" ± {margin:,.{digits}f}")


def panels(count: int = 1) -> tuple[Any, list[Any]]:
    """A figure with axes side by side. It needs no screen; write it with `figure.savefig`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1.2 + 4.4 * count, 3.8), dpi=100, layout="constrained")
    row = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in row:
        axes.grid(alpha=0.3)
    return figure, row


def curve(axes: Any, records: Records, x: str, y: str, label: str, by: str = "round", **style: Any) -> None:
    """A point for each value of `by`, at the means of `x` and `y` over seeds, with a band for the interval of `y`."""
    points = [group for _, group in sorted(grouped(records, by).items())]
    across = [np.mean([record[x] for record in group]) for group in points]
    mean, margin = np.transpose([mean_and_margin([record[y] for record in group]) for group in points])
    (line,) = axes.plot(across, mean, label=label, **style)
    axes.fill_between(across, mean - margin, mean + margin, color=line.get_color(), alpha=0.15, linewidth=0)
