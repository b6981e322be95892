"""What `compare` returns."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from imitation_envs.comparison.report import Records, Table, column, curve, grouped, plus_minus, span, write_results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDE = 20  # labels that span more than this factor get a logarithmic axis


@dataclass(repr=False)
class Comparison:
    """The results of `compare`. It prints as a table with intervals.

    `records` has a flat record for each round of each run, so `pandas.DataFrame(comparison.records)` works. Beside
    `algorithm`, `seed` and the keys of `Run.history`, these are means over the test episodes:

    - `test_return`: of that round's policy
    - `final_return`: of the policy that the algorithm returns; in a run's last record only
    - `expert_test_return`: of the expert

    Each number in the env's `info` is there in the same way, as in `test_falls`, and can be named as a `metric`.
    """

    records: Records

    def final_records(self) -> Records:
        """The last record of each run."""
        return [record for record in self.records if "final_return" in record]

    def table(self, metric: str = "return") -> Table:
        """A row for each algorithm and the expert: the mean over seeds, its 95% interval, and the range.

        The gain over the first algorithm is taken seed by seed, on the same episodes, and so has its own interval.
        """
        self._check(metric)
        runs = grouped(self.final_records(), "algorithm")
        baseline, baseline_runs = next(iter(runs.items()))
        rows = {title: column(group, f"final_{metric}") for title, group in runs.items()}
        expert = column(baseline_runs, f"expert_test_{metric}")
        digits = _digits(np.concatenate([expert, *rows.values()]))

        def cells(scores: np.ndarray) -> list[str]:
            gain = "" if scores is rows[baseline] else plus_minus(scores - rows[baseline], digits)
            return [plus_minus(scores, digits), span(scores, digits), gain]

        lines = [[title, _labels(runs[title]), *cells(scores)] for title, scores in rows.items()]
        lines.append(["the expert", "", *cells(expert)])
        title = f"Test {metric} over {len(expert)} seeds, ± 95%" if len(expert) > 1 else f"Test {metric} of one seed"
        return Table(title, ["algorithm", "labels", metric, "range", f"gain over {baseline}"], lines)

    def plot(self, path: str | os.PathLike[str] | None = None, metric: str = "return") -> Figure:
        """Each round's test against its labels, with 95% bands and the expert's line; saved too, if a path is given."""
        from matplotlib import pyplot

        self._check(metric)
        tested = [record for record in self.records if f"test_{metric}" in record]
        figure, axes = pyplot.subplots(figsize=(7.5, 4), layout="constrained")
        runs = grouped(tested, "algorithm")
        for group in runs.values():
            curve(axes, group, "labels", f"test_{metric}", "", marker="o", markersize=4)
        expert = column(self.final_records(), f"expert_test_{metric}").mean()
        axes.axhline(expert, color="black", linestyle="--", linewidth=1)

        labels = column(tested, "labels")
        if labels.max() > _WIDE * labels.min() > 0:
            axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set_xlabel("Expert labels")
        axes.set_ylabel(f"Test {metric}", parse_math=False)
        axes.grid(alpha=0.3)
        for text in figure.legend(axes.lines, [*runs, "the expert"], loc="outside right center").texts:
            text.set_parse_math(False)
        if path is not None:
            figure.savefig(Path(path).expanduser())
            pyplot.close(figure)
        return figure

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `results.csv`, `results.md` and `returns.png` into a folder."""
        folder = Path(folder).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        write_results(folder, self.records, [self.table()])
        self.plot(folder / "returns.png")

    def __repr__(self) -> str:
        return str(self.table())

    def _check(self, metric: str) -> None:
        finals = self.final_records()
        shared = set.intersection(*map(set, finals))
        known = [key.removeprefix("expert_test_") for key in sorted(shared) if key.startswith("expert_test_")]
        known = [name for name in known if f"final_{name}" in shared]
        if metric not in known:
            raise ValueError(f"metric must be one of {', '.join(known)}, not {metric!r}")


def _labels(runs: Records) -> str:
    labels = column(runs, "labels")
    return f"{labels[0]:,}" if labels.min() == labels.max() else span(labels, 0)


def _digits(scores: np.ndarray) -> int:
    """Decimal places that show about four figures of the largest."""
    largest = np.abs(scores[np.isfinite(scores)]).max(initial=0)
    return max(0, 3 - math.floor(math.log10(largest))) if largest else 0
