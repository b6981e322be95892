"""A policy of estimators in a file, with what it takes to outlast the scikit-learn release that fitted them."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn
from gymnasium import spaces
from sklearn.exceptions import InconsistentVersionWarning

from imitation_envs.learning.sklearn.estimator_formulas import stages_of
from imitation_envs.learning.sklearn.formulas import Formula
from imitation_envs.learning.sklearn.internals import check_estimators
from imitation_envs.learning.sklearn.policy import EstimatorPolicy
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import join, leaves

_MOST_TRIALS, _LEAST_TRIALS, _TRIAL_NUMBERS = 32, 4, 1 << 14


def describe(policy: EstimatorPolicy) -> dict[str, Any]:
    """Besides the estimators: some trial observations with their actions, and formulas that give those too."""
    models = [one for one in policy.estimators if not np.isscalar(one)]
    stand_ins = any(isinstance(one, Formula) for one in models)
    parts: dict[str, Any] = {"scored": policy.scored, "sparse": policy.sparse, "release": sklearn.__version__}
    parts |= {"estimators": None if stand_ins else policy.estimators, "trials": None, "formulas": None}
    if stand_ins or all(type(one).__module__.startswith("sklearn.") for one in models):
        # An estimator may refuse made-up observations, or have no formula. Neither may stop it being saved.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            observations = _trial_observations(policy.observation_space)
            parts["trials"] = trials = observations, policy.act(observations)
            formulas = [one if np.isscalar(one) else stages_of(one) for one in policy.estimators]
            flags = policy.scored, policy.sparse
            _try(EstimatorPolicy(policy.observation_space, policy.action_space, _stand_ins(formulas), *flags), trials)
            parts["formulas"] = formulas
    return parts


def build(part: Callable[[str], Any], observation_space: Any, action_space: Any) -> EstimatorPolicy:
    def policy_of(estimators: list[Any]) -> EstimatorPolicy:
        check_estimators(estimators)
        return EstimatorPolicy(observation_space, action_space, estimators, part("scored"), part("sparse"))

    release, trials = part("release"), part("trials")
    if release == sklearn.__version__ or trials is None:
        return policy_of(part("estimators") or _stand_ins(part("formulas")))
    try:
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            return _try(policy_of(part("estimators") or _stand_ins(part("formulas"))), trials)
    except Exception as error:
        problem = f"scikit-learn {sklearn.__version__} cannot use the estimators that {release} fitted ({error})"
    if (formulas := part("formulas")) is None:
        raise ValueError(f"{problem}: install scikit-learn=={release}")
    policy = _try(policy_of(_stand_ins(formulas)), trials)
    warnings.warn(f"{problem}. The policy acts as before, from their formulas, but cannot be trained on", stacklevel=1)
    return policy


def _stand_ins(formulas: list[Any]) -> list[Any]:
    return [Formula(one) if isinstance(one, list) else one for one in formulas]


def _try(policy: EstimatorPolicy, trials: tuple[Any, np.ndarray]) -> EstimatorPolicy:
    observations, actions = trials
    with np.errstate(all="ignore"):
        if not np.allclose(policy.act(observations), actions, rtol=1e-3, atol=1e-3, equal_nan=True):
            raise ValueError("they act differently")
    return policy


def _trial_observations(space: Any) -> Any:
    """The same every time. Real numbers come in many sizes, since a space's bounds say little about what is usual."""
    rng, parts = np.random.default_rng(0), []
    rows = min(_MOST_TRIALS, max(_LEAST_TRIALS, _TRIAL_NUMBERS // sum(map(spaces.flatdim, leaves(space)))))
    for leaf in map(Actions, leaves(space)):
        low, high = (np.clip(bound.astype(float), -255, 255) for bound in (leaf.low, leaf.high))
        values = rng.uniform(low, high, (rows, leaf.width))
        if leaf.dtype.kind == "f":
            values *= np.geomspace(1, np.minimum(1, 0.1 / np.maximum(high - low, 0.1)), rows)
        parts.append(leaf.from_values(values))
    return join(space, parts)
