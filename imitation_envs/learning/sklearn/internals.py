"""Checks on loaded scikit-learn estimators, whose compiled code indexes into their arrays without looking."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.ensemble._forest import BaseForest
from sklearn.ensemble._gb import BaseGradientBoosting
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.neighbors import BallTree, KDTree, KNeighborsClassifier
from sklearn.svm._base import BaseLibSVM
from sklearn.tree._tree import TREE_LEAF, Tree


def check_estimators(root: Any) -> None:
    """Raise if anything inside would send a prediction outside its arrays, or round in circles."""
    # With each value goes the number of features that it will be given, and whether its holder vouches for that.
    waiting, seen = [(root, 0, False)], set()
    while waiting:
        value, features, vouched = waiting.pop()
        if (key := (id(value), features, vouched)) in seen:
            continue
        seen.add(key)
        if not _is_sound(value, features):
            raise ValueError(f"the arrays of its {type(value).__name__} are damaged")
        if isinstance(value, dict):
            waiting += [(part, features, vouched) for part in value.values()]
        elif isinstance(value, list | tuple | set) or (isinstance(value, np.ndarray) and value.dtype == object):
            waiting += [(part, features, vouched) for part in getattr(value, "flat", value)]
        if hasattr(value, "__dict__") and not isinstance(value, type):
            own = vars(value).get("n_features_in_", 0)
            ensemble = isinstance(value, BaseForest | BaseGradientBoosting)  # their trees take input unchecked
            for name, part in vars(value).items():
                waiting.append((part, min(own, features) if vouched else own, ensemble and name == "estimators_"))


def _is_sound(value: Any, features: int) -> bool:
    if isinstance(value, Tree):
        if not 0 < value.node_count == value.capacity or value.n_outputs < 1 or value.n_classes.min() < 1:
            return False
        left = value.children_left
        return _is_tree(left != TREE_LEAF, left, value.children_right, value.feature, features)
    if isinstance(value, TreePredictor):
        nodes = value.nodes
        splits = nodes["is_leaf"] == 0
        bitsets = nodes["bitset_idx"][splits & (nodes["is_categorical"] != 0)]
        return _is_tree(splits, nodes["left"], nodes["right"], nodes["feature_idx"], features) and _within(
            bitsets, 0, len(value.raw_left_cat_bitsets)
        )
    if isinstance(value, KDTree | BallTree):
        return _is_neighbour_tree(value)
    if isinstance(value, BaseLibSVM) and hasattr(value, "support_"):
        return _is_svm(value)
    if isinstance(value, BaseGradientBoosting) and hasattr(value, "estimators_"):
        return _is_boosting(value)
    if isinstance(value, KNeighborsClassifier) and hasattr(value, "_y") and not value.outputs_2d_:
        return len(value._y) == value._fit_X.shape[0] and _within(value._y, 0, len(value.classes_))
    if scipy.sparse.issparse(value) and hasattr(value, "check_format"):
        value.check_format(full_check=True)
    return True


def _within(values: np.ndarray, low: Any, high: Any) -> bool:
    return bool(((values >= low) & (values < high)).all())


def _is_tree(splits: np.ndarray, left: np.ndarray, right: np.ndarray, feature: np.ndarray, features: int) -> bool:
    """Children come after their parent, so there is no cycle."""
    parents = np.flatnonzero(splits)
    children = np.stack([left[splits], right[splits]])
    return len(splits) > 0 and _within(children, parents + 1, len(splits)) and _within(feature[splits], 0, features)


def _is_boosting(boosting: Any) -> bool:
    """Each column of trees adds to a column of what `init_` predicts."""
    columns, classes = boosting.estimators_.shape[1], len(getattr(boosting.init_, "class_prior_", ()))
    return (
        columns == boosting.n_trees_per_iteration_
        and (classes in (0, columns) or (classes, columns) == (2, 1))
        and all(isinstance(one.tree_, Tree) for one in boosting.estimators_.flat)
    )


def _is_neighbour_tree(tree: Any) -> bool:
    points, order, nodes, bounds, _, _, count, *_ = tree.__getstate__()
    return (
        0 < count == len(nodes)
        and len(order) == len(points)
        and bounds.shape == (2 if isinstance(tree, KDTree) else 1, count, points.shape[1])
        and _within(order, 0, len(points))
        and _within(np.stack([nodes["idx_start"], nodes["idx_end"]]), 0, len(points) + 1)
        and _within(2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2, 0, count)
    )


def _is_svm(svm: Any) -> bool:
    vectors, classes = svm._dual_coef_.shape[1], len(svm._n_support)
    pairs = classes * (classes - 1) // 2
    if svm.kernel == "precomputed":
        fits_input = _within(svm.support_, 0, svm.shape_fit_[0])
    else:
        fits_input = svm.support_vectors_.shape == (vectors, svm.n_features_in_)
    return (
        fits_input
        and len(svm.support_) == vectors
        and svm._dual_coef_.shape[0] == classes - 1
        and svm._intercept_.shape == (pairs,)
        and len(svm._probA) == len(svm._probB) in (0, pairs)
        and _within(svm._n_support, 0, vectors + 1)
        and (svm._impl not in ("c_svc", "nu_svc") or svm._n_support.sum() == vectors)
    )
