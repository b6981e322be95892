"""What SMILe and SEARN share: a mixture of the expert and one new policy from each round."""

from collections.abc import Callable

import numpy as np

from imitation_envs.common.checks import check_share
from imitation_envs.learning.composites import MixturePolicy, members_of
from imitation_envs.learning.policy import Policy
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers.hooks import StepHook


def check_alpha(alpha: float) -> None:
    if check_share("alpha", alpha) == 0:
        raise ValueError("alpha must be above 0, or no policy ever takes weight from the expert")


def grow_mixture(
    loop: Trainer, alpha: float, weigh: Callable[[np.ndarray], np.ndarray], rule: StepHook | None = None
) -> Policy | None:
    """Collect with the current mixture, in which the expert keeps (1 - α)^n, and add a member fitted to that data.

    `weigh` gives the weights of members 1 to n. The result leaves the expert out, and is renormalised.
    """
    members = members_of(loop.policy)
    loop.collect(loop.policy, (1 - alpha) ** len(members), rule)
    if (member := loop.fit(this_round_only=True)) is None:
        return None
    weights = weigh(np.arange(1, len(members) + 2))
    return MixturePolicy([*members, member], weights / weights.sum())
