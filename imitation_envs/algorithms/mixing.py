"""What SMILe and SEARN share: a mixture of the expert and one new policy from each round."""

import numpy as np

from imitation_envs.common.checks import check_share
from imitation_envs.learning.composites import MixturePolicy
from imitation_envs.learning.policy import Policy


def check_alpha(alpha: float) -> float:
    """The weight that a new member takes, if it is one."""
    if check_share("alpha", alpha) == 0:
        raise ValueError("alpha must be above 0, or no policy ever takes weight from the expert")
    return alpha


def mixture(members: list[Policy], weights: np.ndarray) -> MixturePolicy:
    """The members without the expert, their weights renormalised."""
    return MixturePolicy(members, weights / weights.sum())
