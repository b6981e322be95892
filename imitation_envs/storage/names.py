"""Which classes and functions a file may name without the user's trust. No other name is ever imported."""

import functools
import importlib
import re
import sys
from typing import Any

import numpy as np

from imitation_envs.common.lazy import require

# scikit-learn's estimators, but for those that read files.
_ESTIMATORS = (
    r"sklearn\.(calibration|cluster|compose|covariance|cross_decomposition|decomposition|discriminant_analysis|dummy"
    r"|ensemble|feature_selection|frozen|gaussian_process|impute|isotonic|kernel_approximation|kernel_ridge"
    r"|linear_model|manifold|mixture|model_selection|multiclass|multioutput|naive_bayes|neighbors|neural_network"
    r"|pipeline|preprocessing|random_projection|semi_supervised|svm|tree)(\._\w+)?\.\w+"
    r"|sklearn\.ensemble\._hist_gradient_boosting\.(binning|gradient_boosting|predictor)\.\w+"
    r"|sklearn\.(linear_model\._glm\.glm\.\w+|feature_extraction\.text\.TfidfTransformer)"
)
# Classes whose objects are made blank and then given their attributes.
# scipy's distributions must never be among them: they run a text from their state as code.
_CLASSES = (
    rf"{_ESTIMATORS}|sklearn\.(_loss\.(link|loss)|gaussian_process\.kernels|metrics\.(_scorer|_dist_metrics))\.\w+"
    r"|sklearn\.utils\.(_bunch|_metadata_requests|_encode)\.\w+"
    r"|scipy\.(sparse\._cs[rc]\.cs[rc]_(matrix|array)|interpolate\._bsplines\._?BSpline)"
    r"|torch\.nn\.modules\.\w+\.\w+|stable_baselines3\.(common\.torch_layers|(common|dqn|sac|td3)\.policies)\.\w+"
    r"|sb3_contrib\.(common\.maskable|common\.recurrent|tqc|qrdqn)\.policies\.\w+"
    r"|imitation_envs\.learning\.sklearn\.estimators\.Renumbered"
    r"|builtins\.(bool|int|float|list)|numpy\.(bool|u?int\d+|float\d+)"
)
# Functions that estimators and layers hold as settings. Ufuncs are such too.
_FUNCTIONS = (
    r"sklearn\.feature_selection\.\w+\.(f_classif|[fr]_regression|chi2|mutual_info_\w+)"
    r"|sklearn\.metrics\._(classification|ranking|regression)\.\w+_(score|error|loss)"
    r"|sklearn\.metrics\.pairwise\.(\w+_kernel|cosine_similarity)"
    r"|sklearn\.(utils\.validation\.check_array|preprocessing\._data\.normalize)"
    r"|sklearn\.cluster\._kmeans\._kmeans_single_(lloyd|elkan)|numpy\.(mean|median|max|min|sum|clip|nan_to_num)"
    r"|scipy\._lib\.array_api_compat\.numpy\._aliases\.asarray"
    r"|torch\.(nn\.functional\.(relu|leaky_relu|elu|silu)|_C\._nn\.gelu)"
)
# The only ones that are called while a file is read.
_CALLED = (
    r"builtins\.(set|frozenset|slice|complex)|collections\.(OrderedDict|defaultdict|deque)"
    r"|functools\.partial|torch\.device"
    r"|sklearn\.(tree\._tree\.Tree|(neighbors\._(kd|ball)_tree|metrics\._dist_metrics)\.newObj)"
    r"|sklearn\.(_loss\._loss|linear_model\._sgd_fast)\.(__pyx_unpickle_)?[A-Z]\w+"
)
_UFUNC_MODULES = ("numpy", "scipy.special")
_EXTRAS = {"torch": "torch", "stable_baselines3": "sb3", "sb3_contrib": "sb3"}

# Whoever trusts one of these libraries' estimators trusts the model that it fits.
_FITTED_MODELS = {"xgboost.sklearn": "xgboost.core.Booster", "lightgbm.sklearn": "lightgbm.basic.Booster"}

# Where release 0.1 had what a user's own policy may hold, and where each is now.
_MOVED = {
    "common.actions.Actions": "spaces.actions.Actions",
    "common.normalizer.Normalizer": "spaces.normalizer.Normalizer",
    "common.observations.Batcher": "spaces.nested.Batcher",
    "common.observations.Features": "spaces.features.Features",
    "common.observations.one_hot": "spaces.features.one_hot",
    "learning.formulas.Formula": "learning.sklearn.formulas.Formula",
    "learning.policy.NetworkPolicy": "learning.network.NetworkPolicy",
    "learning.policy.forward": "learning.network.forward",
    "learning.sklearn_learner.SklearnLearner": "learning.sklearn.learner.SklearnLearner",
    "learning.sklearn_policy.EstimatorPolicy": "learning.sklearn.policy.EstimatorPolicy",
}
MOVED = {f"imitation_envs.{old}": f"imitation_envs.{new}" for old, new in _MOVED.items()}


def name_of(thing: object) -> str:
    """The dotted name of a class or a function."""
    if isinstance(thing, np.ufunc):  # these do not always know their module
        name = thing.__name__
        for home in _UFUNC_MODULES:
            if getattr(sys.modules.get(home), name, None) is thing:
                return f"{home}.{name}"
    module = getattr(thing, "__module__", None)
    if module == "_loss":  # as Cython misnames it
        module = "sklearn._loss._loss"
    return f"{module}.{getattr(thing, '__qualname__', thing)}"


def current_name(name: str) -> str:
    """Today's name for what an earlier release of this package had under this one."""
    return MOVED.get(name, name)


def trusted_with(name: str) -> list[str]:
    """The other names that trust in this one covers."""
    module = name.rpartition(".")[0]
    return [_FITTED_MODELS[module]] if module in _FITTED_MODELS else []


def is_listed(name: str) -> bool:
    """Whether the name is on any of the lists. It imports nothing."""
    return bool(re.fullmatch(f"{_CALLED}|{_FUNCTIONS}|{_CLASSES}", name))


@functools.cache
def known(name: str, called: bool = False) -> Any:
    """What this dotted name stands for, or None if it needs the user's trust.

    Args:
        name: the dotted name.
        called: whether it would be called while the file is read, which far fewer may be.
    """
    module, _, attribute = name.rpartition(".")
    if not called and module in _UFUNC_MODULES:
        ufunc = vars(importlib.import_module(module)).get(attribute)
        if isinstance(ufunc, np.ufunc):
            return ufunc
    if not (re.fullmatch(_CALLED, name) if called else is_listed(name)):
        return None
    library = name.partition(".")[0]
    if library in _EXTRAS:
        require(library, _EXTRAS[library])
    try:
        found = getattr(importlib.import_module(module), attribute)
    except ImportError, AttributeError:
        raise ValueError(f"it needs {name}, which the installed release of that library does not have") from None
    if name_of(found) != name:  # a module also holds what it has imported
        return None
    return found if isinstance(found, type) or re.fullmatch(f"{_CALLED}|{_FUNCTIONS}", name) else None
