"""Datasets, policies, learners and evaluation. Subclass `Learner` and `Policy` to plug in another framework."""

from imitation_envs.common.lazy import lazy_names

__getattr__, __all__ = lazy_names(
    __name__,
    {
        "Examples": "learner",
        "Learner": "learner",
        "Policy": "policy",
        "SB3Learner": "sb3.learner",
        "SklearnLearner": "sklearn.learner",
    },
)
