"""Telling what kind of learner a user has passed."""

import sys
from typing import TYPE_CHECKING, Any, Protocol, cast

from imitation_envs.learning.learner import Learner

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from torch import nn


class Estimator(Protocol):
    """Anything with scikit-learn's two methods."""

    def fit(self, features: Any, targets: Any, /) -> object:
        """Learn the targets from rows of features."""

    def predict(self, features: Any, /) -> object:
        """A target for each row of features."""


type LearnerLike = Learner | Estimator | BaseAlgorithm | nn.Module | None
"""What `learn` takes as its learner."""


def as_learner(learner: LearnerLike) -> Learner:
    """What `learn` was given, as a `Learner`. A framework is imported only for a learner of its own."""
    if isinstance(learner, type):
        raise TypeError(f"learner must be an instance, as in {learner.__name__}(...), and not the class itself")
    if isinstance(learner, Learner):
        return learner
    if learner is None:
        from imitation_envs.learning.default.learner import DefaultLearner

        return DefaultLearner()
    if _is_instance(learner, "stable_baselines3.common.base_class", "BaseAlgorithm"):
        from imitation_envs.learning.sb3.learner import SB3Learner

        return SB3Learner(cast("BaseAlgorithm", learner))
    if _is_instance(learner, "torch.nn", "Module"):
        from imitation_envs.learning.torch.learner import TorchLearner

        return TorchLearner(cast("nn.Module", learner))
    if {"fit", "predict"} <= set(dir(learner)) | set(dir(type(learner))):  # some hide `predict` until fitted
        from imitation_envs.learning.sklearn.learner import SklearnLearner

        return SklearnLearner(learner)
    raise TypeError(
        "learner must be an SB3 model, a torch module, an estimator with fit and predict, or a Learner, "
        f"not a {type(learner).__name__}"
    )


def _is_instance(value: object, module: str, name: str) -> bool:
    """Whoever has such a value has imported its module."""
    return sys.modules.get(module) is not None and isinstance(value, getattr(sys.modules[module], name))
