"""Saying so when sizes that the user named have not let the algorithm work."""

from imitation_envs.learning.learner import Record
from imitation_envs.training import diagnostics
from imitation_envs.training.collecting import Counts
from imitation_envs.training.sizes import Sizes
from imitation_envs.wrappers.labeller import Labeller


def check_sizes(sizes: Sizes, totals: Counts, history: list[Record], labeller: Labeller, may_clone: bool) -> None:
    """Warn, after a run, if no episode could end or the learner never drove. Some algorithms `may_clone`."""
    ends = labeller.dataset.ends
    if not (ends["terminated"] | ends["truncated"]).any() and totals.labels == totals.steps:
        diagnostics.check_width(totals.steps, sizes.width, labeller.adapter.metadata["max_steps"])
    only_cloned = len(history) == 1 < sizes.rounds and history[0]["beta"] == 1
    if only_cloned and totals.answers >= sizes.max_labels and not may_clone:
        diagnostics.warn_of_cloning(sizes.max_labels, sizes.steps_per_round)
