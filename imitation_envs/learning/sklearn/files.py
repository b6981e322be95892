"""A policy of estimators in a file, with what it takes to outlast the scikit-learn release that fitted them."""

import contextlib
import warnings

import numpy as np
import sklearn
from gymnasium import Space
from sklearn.exceptions import InconsistentVersionWarning

from imitation_envs.learning.policy_kinds import Part
from imitation_envs.learning.sklearn.estimators import Estimator
from imitation_envs.learning.sklearn.formulas import Formula, Stages
from imitation_envs.learning.sklearn.internals import check_estimators
from imitation_envs.learning.sklearn.policy import EstimatorPolicy
from imitation_envs.learning.trials import trial_observations
from imitation_envs.spaces.types import Batch

type Trials = tuple[Batch, Batch]
"""Some observations, and the actions that the policy gave for them when it was saved."""


def describe(policy: EstimatorPolicy) -> dict[str, object]:
    """The values to store: the estimators, their formulas, and some trials by which to judge either."""
    has_stand_ins = any(isinstance(one, Formula) for one in policy.models)
    trials = None
    if has_stand_ins or all(type(one).__module__.startswith("sklearn.") for one in policy.models):
        # An estimator may refuse made-up observations, which must not stop it being saved.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            observations = trial_observations(policy.observation_space)
            trials = observations, policy.act(observations)
    return {
        "scored": policy.scored,
        "sparse": policy.sparse,
        "accepts_nan": policy.accepts_nan,
        "release": sklearn.__version__,
        "estimators": None if has_stand_ins else policy.estimators,
        "trials": trials,
        "formulas": policy.formulas,
    }


def build(part: Part, observation_space: Space, action_space: Space) -> EstimatorPolicy:
    """The policy, from its estimators if the installed scikit-learn can use them, and else from their formulas."""
    release, trials, formulas = part("release"), part("trials"), part("formulas")
    must_try = release != sklearn.__version__ and trials is not None

    def policy_of(estimators: list[Estimator]) -> EstimatorPolicy:
        check_estimators(estimators)
        policy = EstimatorPolicy(observation_space, action_space, estimators, part("scored"), part("sparse"))
        with contextlib.suppress(KeyError):  # in format 1. A formula cannot tell, as an estimator does
            policy.accepts_nan = bool(part("accepts_nan"))
        if must_try:
            _try(policy, trials)
        if formulas is not None:
            policy.use_formulas(check_on=trials[0] if must_try else None)
        return policy

    if not must_try:
        return policy_of(part("estimators") or _stand_ins(formulas))
    try:
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            return policy_of(part("estimators") or _stand_ins(formulas))
    except Exception as error:
        problem = f"scikit-learn {sklearn.__version__} cannot use the estimators that {release} fitted ({error})"
    if formulas is None:
        raise ValueError(f"{problem}: install scikit-learn=={release}")
    policy = policy_of(_stand_ins(formulas))
    warnings.warn(f"{problem}. The policy acts as before, from their formulas, but cannot be trained on", stacklevel=1)
    return policy


def _stand_ins(formulas: list[Stages | int]) -> list[Formula | int]:
    return [Formula(one) if isinstance(one, list) else one for one in formulas]


def _try(policy: EstimatorPolicy, trials: Trials) -> None:
    observations, actions = trials
    with np.errstate(all="ignore"):
        now, before = policy.actions.to_values(policy.act(observations)), policy.actions.to_values(actions)
    if not np.allclose(now, before, rtol=1e-3, atol=1e-3, equal_nan=True):
        raise ValueError("they act differently")
