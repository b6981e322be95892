"""Policies and learners. Subclass `Learner` and `Policy` to plug in another framework."""

from typing import TYPE_CHECKING

from imitation_envs.common.lazy import lazy_names
from imitation_envs.data.examples import Examples as Examples

if TYPE_CHECKING:
    from imitation_envs.learning.history import History as History
    from imitation_envs.learning.learner import Learner as Learner
    from imitation_envs.learning.policy import Policy as Policy
    from imitation_envs.learning.sb3.learner import SB3Learner as SB3Learner
    from imitation_envs.learning.sklearn.learner import SklearnLearner as SklearnLearner
    from imitation_envs.learning.torch.learner import TorchLearner as TorchLearner

__getattr__, __all__ = lazy_names(
    __name__,
    {
        "Examples": "learner",
        "History": "history",
        "Learner": "learner",
        "Policy": "policy",
        "SB3Learner": "sb3.learner",
        "SklearnLearner": "sklearn.learner",
        "TorchLearner": "torch.learner",
    },
)
