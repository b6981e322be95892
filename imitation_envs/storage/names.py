"""Which classes and functions a file may name without the user's trust. No other name is ever imported."""

import functools
import importlib
import re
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
_CLASSES = (
    rf"{_ESTIMATORS}|sklearn\.(_loss\.(link|loss)|gaussian_process\.kernels|metrics\.(_scorer|_dist_metrics))\.\w+"
    r"|sklearn\.utils\.(_bunch|_metadata_requests|_encode)\.\w+"
    r"|scipy\.(sparse\._cs[rc]\.cs[rc]_(matrix|array)|interpolate\._bsplines\.BSpline)"
    r"|torch\.nn\.modules\.\w+\.\w+|stable_baselines3\.(common\.torch_layers|(common|dqn|sac|td3)\.policies)\.\w+"
    r"|builtins\.(bool|int|float|list)|numpy\.(bool|u?int\d+|float\d+)"
)
# Functions that estimators hold as settings. NumPy's ufuncs are such too.
_FUNCTIONS = (
    r"sklearn\.feature_selection\.\w+\.(f_classif|f_regression|chi2|mutual_info_\w+)"
    r"|sklearn\.metrics\._(classification|ranking|regression)\.\w+_(score|error|loss)"
    r"|sklearn\.cluster\._kmeans\._kmeans_single_(lloyd|elkan)|numpy\.(mean|median|max|min|sum)"
    r"|scipy\._lib\.array_api_compat\.numpy\._aliases\.asarray"
)
# The only ones that are called while a file is read.
_CALLED = (
    r"builtins\.(set|frozenset|slice|complex)|collections\.(OrderedDict|defaultdict|deque)|torch\.device"
    r"|sklearn\.(tree\._tree\.Tree|(neighbors\._(kd|ball)_tree|metrics\._dist_metrics)\.newObj)"
    r"|sklearn\.(_loss\._loss|linear_model\._sgd_fast)\.(__pyx_unpickle_)?[A-Z]\w+"
)


def name_of(thing: Any) -> str:
    if isinstance(thing, np.ufunc) and vars(np).get(name := thing.__name__) is thing:
        return f"numpy.{name}"
    module = getattr(thing, "__module__", None)
    return f"{'sklearn._loss._loss' if module == '_loss' else module}.{getattr(thing, '__qualname__', thing)}"


@functools.cache
def known(name: str, called: bool = False) -> Any:
    """What this dotted name stands for, or None if it needs the user's trust."""
    module, _, attribute = name.rpartition(".")
    if not called and module == "numpy" and isinstance(vars(np).get(attribute), np.ufunc):
        return vars(np)[attribute]
    function = re.fullmatch(_CALLED if called else f"{_CALLED}|{_FUNCTIONS}", name)
    if not function and (called or not re.fullmatch(_CLASSES, name)):
        return None
    if module.startswith(("stable_baselines3", "torch")):
        require("stable_baselines3", "sb3")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except ImportError, AttributeError:
        raise ValueError(f"it needs {name}, which the installed release of that library does not have") from None
    # A module also holds what it has imported, under names that are not their own.
    return found if name_of(found) == name and (function or isinstance(found, type)) else None
