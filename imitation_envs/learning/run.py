"""What an algorithm returns."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from imitation_envs.learning.learner import Record
from imitation_envs.learning.policy import Policy

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass
class Run:
    """The result of `learn` or of an algorithm.

    Attributes:
        policy: the best on validation, if it also beats the last one on fresh episodes; otherwise the last.
        last_policy: the last round's.
        history: a flat record for each round, so `pandas.DataFrame(run.history)` works.
    """

    policy: Policy
    last_policy: Policy
    history: list[Record] = field(default_factory=list, repr=False)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Against labels: the policy's return beside the expert's, and its fitted loss beside its held-out loss.

        The Matplotlib figure is saved too, if a path is given.
        """
        from matplotlib import pyplot

        figure, (returns, losses) = pyplot.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
        labels = self._column("labels")
        returns.plot(labels, self._column("mean_return"), marker="o", label="policy")
        expert_return = self.history[-1]["expert_return"] if self.history else math.nan
        if not math.isnan(expert_return):
            returns.axhline(expert_return, color="black", linestyle="--", label="expert")
        losses.plot(labels, self._column("loss"), marker="o", label="on the labels that were fitted")
        losses.plot(labels, self._column("held_out_loss"), marker="o", label="on new labels, before the fit")
        losses.set_ylim(bottom=0)
        for axes, title in ((returns, "Validation return"), (losses, "Loss")):
            axes.set(xlabel="Expert labels", title=title)
            axes.grid(alpha=0.3)
            axes.legend()
        if path is not None:
            figure.savefig(Path(path).expanduser())
            pyplot.close(figure)
        return figure

    def _column(self, key: str) -> list[float]:
        return [record[key] for record in self.history]
