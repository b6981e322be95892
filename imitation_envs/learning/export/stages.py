"""Dense layers and the stages of a formula, in a graph. Each function mirrors the one that runs in NumPy."""

from collections.abc import Callable

import numpy as np

from imitation_envs.learning.export.graph import Value
from imitation_envs.learning.network import Layer
from imitation_envs.learning.sklearn.formulas import LEAST_LEAD, LEAST_PROBABILITY, Stages, pair_sides

_ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid"}


def dense(inputs: Value, layers: list[Layer]) -> Value:
    """A dense network's outputs."""
    for weights, bias, activation in layers:
        product = inputs @ weights
        inputs = product + np.asarray(bias, product.dtype)
        if activation != "identity":
            inputs = inputs.apply(_ACTIVATIONS[activation])
    return inputs


def formula(inputs: Value, stages: Stages) -> Value:
    """A formula's value. All its stages must be among `STAGES`."""
    for name, *arguments in stages:
        inputs = STAGES[name](inputs, *arguments)
    return inputs


def _trees(
    inputs: Value, roots: np.ndarray, nodes: list[np.ndarray], precision: str, scale: float, bias: np.ndarray
) -> Value:
    """All rows go down all trees together, one level at a time. A leaf leads to itself."""
    left, right, feature, threshold, nan_goes_left, values = nodes
    own = np.arange(len(left))
    root = np.repeat(roots, np.diff([*roots, len(left)]))
    splits = np.minimum(left, right) > own - root
    left, right = np.where(splits, root + left, own), np.where(splits, root + right, own)
    children = np.column_stack([left, right, np.where(nan_goes_left, left, right)])  # if not above, if above, if NaN

    graph = inputs.graph
    inputs = inputs.astype(precision).astype(np.float64)
    tables = children.ravel().astype(np.int32), np.where(splits, feature, 0).astype(np.int32), threshold
    child_table, feature_table, threshold_table = map(graph.constant, tables)
    batch_size = inputs.apply("Shape", dtype=np.int64, end=1)
    at = graph.constant(roots.astype(np.int32)).apply(
        "Expand", graph.combine("Concat", batch_size, np.ones(1, int), axis=0)
    )
    level = roots[splits[roots]]  # the splits that some row may have reached
    while len(level):
        seen = inputs.apply("GatherElements", feature_table.apply("Gather", at), axis=1)
        branch = (seen > threshold_table.apply("Gather", at)).astype(np.int32) + seen.is_nan().astype(np.int32) * 2
        at = child_table.apply("Gather", at * 3 + branch)
        below = np.union1d(left[level], right[level])
        level = below[splits[below]]
    leaf_values = graph.constant(values).apply("Gather", at)
    return leaf_values.reshape(len(roots) * values.shape[1] // len(bias), len(bias)).sum(1) * scale + bias


def _kernel(inputs: Value, vectors: np.ndarray, name: str, gamma: float, offset: float, degree: int) -> Value:
    inputs = inputs.astype(np.float64)
    if name == "rbf":
        centre = vectors.mean(0)  # from which squared lengths are small, so that little is lost in their difference
        inputs, vectors = inputs - centre, vectors - centre
        distances = (inputs * inputs).sum(1, keepdims=True) - inputs @ (2 * vectors.T) + (vectors**2).sum(1)
        return (distances * -gamma).apply("Exp")
    if name == "linear":
        return inputs @ vectors.T
    products = (inputs @ vectors.T) * gamma + offset
    return products.apply("Pow", float(degree)) if name == "poly" else products.apply("Tanh")


def _votes(margins: Value, classes: int, break_ties: bool) -> Value:
    earlier, later = pair_sides(classes)
    wins = (margins > 0).astype(np.float64) @ (later - earlier) + earlier.sum(0)
    lead = margins @ (later - earlier)
    scores = wins + lead / ((lead.apply("Abs") + 1) * 3)
    if break_ties:
        return scores
    is_first = wins.argmax().equals(np.arange(classes))
    return margins.graph.where(is_first, scores.apply("ReduceMax", [1]) + LEAST_LEAD, scores)


def _powers(inputs: Value, powers: np.ndarray) -> Value:
    """Each product is built up a factor at a time, from the inputs and a column of ones."""
    width, degree = powers.shape[1], max(1, powers.sum(1).max())
    factors = np.full((len(powers), degree), width)
    for own_factors, row in zip(factors, powers):
        own_factors[: row.sum()] = np.repeat(np.arange(width), row)
    with_ones = inputs.apply("Pad", [0, 0, 0, 1], np.ones((), inputs.dtype))
    products = with_ones.take(factors[:, 0])
    for column in factors.T[1:]:
        products = products * with_ones.take(column)
    return products


def _standardize(inputs: Value, centre: np.ndarray, spread: np.ndarray) -> Value:
    return (inputs - centre.astype(inputs.dtype)) / spread.astype(inputs.dtype)


STAGES: dict[str, Callable[..., Value]] = {
    "scale": lambda inputs, factor, shift: inputs * factor + shift,
    "standardize": _standardize,
    "clip": Value.clip,
    "columns": Value.take,
    "fill": lambda inputs, values: inputs.graph.where(inputs.is_nan(), values.astype(inputs.dtype), inputs),
    "powers": _powers,
    "layers": dense,
    "trees": _trees,
    "kernel": _kernel,
    "exp": lambda inputs: inputs.apply("Exp"),
    "log": lambda probabilities: (probabilities + LEAST_PROBABILITY).apply("Log"),
    "side_by_side": lambda inputs, members: inputs.graph.concatenate([formula(inputs, one) for one in members]),
    "votes": _votes,
}
