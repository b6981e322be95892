"""One step of a batch of sub-envs."""

from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from imitation_envs.spaces.types import Batch, Flags


@dataclass(slots=True)
class Step:
    """One step of a batch of sub-envs, filled in as it happens. Its actions are packed."""

    obs: Batch  # the learner's view
    live: Flags  # the sub-envs whose action is played
    learner_action: np.ndarray
    expert_action: np.ndarray
    executed_action: np.ndarray
    query_mask: Flags  # where the expert is to be asked
    expert_queried: Flags  # where it answered
    labelled: Flags  # where `expert_action` is stored as a label
    expert_acted: Flags
    round: int
    # Only where there is such a thing:
    action_mask: np.ndarray | None = None
    expert_obs: Batch | None = None
    weight: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    late: dict[int, Future] | None = None  # by sub-env, the answers that are on their way
    rollout_queries: int = 0  # expert calls that a hook made for this step
    # Once the env has stepped:
    next_obs: Batch | None = None  # before any reset
    reward: ArrayLike = 0.0
    terminated: ArrayLike = False
    truncated: ArrayLike = False
