"""The interface between the round loop and whatever fits a policy."""

import sys
from abc import ABC, abstractmethod
from typing import Any

from imitation_envs.data.examples import Examples
from imitation_envs.learning.policy import Policy


class Learner(ABC):
    """Subclass it and write `fit` to plug in another framework."""

    def check(self, observation_space: Any, action_space: Any) -> None:  # noqa: B027
        """Raise if these spaces cannot be learnt. It is called before any label is paid for."""

    def begin(self, seed: int) -> None:  # noqa: B027
        """A run starts or resumes."""

    @abstractmethod
    def fit(self, examples: Examples, seed: int) -> Policy:
        """A policy for these labels. Later fits must not change it, as it may turn out to be the best."""

    def adopt(self, policy: Policy) -> None:  # noqa: B027
        """Go back to a policy that `fit` returned: the best one when a run ends, the last when it resumes."""

    def log(self, record: dict[str, Any]) -> None:  # noqa: B027
        """A round's record in the history is complete."""


def as_learner(learner: Any) -> Learner:
    """What `learn` was given, as a `Learner`."""
    if isinstance(learner, type):
        raise TypeError(f"learner must be an instance, as in {learner.__name__}(...), and not the class itself")
    if isinstance(learner, Learner):
        return learner
    sb3 = sys.modules.get("stable_baselines3.common.base_class")  # whoever has a model has imported it
    if sb3 and isinstance(learner, sb3.BaseAlgorithm):
        from imitation_envs.learning.sb3.learner import SB3Learner

        return SB3Learner(learner)
    if {"fit", "predict"} <= set(dir(learner)) | set(dir(type(learner))):  # some hide `predict` until fitted
        from imitation_envs.learning.sklearn.learner import SklearnLearner

        return SklearnLearner(learner)
    found = type(learner).__name__
    raise TypeError(f"learner must be an SB3 model, an estimator with fit and predict, or a Learner, not a {found}")
