"""All our uses of scikit-learn's private names: what formulas read, and checks on the estimators that a file holds.

Nothing private is imported, so a name that moves or goes fails only the estimator that has it.
"""

import collections
import itertools
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse
import sklearn
from scipy.interpolate import BSpline
from sklearn import ensemble, neighbors, svm

from imitation_envs.learning.sklearn.estimators import Estimator, Matrix

_LEAF = -1  # in the place of a child
_BITSET_WORDS = 8  # in a set of categories
_GRADIENT_BOOSTING = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_HISTOGRAM_BOOSTING = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
_FORESTS = (
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, ensemble.RandomTreesEmbedding),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
)
_KERNEL_MACHINES = (svm.SVC, svm.NuSVC, svm.SVR, svm.NuSVR, svm.OneClassSVM)


def stored_rows(neighbours: Estimator) -> tuple[Matrix, np.ndarray]:
    """The inputs that a nearest-neighbours model was fitted to, and their targets or their classes' ranks."""
    return neighbours._fit_X, neighbours._y


def kernel_gamma(machine: Estimator) -> float:
    """The number that a support vector machine's `gamma` came to."""
    return machine._gamma


def histogram_trees(boosting: Estimator) -> Iterator[list[np.ndarray]]:
    """For each tree, its nodes' children, features, thresholds, sides for NaN and values."""
    for predictor in itertools.chain(*boosting._predictors):
        splits = [predictor.nodes[name] for name in ("left", "right", "feature_idx", "num_threshold")]
        yield [*splits, predictor.nodes["missing_go_to_left"], predictor.nodes["value"][:, None]]


def check_estimators(root: object) -> None:
    """Raise a ValueError if anything inside would send a prediction outside its arrays, or round in circles.

    Compiled code indexes into these arrays without looking. So what cannot be checked is refused too.
    """
    for value, attribute, features in reversed(list(_contents(root))):  # parts first, as a holder's check may run them
        name = type(value).__name__
        try:
            sound = _is_sound(value, attribute, features)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"its {name} cannot be checked under scikit-learn {sklearn.__version__}") from error
        if not sound:
            raise ValueError(f"the arrays of its {name} are damaged")


def _contents(root: object) -> Iterator[tuple[object, str, int]]:
    """Each value inside, with the attribute that holds it and the number of features that it will be given."""
    waiting, seen = [(root, "", 0, False)], set()
    while waiting:
        value, attribute, features, trusts_holder = waiting.pop()
        key = id(value), attribute, features, trusts_holder
        if key in seen:
            continue
        seen.add(key)
        yield value, attribute, features
        waiting += [(item, attribute, features, trusts_holder) for item in _items(value)]
        if hasattr(value, "__dict__") and not isinstance(value, type | ModuleType):
            own = vars(value).get("n_features_in_", 0)
            given = min(own, features) if trusts_holder else own
            is_ensemble = isinstance(value, _FORESTS + _GRADIENT_BOOSTING)  # their trees take its input unchecked
            waiting += [
                (part, name, given, is_ensemble and name == "estimators_") for name, part in vars(value).items()
            ]


def _items(value: object) -> list[object]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, np.ndarray):
        return list(value.flat) if value.dtype == object else []
    return list(value) if isinstance(value, list | tuple | set | frozenset | collections.deque) else []


def _is_sound(value: Any, attribute: str, features: int) -> bool:
    if attribute == "tree_" or type(value).__name__ == "Tree":
        return _is_decision_tree(value, features)
    if isinstance(value, _HISTOGRAM_BOOSTING) and hasattr(value, "n_trees_per_iteration_"):
        return _is_histogram_boosting(value)
    if isinstance(value, _GRADIENT_BOOSTING) and hasattr(value, "estimators_"):
        return _is_gradient_boosting(value)
    if isinstance(value, neighbors.KDTree | neighbors.BallTree):
        return _is_neighbour_tree(value)
    if isinstance(value, neighbors.KNeighborsClassifier) and hasattr(value, "classes_") and not value.outputs_2d_:
        return len(value._y) == value._fit_X.shape[0] and _within(value._y, 0, len(value.classes_))
    if isinstance(value, _KERNEL_MACHINES) and hasattr(value, "support_"):
        return _is_kernel_machine(value)
    if isinstance(value, BSpline):
        BSpline(value.t, value.c, value.k)  # which raises unless they fit together
    if scipy.sparse.issparse(value) and hasattr(value, "check_format"):
        value.check_format(full_check=True)
    return True


def _within(values: np.ndarray, low: int | np.ndarray, high: int) -> bool:
    return bool(((values >= low) & (values < high)).all())


def _is_tree(splits: np.ndarray, left: np.ndarray, right: np.ndarray, feature: np.ndarray, features: int) -> bool:
    """Children come after their parent, so there is no cycle."""
    parents = np.flatnonzero(splits)
    children = np.stack([left[splits], right[splits]])
    return len(splits) > 0 and _within(children, parents + 1, len(splits)) and _within(feature[splits], 0, features)


def _is_decision_tree(tree: Any, features: int) -> bool:
    if not 0 < tree.node_count == tree.capacity or tree.n_outputs < 1 or tree.n_classes.min() < 1:
        return False
    return _is_tree(tree.children_left != _LEAF, tree.children_left, tree.children_right, tree.feature, features)


def _is_histogram_boosting(boosting: Estimator) -> bool:
    features = boosting.n_features_in_
    if boosting._preprocessor is not None:  # it encodes the categories, and the trees take what it gives
        features = boosting._preprocessor.transform(np.zeros((1, features))).shape[1]
    is_categorical = np.asarray(boosting._bin_mapper.is_categorical_, bool)
    for predictor in itertools.chain(*boosting._predictors):
        nodes, category_sets = predictor.nodes, predictor.raw_left_cat_bitsets
        splits = nodes["is_leaf"] == 0
        by_category = nodes[splits & (nodes["is_categorical"] != 0)]
        if not (
            _is_tree(splits, nodes["left"], nodes["right"], nodes["feature_idx"], min(features, len(is_categorical)))
            and is_categorical[by_category["feature_idx"]].all()
            and _within(by_category["bitset_idx"], 0, len(category_sets))
            and category_sets.shape[1:] == (_BITSET_WORDS,)
        ):
            return False
    return True


def _is_gradient_boosting(boosting: Estimator) -> bool:
    """Each column of trees adds to a column of what `init_` predicts."""
    columns = boosting.estimators_.shape[1]
    classes = len(getattr(boosting.init_, "class_prior_", ()))
    return (
        columns == boosting.n_trees_per_iteration_
        and (classes in (0, columns) or (classes, columns) == (2, 1))
        and all(_is_decision_tree(member.tree_, boosting.n_features_in_) for member in boosting.estimators_.flat)
    )


def _is_neighbour_tree(tree: Any) -> bool:
    points, order, nodes, bounds, _, _, count, *_ = tree.__getstate__()
    return (
        0 < count == len(nodes)
        and len(order) == len(points)
        and bounds.shape == (2 if isinstance(tree, neighbors.KDTree) else 1, count, points.shape[1])
        and _within(order, 0, len(points))
        and _within(np.stack([nodes["idx_start"], nodes["idx_end"]]), 0, len(points) + 1)
        and _within(2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2, 0, count)
    )


def _is_kernel_machine(machine: Estimator) -> bool:
    vectors, classes = machine._dual_coef_.shape[1], len(machine._n_support)
    pairs = classes * (classes - 1) // 2
    if machine.kernel == "precomputed" or callable(machine.kernel):
        fits_input = _within(machine.support_, 0, machine.shape_fit_[0])
    else:
        fits_input = machine.support_vectors_.shape == (vectors, machine.n_features_in_)
    return (
        fits_input
        and len(machine.support_) == vectors
        and machine._dual_coef_.shape[0] == classes - 1
        and machine._intercept_.shape == (pairs,)
        and len(machine._probA) == len(machine._probB) in (0, pairs)
        and _within(machine._n_support, 0, vectors + 1)
        and (machine._impl not in ("c_svc", "nu_svc") or machine._n_support.sum() == vectors)
    )
