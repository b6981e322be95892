"""Standard units for an estimator that fails on its own labels because of the units of its inputs."""

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from imitation_envs.data.examples import Examples
from imitation_envs.learning.policy import Inputs, Policy
from imitation_envs.learning.sklearn.estimator_formulas import LINEAR, NETWORKS
from imitation_envs.learning.sklearn.estimators import Estimator, inner_model, is_search
from imitation_envs.learning.sklearn.formulas import for_raw_inputs
from imitation_envs.learning.sklearn.settings import is_changed

LEAST_GAIN = 0.1  # for which standard units are used, as a share of the error of guessing
_LEAST_SHARE = 0.25  # of the first fit's error that they must remove too
_JUDGED_ROWS = 1000  # on which an error is measured
_SENSITIVE = ("linear_model", "svm", "neighbors", "neural_network", "kernel_ridge", "gaussian_process")
_IN_INPUT_UNITS = ("alpha", "alphas", "C", "Cs", "gamma", "radius", "kernel_params", "metric_params")
_USUAL_SPREADS = 0.5, 2  # of a column that standard units would hardly change


def depends_on_units(estimator: Estimator) -> bool:
    """Whether it is one of scikit-learn's models that do. A pipeline is not: its steps are the user's own choice."""
    return type(inner_model(estimator)).__module__.startswith(tuple(f"sklearn.{name}." for name in _SENSITIVE))


def is_tied_to_units(estimator: Estimator) -> bool:
    """Whether the user has set or searched a penalty or a length, which would mean another thing in other units."""
    model = inner_model(estimator)
    has_own_kernel = not isinstance(getattr(model, "kernel", None), str | None)
    return is_search(estimator) or has_own_kernel or any(is_changed(model, name) for name in _IN_INPUT_UNITS)


def relative_error(policy: Policy, examples: Examples) -> float:
    """The policy's loss on some of the labels, as a share of that of guessing: of giving another row's label."""
    sample, actions = examples.sample(_JUDGED_ROWS), policy.actions
    labels = actions.pack(examples.actions(sample))
    rng = np.random.default_rng(0)
    guessing = actions.losses(rng.permutation(labels), labels).mean()
    inputs = Inputs(examples.observations(sample), np.zeros(len(sample), int), rng, examples.masks(sample))
    chosen, _ = policy.step(inputs, ())
    loss = actions.losses(chosen, labels).mean()
    return loss / guessing if guessing else 0.0


def is_clearly_better(error: float, than: float) -> bool:
    """Whether one `relative_error` is so far below another that it is worth a change of units."""
    return than - error > max(LEAST_GAIN, _LEAST_SHARE * than)


def scaler_for(estimator: Estimator, inputs: np.ndarray, continuous: np.ndarray) -> StandardScaler | None:
    """A scaler fitted to the continuous columns, which leaves the others alone. None if it would change little."""
    has_intercept = getattr(inner_model(estimator), "fit_intercept", True)
    scaler = StandardScaler(with_mean=has_intercept).fit(inputs)
    scaler.mean_[~continuous], scaler.scale_[~continuous] = 0, 1
    low, high = _USUAL_SPREADS
    is_unusual = (scaler.scale_ < low) | (scaler.scale_ > high) | (np.abs(scaler.mean_) > high)
    return scaler if is_unusual.any() else None


def behind(scaler: StandardScaler, fitted: Estimator) -> Estimator:
    """An estimator of raw inputs, from one fitted to scaled ones. Where its weights can take the scaler in, itself."""
    centre = scaler.mean_ if scaler.with_mean else np.zeros_like(scaler.scale_)
    if isinstance(fitted, int):
        return fitted
    if type(fitted) in LINEAR:
        weights, bias = for_raw_inputs(np.atleast_2d(fitted.coef_).T, fitted.intercept_, centre, scaler.scale_)
        fitted.coef_ = weights.T.reshape(fitted.coef_.shape)
        if scaler.with_mean:
            fitted.intercept_ = bias.reshape(np.shape(fitted.intercept_))[()]
    elif type(fitted) in NETWORKS:
        first_layer = for_raw_inputs(fitted.coefs_[0], fitted.intercepts_[0], centre, scaler.scale_)
        fitted.coefs_[0], fitted.intercepts_[0] = first_layer
    else:
        return make_pipeline(scaler, fitted)
    return fitted
