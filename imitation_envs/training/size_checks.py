"""Saying so when sizes that the user named have not let the algorithm work."""

import warnings

import numpy as np

from imitation_envs.learning.learner import Record
from imitation_envs.training.collecting import Counts
from imitation_envs.training.sizes import Sizes
from imitation_envs.wrappers.labeller import Labeller


def check_sizes(sizes: Sizes, totals: Counts, history: list[Record], labeller: Labeller, may_clone: bool) -> None:
    """Warn once, after a run, if the learner never drove or the episodes could not end. Some algorithms `may_clone`."""
    only_cloned = len(history) == 1 < sizes.rounds and history[0]["beta"] == 1
    if only_cloned and totals.answers >= sizes.max_labels and not may_clone:
        warnings.warn(
            f"max_labels={sizes.max_labels} is spent in the first round of {sizes.steps_per_round:,} steps, so the "
            "learner never drove and this is plain cloning. Leave out rounds and steps_per_round, or lower "
            "steps_per_round",
            stacklevel=2,
        )
    else:
        _check_width(totals.steps, sizes.width, labeller)


def _check_width(steps: int, width: int, labeller: Labeller) -> None:
    """Warn if the run's steps were enough for an episode, but were spread over so many envs that few ended one."""
    horizon = labeller.adapter.metadata["max_steps"]
    if not (horizon and steps / width < horizon <= steps):
        return
    dataset = labeller.dataset
    ends = dataset.ends
    is_own = ends["row"] >= dataset.steps.size - steps  # recordings come before the run's steps
    ended = np.count_nonzero((ends["terminated"] | ends["truncated"]) & is_own)
    if ended < width / 2:
        warnings.warn(
            f"{'few episodes' if ended else 'no episode'} ended: {steps:,} steps on {width:,} envs are only "
            f"{steps / width:.0f} for each, of up to {horizon:,}, so the policy has not seen their later parts. "
            "Leave out rounds and steps_per_round, raise them, or use fewer envs",
            stacklevel=2,
        )
