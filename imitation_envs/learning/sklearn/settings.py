"""Which of an estimator's settings its formula is known to agree with."""

import functools
import inspect

from imitation_envs.learning.sklearn.estimators import Estimator

# These act only on the fit, or else the formula of each estimator that has them looks at them.
_KNOWN_NAMES = (
    # any estimator
    "class_weight copy copy_X cv early_stopping max_iter n_iter_no_change n_jobs random_state scoring shuffle tol "
    "validation_fraction verbose warm_start "
    # linear models
    "C Cs alpha alpha_1 alpha_2 alpha_per_target alphas average dual eps epsilon eta0 fit_intercept gcv_mode "
    "intercept_scaling l1_ratio l1_ratios lambda_1 lambda_2 learning_rate link loss multi_class n_nonzero_coefs "
    "penalty positive power power_t precompute priors quantile refit selection shrinkage solver store_cv_results "
    "use_legacy_attributes "
    # networks
    "activation batch_size beta_1 beta_2 hidden_layer_sizes learning_rate_init max_fun momentum nesterovs_momentum "
    # trees
    "bootstrap bootstrap_features ccp_alpha criterion init interaction_cst l2_regularization max_bins max_depth "
    "max_features max_leaf_nodes max_samples min_impurity_decrease min_samples_leaf min_samples_split "
    "min_weight_fraction_leaf monotonic_cst n_estimators oob_score splitter subsample "
    # support vectors and neighbours
    "algorithm break_ties cache_size coef0 decision_function_shape degree gamma kernel leaf_size metric n_neighbors "
    "nu p probability shrinking weights "
    # pipelines and their steps
    "clip estimator feature_range fill_value include_bias interaction_only iterated_power k keep_empty_features memory "
    "n_components n_iter percentile quantile_range score_func steps strategy svd_solver threshold unit_variance whiten "
    "with_centering with_mean with_scaling with_std"
)
_KNOWN = frozenset(_KNOWN_NAMES.split())


class NoFormula(Exception):
    """We know no formula for an estimator. The message is its name, with the setting that is the cause."""


def require_setting(estimator: Estimator, name: str, *known: object) -> None:
    """Raise `NoFormula` unless this attribute has one of the known values."""
    value = getattr(estimator, name)
    if value not in known:
        raise NoFormula(f"{type(estimator).__name__} with {name.rstrip('_')}={value!r}")


def is_changed(estimator: Estimator, name: str) -> bool:
    """Whether the estimator has this setting, and it is not at its default."""
    kind: type = type(estimator)
    if name not in _defaults(kind):
        return False
    default = _defaults(kind)[name]
    value = getattr(estimator, name, default)
    return value is not default and repr(value) != repr(default)


def unknown_settings(estimator: Estimator) -> list[str]:
    """The settings that were changed and may alter what `predict` computes. A later release's new ones are such."""
    kind: type = type(estimator)
    return [name for name in _defaults(kind) if name not in _KNOWN and is_changed(estimator, name)]


@functools.cache
def _defaults(kind: type) -> dict[str, object]:
    return {name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()}
