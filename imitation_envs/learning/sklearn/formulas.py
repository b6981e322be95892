"""What a fitted estimator computes, as a list of stages that hold only arrays and numbers.

A formula is many times as fast as `predict` on a few rows, runs under any release of scikit-learn, and can be exported.
Files hold formulas, so a stage's name and arguments never change.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

from imitation_envs.learning.network import Layer, forward

type Stage = list[Any]
"""A key of `_STAGES`, and that function's arguments after the inputs."""

type Stages = list[Stage]

LEAST_PROBABILITY = 1e-3  # is added before a logarithm is taken
LEAST_LEAD = 1e-3  # of a choice that was put first
_BLOCK = 64  # rows at a time, since a stage may compare each with all that it has stored


class Formula:
    """Stands in for an estimator that the installed scikit-learn cannot use. A classifier's ends with its classes."""

    def __init__(self, stages: Stages) -> None:
        self.stages = stages
        self.classes_ = stages[-1][-1]  # if it classifies

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """What the estimator's `predict` gave."""
        return _run_in_blocks(inputs, self.stages)

    def decision_function(self, inputs: np.ndarray) -> np.ndarray:
        """A classifier's scores."""
        return _run_in_blocks(inputs, self.stages[:-1])


def run(inputs: np.ndarray, stages: Stages) -> np.ndarray:
    """The formula's value for a matrix of features."""
    for stage in stages:
        inputs = _STAGES[stage[0]](inputs, *stage[1:])
    return inputs


def _run_in_blocks(inputs: Any, stages: Stages) -> np.ndarray:
    results = []
    for start in range(0, inputs.shape[0], _BLOCK):
        block = inputs[start : start + _BLOCK]
        results.append(run(block.toarray() if scipy.sparse.issparse(block) else block, stages))
    return np.concatenate(results)


def linear(weights: np.ndarray, bias: np.ndarray) -> Stage:
    """The stage for `inputs @ weights + bias`."""
    return ["layers", [(weights, bias, "identity")]]


def side_by_side(formulas: list[Stages]) -> Stages:
    """One formula for the outputs of all these, in order. Linear ones become a single product."""
    if len(formulas) == 1:
        return formulas[0]
    layers = [_only_layer(stages) for stages in formulas]
    if None in layers:
        return [["side_by_side", formulas]]
    weights, biases, _ = zip(*filter(None, layers))
    return [linear(np.hstack(weights), np.hstack(biases))]


def _only_layer(stages: Stages) -> Layer | None:
    match stages:
        case [["layers", [layer]]]:
            return layer
    return None


def then_linear(stages: Stages, weights: np.ndarray, bias: np.ndarray) -> Stages:
    """The formula with a linear map after it, which goes into its last layer if it ends with one."""
    if stages[-1][0] != "layers":
        return [*stages, linear(weights, bias)]
    *hidden, (last_weights, last_bias, activation) = stages[-1][1]
    merged = (last_weights @ weights).astype(last_weights.dtype), last_bias @ weights + bias, activation
    return [*stages[:-1], ["layers", [*hidden, merged]]]


def for_raw_inputs(weights: np.ndarray, bias: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> tuple[Any, Any]:
    """The weights and the bias that do to raw inputs what these do to `(inputs - centre) / spread`."""
    weights = weights / spread.astype(float)[:, None]
    return weights, bias - centre @ weights


def stage_names(stages: Stages) -> set[str]:
    """The kinds of stage in a formula, at any depth."""
    names = {stage[0] for stage in stages}
    for stage in stages:
        if stage[0] == "side_by_side":
            names = names.union(*map(stage_names, stage[1]))
    return names


def put_first(scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The scores, but with the chosen column just ahead in each row where it was not the best."""
    is_chosen = np.arange(scores.shape[1]) == chosen[:, None]
    best_other = np.where(is_chosen, -np.inf, scores).max(1, keepdims=True)
    return np.where(is_chosen & (scores <= best_other), best_other + LEAST_LEAD, scores)


@functools.cache
def pair_sides(classes: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of classes, the earlier one and the later one, both one-hot."""
    earlier, later = np.triu_indices(classes, 1)
    return np.eye(classes)[earlier], np.eye(classes)[later]


def votes(margins: np.ndarray, classes: int, break_ties: bool) -> np.ndarray:
    """Each class's wins, from a margin for each pair that is positive for the later one.

    The sums of the margins put classes with equal wins in order. Without `break_ties`, the earliest of the best leads.
    """
    if margins.shape[1] != classes * (classes - 1) // 2:
        raise ValueError(f"{margins.shape[1]} margins are not one for each pair of {classes} classes")
    earlier, later = pair_sides(classes)
    wins = (margins > 0) @ later + (margins <= 0) @ earlier
    lead = margins @ later - margins @ earlier
    scores = wins + lead / (3 * (abs(lead) + 1))
    return scores if break_ties else put_first(scores, wins.argmax(1))


def _trees(
    inputs: np.ndarray, roots: np.ndarray, nodes: list[np.ndarray], precision: str, scale: float, bias: np.ndarray
) -> np.ndarray:
    """The trees' nodes lie end to end. Children are numbered from their root, and come after their parent."""
    left, right, feature, threshold, nan_goes_left, values = nodes
    inputs = inputs.astype(precision)
    at = np.tile(roots, (len(inputs), 1))  # the node that each row has reached in each tree
    while True:
        rows, trees = np.nonzero(np.minimum(left[at], right[at]) > at - roots)  # those not yet at a leaf
        if not rows.size:
            return values[at].reshape(len(inputs), -1, len(bias)).sum(1) * scale + bias
        node = at[rows, trees]
        seen = inputs[rows, feature[node]]
        goes_left = np.where(np.isnan(seen), nan_goes_left[node], seen <= threshold[node])
        at[rows, trees] = roots[trees] + np.where(goes_left, left[node], right[node])


def _neighbours(inputs: np.ndarray, points: np.ndarray, targets: np.ndarray, count: int, weighted: bool) -> np.ndarray:
    distances = cdist(inputs, points)
    nearest = np.argpartition(distances, count - 1)[:, :count]
    weights = 1 / np.maximum(np.take_along_axis(distances, nearest, 1), 1e-100) if weighted else np.ones(nearest.shape)
    chosen = targets.reshape(len(targets), -1)[nearest]
    return (weights[..., None] * chosen).sum(1) / weights.sum(1, keepdims=True)


def _kernel(inputs: np.ndarray, vectors: np.ndarray, name: str, gamma: float, offset: float, degree: int) -> np.ndarray:
    if name == "rbf":
        return np.exp(-gamma * cdist(inputs, vectors, "sqeuclidean"))
    if name == "linear":
        return inputs @ vectors.T
    products = gamma * (inputs @ vectors.T) + offset
    return products**degree if name == "poly" else np.tanh(products)


def _standardize(inputs: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """In the inputs' own precision, as scikit-learn does it: a tree's threshold may lie exactly at the result."""
    return (inputs - centre.astype(inputs.dtype)) / spread.astype(inputs.dtype)


def _largest(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    if scores.shape[1] == 1:  # a single score for two classes is the second's
        return np.where(scores[:, 0] > 0, classes[-1], classes[0])
    return classes[scores.argmax(1)]


_STAGES: dict[str, Callable[..., np.ndarray]] = {
    "scale": lambda inputs, factor, shift: inputs * factor + shift,
    "standardize": _standardize,
    "clip": lambda inputs, low, high: inputs.clip(low, high),
    "columns": lambda inputs, kept: inputs[:, kept],
    "fill": lambda inputs, values: np.where(np.isnan(inputs), values.astype(inputs.dtype), inputs),
    "powers": lambda inputs, powers: np.stack([(inputs**row).prod(1) for row in powers], axis=1),
    "layers": lambda inputs, layers: forward(layers, inputs),
    "trees": _trees,
    "neighbours": _neighbours,
    "kernel": _kernel,
    "exp": lambda inputs: np.exp(inputs),
    "log": lambda probabilities: np.log(probabilities + LEAST_PROBABILITY),
    "side_by_side": lambda inputs, formulas: np.hstack([run(inputs, stages) for stages in formulas]),
    "votes": votes,
    "largest": _largest,
    "signs": lambda scores, classes: classes[(scores > 0).astype(int)],
}
