"""The formulas of trees and their ensembles. Each is a sum over trees of the value of a leaf."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn import ensemble, tree

from imitation_envs.learning.sklearn import internals
from imitation_envs.learning.sklearn.estimators import Estimator, classifies
from imitation_envs.learning.sklearn.formulas import Stage, Stages, run
from imitation_envs.learning.sklearn.settings import NoFormula, require_setting, unknown_settings

_TREES = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, tree.ExtraTreeClassifier, tree.ExtraTreeRegressor)
_PLAIN_LOSSES = ("log_loss", "exponential", "squared_error", "absolute_error", "huber", "quantile")
_LOG_LINK_LOSSES = ("poisson", "gamma")


class _Nodes(NamedTuple):
    """One tree, with an entry of each array for each node."""

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    nan_goes_left: np.ndarray
    values: np.ndarray


_DTYPES = ("i4", "i4", "i4", "f8", "?", "f8")


def _nodes(member: Estimator) -> _Nodes:
    fitted = member.tree_
    splits = fitted.children_left, fitted.children_right, fitted.feature, fitted.threshold, fitted.missing_go_to_left
    return _Nodes(*splits, fitted.value.reshape(fitted.node_count, -1))


def _sum_of_trees(trees: list[_Nodes], scale: float, outputs: int | None = None, precision: str = "f4") -> Stage:
    """If the trees have one value a leaf and there are more outputs, they take turns to add to each."""
    sizes = [len(nodes.left) for nodes in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    columns = [np.concatenate(column, dtype=dtype, casting="unsafe") for column, dtype in zip(zip(*trees), _DTYPES)]
    return ["trees", roots, columns, precision, scale, np.zeros(outputs or trees[0].values.shape[1])]


def _mean_of_trees(model: Estimator, trees: list[_Nodes]) -> Stages:
    stages = [_sum_of_trees(trees, 1 / len(trees))]
    return [*stages, ["log"]] if classifies(model) else stages


def _forest(model: Estimator) -> Stages:
    members = getattr(model, "estimators_", [model])
    return _mean_of_trees(model, [_nodes(member) for member in members])


def _require_plain_trees(model: Estimator) -> None:
    first = model.estimators_[0]
    if type(first) not in _TREES or unknown_settings(first):
        raise NoFormula(f"{type(model).__name__} of {first!r}")


def _bagging(model: Estimator) -> Stages:
    _require_plain_trees(model)
    trees = []
    for member, features in zip(model.estimators_, model.estimators_features_):
        nodes = _nodes(member)
        values = nodes.values
        if classifies(model):  # a member may not have met every class
            values = values @ np.eye(model.n_classes_)[member.classes_]
        trees.append(nodes._replace(feature=features[np.maximum(nodes.feature, 0)], values=values))
    return _mean_of_trees(model, trees)


def _ada_boost(model: ensemble.AdaBoostClassifier) -> Stages:
    """Each member gives its weight to one class, and takes as much from the others together."""
    _require_plain_trees(model)
    trees = []
    for member, weight in zip(model.estimators_, model.estimator_weights_):
        nodes = _nodes(member)
        chosen = member.classes_[nodes.values.argmax(1), None] == model.classes_
        trees.append(nodes._replace(values=np.where(chosen, weight, -weight / (model.n_classes_ - 1))))
    return [_sum_of_trees(trees, 1 / model.estimator_weights_.sum())]


def _gradient_boosting(model: Estimator) -> Stages:
    require_setting(model, "init", None, "zero")
    trees = [_nodes(member) for member in model.estimators_.flat]
    return _boosted(model, _sum_of_trees(trees, model.learning_rate, model.n_trees_per_iteration_))


def _histogram_boosting(model: Estimator) -> Stages:
    trees = [_Nodes(*columns) for columns in internals.histogram_trees(model)]
    return _boosted(model, _sum_of_trees(trees, 1.0, model.n_trees_per_iteration_, precision="f8"))


def _boosted(model: Estimator, trees: Stage) -> Stages:
    """The trees add to a first guess, which is what they leave unexplained at any one point."""
    require_setting(model, "loss", *_PLAIN_LOSSES, *_LOG_LINK_LOSSES)
    has_log_link = model.loss in _LOG_LINK_LOSSES
    origin = np.zeros((1, model.n_features_in_))
    total = np.ravel(model.decision_function(origin) if classifies(model) else model.predict(origin))
    first_guess = (np.log(total) if has_log_link else total) - run(origin, [trees])[0]
    stages = [[*trees[:-1], first_guess]]
    return [*stages, ["exp"]] if has_log_link else stages


FORMULAS: dict[type, Callable[[Estimator], Stages]] = {
    **dict.fromkeys(_TREES, _forest),
    ensemble.RandomForestClassifier: _forest,
    ensemble.RandomForestRegressor: _forest,
    ensemble.ExtraTreesClassifier: _forest,
    ensemble.ExtraTreesRegressor: _forest,
    ensemble.BaggingClassifier: _bagging,
    ensemble.BaggingRegressor: _bagging,
    ensemble.AdaBoostClassifier: _ada_boost,
    ensemble.GradientBoostingClassifier: _gradient_boosting,
    ensemble.GradientBoostingRegressor: _gradient_boosting,
    ensemble.HistGradientBoostingClassifier: _histogram_boosting,
    ensemble.HistGradientBoostingRegressor: _histogram_boosting,
}
