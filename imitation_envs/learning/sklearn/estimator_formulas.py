"""The formula of each of scikit-learn's common estimators."""

import contextlib
import itertools
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import decomposition, ensemble, impute, multiclass, neighbors, preprocessing, svm, tree
from sklearn.pipeline import Pipeline

from imitation_envs.learning.sklearn.estimators import classifies, final_step, layers_of
from imitation_envs.learning.sklearn.formulas import Formula, Stages, run

_SCALERS = (
    *(preprocessing.StandardScaler, preprocessing.MinMaxScaler),
    *(preprocessing.MaxAbsScaler, preprocessing.RobustScaler),
)
_TREES = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
_FORESTS = (
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
)
_BOOSTING = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_HISTOGRAMS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
_NEIGHBOURS = (neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor)
_KERNELS = (svm.SVC, svm.NuSVC, svm.SVR, svm.NuSVR)


def stages_of(estimator: Any) -> Stages:
    """Raises NotImplementedError for a kind of estimator that has no formula."""
    if isinstance(estimator, Formula):
        return estimator.stages
    if not classifies(estimator):
        return _outputs(estimator)
    last = final_step(estimator)
    if getattr(last, "out_activation_", None) == "logistic" and last.n_outputs_ > 1:  # an output for each button
        return [*_outputs(estimator), ["signs", np.arange(2)]]
    return [*_outputs(estimator), ["largest", estimator.classes_]]


def quick_on_few_rows(estimator: Any) -> Any:
    """An ensemble's formula walks all its trees at once, where scikit-learn makes a call for each."""
    if type(estimator) in _FORESTS + _HISTOGRAMS:
        with contextlib.suppress(NotImplementedError):
            return Formula(stages_of(estimator))
    return estimator


def _outputs(one: Any) -> Stages:
    """The stages up to a transformer's features, a regressor's values or a classifier's scores."""
    kind = type(one)
    if kind is Pipeline:
        return [stage for _, step in one.steps if step not in (None, "passthrough") for stage in _outputs(step)]
    if hasattr(one, "best_estimator_"):
        return _outputs(one.best_estimator_)
    if kind in _SCALERS and not getattr(one, "clip", False):
        at_zero, at_one = one.transform(np.outer([0.0, 1.0], np.ones(one.n_features_in_)))
        return [["scale", at_one - at_zero, at_zero]]
    if kind is impute.SimpleImputer and np.isnan(one.missing_values) and not one.add_indicator:
        return [["fill", one.statistics_]]
    if kind is preprocessing.PolynomialFeatures:
        return [["powers", one.powers_]]
    if kind is decomposition.PCA and not one.whiten:
        return [["layers", [(one.components_.T, -one.mean_ @ one.components_.T, "identity")]]]
    if kind in _TREES or kind in _FORESTS:
        trees = [_nodes(part.tree_) for part in getattr(one, "estimators_", [one])]
        return [_sum_of_trees(trees, "f4", 1 / len(trees), np.zeros(trees[0][-1].shape[1]))]
    if kind in _BOOSTING or kind in _HISTOGRAMS:
        return [_boosted(one)]
    if getattr(one, "_sparse", False) or scipy.sparse.issparse(getattr(one, "_fit_X", None)):
        raise NotImplementedError("its sparse rows would take too much room")
    if kind in _NEIGHBOURS and one.effective_metric_ == "euclidean" and one.weights in ("uniform", "distance"):
        targets = np.eye(len(one.classes_), dtype=bool)[one._y] if classifies(one) else one._y
        return [["neighbours", one._fit_X, targets, one.n_neighbors, one.weights == "distance"]]
    if kind in _KERNELS and one.kernel in ("linear", "poly", "rbf", "sigmoid"):
        return _support_vectors(one)
    if kind in (multiclass.OneVsOneClassifier, multiclass.OneVsRestClassifier):
        stages = [["side_by_side", list(map(_outputs, one.estimators_))]]
        votes = kind is multiclass.OneVsOneClassifier and len(one.classes_) > 2
        return [*stages, ["votes", len(one.classes_), True]] if votes else stages
    if layers := layers_of(one, 0):
        return [["layers", layers]]
    raise NotImplementedError(kind.__name__)


def _nodes(one: Any) -> list[np.ndarray]:
    columns = [one.children_left, one.children_right, one.feature, one.threshold, one.missing_go_to_left]
    return [*columns, one.value.reshape(one.node_count, -1)]


def _sum_of_trees(trees: list[list[np.ndarray]], precision: str, scale: float, bias: np.ndarray) -> list[Any]:
    sizes = [len(nodes[0]) for nodes in trees]
    dtypes = ("i4", "i4", "i4", "f8", "?", "f8")
    columns = [np.concatenate(column, dtype=dtype, casting="unsafe") for column, dtype in zip(zip(*trees), dtypes)]
    return ["trees", np.cumsum([0, *sizes[:-1]]), columns, precision, scale, bias]


def _boosted(one: Any) -> list[Any]:
    origin = np.zeros((1, one.n_features_in_))
    at_origin = np.ravel(one.decision_function(origin) if classifies(one) else one.predict(origin))
    if type(one) in _BOOSTING and one.init in (None, "zero"):
        trees = [_nodes(part.tree_) for part in one.estimators_.flat]
        stage = _sum_of_trees(trees, "f4", one.learning_rate, 0 * at_origin)
    elif type(one) in _HISTOGRAMS and one.is_categorical_ is None and one.loss not in ("poisson", "gamma"):
        fields = ("left", "right", "feature_idx", "num_threshold", "missing_go_to_left")
        tables = [part.nodes for part in itertools.chain(*one._predictors)]
        trees = [[*(nodes[field] for field in fields), nodes["value"][:, None]] for nodes in tables]
        stage = _sum_of_trees(trees, "f8", 1.0, 0 * at_origin)
    else:
        raise NotImplementedError(type(one).__name__)
    return [*stage[:-1], at_origin - run(origin, [stage])[0]]


def _support_vectors(one: Any) -> Stages:
    kernel = ["kernel", one.support_vectors_, one.kernel, one._gamma, one.coef0, one.degree]
    dual = one.dual_coef_
    if len(dual) == 1:
        return [kernel, ["layers", [(dual.T, one.intercept_, "identity")]]]
    owner = np.repeat(np.arange(len(one.classes_)), one.n_support_)
    pairs = itertools.combinations(range(len(one.classes_)), 2)
    weights = np.stack([dual[j - 1] * (owner == i) + dual[i] * (owner == j) for i, j in pairs], axis=1)
    return [kernel, ["layers", [(-weights, -one.intercept_, "identity")]], ["votes", len(one.classes_), one.break_ties]]
