"""TEMPORARY: the old home of two names."""

from imitation_envs.experts.adapters.estimators import EstimatorAdapter
from imitation_envs.experts.adapters.vec_normalize import surely_normalised

__all__ = ["EstimatorAdapter", "surely_normalised"]
