"""Telling a mended expert from another one, by asking it again about a few stored observations."""

from collections.abc import Mapping

import numpy as np

from imitation_envs.data.tables import Tables
from imitation_envs.experts.adapters.base import ExpertAdapter
from imitation_envs.experts.relabel import StoredLabeller
from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.nested import split
from imitation_envs.training.checkpoint.identity.objects import is_a, is_network

MOST_CALLS = 16  # of an expert whose answers may be dear
_MOST_LABELS = 512  # among which those calls are chosen


def answers_freely(expert: object) -> bool:
    """Whether it is a table or a fitted model, which can be asked at no cost."""
    is_model = isinstance(expert, Policy) or is_a(expert, "BaseAlgorithm") or is_network(expert)
    return is_model or isinstance(expert, np.ndarray | Mapping) or hasattr(expert, "n_features_in_")


def replay_expert(expert_adapter: ExpertAdapter, stored: Tables, labels: np.ndarray) -> bool | None:
    """Whether the expert still gives these labels. None if it reads the env or has a memory, and so cannot be asked.

    Args:
        labels: the rows of `stored.labels` that are its own answers, and not those of roll-outs or recordings.
    """
    if not len(labels):
        return True  # no label can be mixed up
    if expert_adapter.needs_env:
        return None
    expert, space, actions = expert_adapter.expert, expert_adapter.adapter.expert_space, expert_adapter.adapter.actions
    labels = labels[:: max(1, len(labels) // _MOST_LABELS)]
    labels = labels[_distinct_rows(split(space, stored.expert_view(stored.labels.read("step", labels))))]
    if not answers_freely(expert) and len(labels) > MOST_CALLS:
        labels = np.sort(np.random.default_rng(0).choice(labels, MOST_CALLS, replace=False))
    steps = stored.labels.read("step", labels)
    masks = stored.steps.read("action_mask", steps) if "action_mask" in stored.steps else None
    labeller = StoredLabeller(expert, space, actions.space, expert_adapter.adapter)
    answers = np.concatenate([some.actions for some in labeller.label(stored.expert_view(steps), masks)])
    earlier = stored.labels.read("action", labels)
    return bool(np.allclose(actions.to_values(answers), actions.to_values(earlier), rtol=1e-4, atol=1e-4))


def _distinct_rows(parts: list[np.ndarray]) -> np.ndarray:
    rows = {b"".join(part[row].tobytes() for part in parts): row for row in range(len(parts[0]))}
    return np.array(sorted(rows.values()))
