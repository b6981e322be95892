"""What a fitted estimator computes, as a list of stages that hold only arrays and numbers.

scikit-learn does not promise that one release can use the estimators of another. A formula always runs.
"""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

from imitation_envs.learning.network import forward

Stages = list[list[Any]]  # each is a key of `_STAGES`, and that function's arguments after the inputs

_BLOCK = 64  # rows at a time, since a stage may compare each with all that it has stored


class Formula:
    """Stands in for an estimator in an `EstimatorPolicy`."""

    def __init__(self, stages: Stages) -> None:
        self.stages = stages
        self.classes_ = stages[-1][-1]  # if it classifies

    def predict(self, inputs: Any) -> np.ndarray:
        return run(inputs, self.stages)

    def decision_function(self, inputs: Any) -> np.ndarray:
        return run(inputs, self.stages[:-1])


def run(inputs: Any, stages: Stages) -> np.ndarray:
    blocks = []
    for start in range(0, inputs.shape[0], _BLOCK):
        block = inputs[start : start + _BLOCK]
        block = block.toarray() if scipy.sparse.issparse(block) else block
        for name, *arguments in stages:
            block = _STAGES[name](block, *arguments)
        blocks.append(block)
    return np.concatenate(blocks)


def _trees(inputs: np.ndarray, roots: np.ndarray, nodes: Any, precision: str, scale: float, bias: Any) -> np.ndarray:
    """The trees' nodes lie end to end. Children are numbered from their root, and come after their parent."""
    left, right, feature, threshold, nan_goes_left, values = nodes
    inputs, at = inputs.astype(precision), np.tile(roots, (len(inputs), 1))
    while (going := np.nonzero(np.minimum(left[at], right[at]) > at - roots))[0].size:
        node = at[going]
        seen = inputs[going[0], feature[node]]
        leftward = np.where(np.isnan(seen), nan_goes_left[node], seen <= threshold[node])
        at[going] = roots[going[1]] + np.where(leftward, left[node], right[node])
    return values[at].reshape(len(inputs), -1, len(bias)).sum(1) * scale + bias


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


def _votes(margins: np.ndarray, classes: int, break_ties: bool) -> np.ndarray:
    """Each pair of classes has a margin, which is positive for the later one."""
    if margins.shape[1] != classes * (classes - 1) // 2:
        raise ValueError(f"{margins.shape[1]} margins are not one for each pair of {classes} classes")
    earlier, later = (np.eye(classes)[side] for side in np.triu_indices(classes, 1))
    lead = margins @ (later - earlier) * break_ties
    return (margins > 0) @ later + (margins <= 0) @ earlier + lead / (3 * (abs(lead) + 1))


def _largest(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A single score for two classes is the second's."""
    return classes[-1 * (scores[:, 0] > 0) if scores.shape[1] == 1 else scores.argmax(1)]


_STAGES: dict[str, Any] = {
    "scale": lambda inputs, factor, shift: inputs * factor + shift,
    "fill": lambda inputs, values: np.where(np.isnan(inputs), values, inputs),
    "powers": lambda inputs, powers: np.stack([(inputs**row).prod(1) for row in powers], axis=1),
    "layers": lambda inputs, layers: forward(layers, inputs),
    "trees": _trees,
    "neighbours": _neighbours,
    "kernel": _kernel,
    "side_by_side": lambda inputs, formulas: np.hstack([run(inputs, stages) for stages in formulas]),
    "votes": _votes,
    "largest": _largest,
    "signs": lambda scores, classes: classes[(scores > 0).astype(int)],
}
