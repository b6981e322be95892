"""Telling a mended expert from another one, by asking it again about a few stored observations."""

from collections.abc import Mapping

import numpy as np

from imitation_envs.experts.adapters.base import ExpertAdapter
from imitation_envs.experts.relabel import StoredLabeller
from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.nested import split, take
from imitation_envs.spaces.types import Batch
from imitation_envs.training.checkpoint.identity.objects import is_a, is_network

MOST_CALLS = 16  # of an expert whose answers may be dear


def answers_freely(expert: object) -> bool:
    """Whether it is a table or a fitted model, which can be asked at no cost."""
    is_model = isinstance(expert, Policy) or is_a(expert, "BaseAlgorithm") or is_network(expert)
    return is_model or isinstance(expert, np.ndarray | Mapping) or hasattr(expert, "n_features_in_")


def replay_expert(
    expert_adapter: ExpertAdapter, observations: Batch, labels: np.ndarray, masks: np.ndarray | None = None
) -> bool | None:
    """Whether the expert still gives these labels. None if it reads the env or has a memory, and so cannot be asked.

    Args:
        observations: as the expert saw them.
        labels: its own answers, packed; not those of roll-outs or recordings.
        masks: the action masks of those steps, if there were any.
    """
    if not len(labels):
        return True  # no label can be mixed up
    if expert_adapter.needs_env:
        return None
    expert, space, actions = expert_adapter.expert, expert_adapter.adapter.expert_space, expert_adapter.adapter.actions
    rows = _distinct_rows(split(space, observations))
    if not answers_freely(expert) and len(rows) > MOST_CALLS:
        rows = np.sort(np.random.default_rng(0).choice(rows, MOST_CALLS, replace=False))
    asked_masks = None if masks is None else masks[rows]
    labeller = StoredLabeller(expert, space, actions.space, expert_adapter.adapter)
    answers, _, _ = labeller.label(take(observations, rows), asked_masks)
    return bool(np.allclose(actions.to_values(answers), actions.to_values(labels[rows]), rtol=1e-4, atol=1e-4))


def _distinct_rows(parts: list[np.ndarray]) -> np.ndarray:
    rows = {b"".join(part[row].tobytes() for part in parts): row for row in range(len(parts[0]))}
    return np.array(sorted(rows.values()))
