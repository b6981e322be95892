"""What an algorithm returns."""

import os
from dataclasses import dataclass, field
from typing import Any

from imitation_envs.learning.policy import Policy


@dataclass
class Run:
    policy: Policy  # the best on validation; the latest of equals, and the last one without validation
    last_policy: Policy
    history: list[dict[str, Any]] = field(default_factory=list, repr=False)  # one flat record a round

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Return and loss against labels, as a Matplotlib figure; saved too, if a path is given."""
        from matplotlib import pyplot

        figure, both = pyplot.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
        labels = [record["labels"] for record in self.history]
        for axes, key, title in zip(both, ("mean_return", "loss"), ("Validation return", "Loss on the labels")):
            axes.plot(labels, [record[key] for record in self.history], marker="o")
            axes.set(xlabel="Expert labels", title=title)
            axes.grid(alpha=0.3)
        if path is not None:
            figure.savefig(path)
            pyplot.close(figure)
        return figure
