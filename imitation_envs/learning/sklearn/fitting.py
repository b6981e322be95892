"""Fitting one estimator to one target, round what estimators refuse: weights, a lone class, gaps between classes."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from imitation_envs.learning.sklearn.estimators import (
    Estimator,
    Matrix,
    Renumbered,
    classifies,
    regresses,
    weight_keyword,
)

_LEAST_PROBABILITY = 0.01  # of a class that is worth a row of its own


class Target(NamedTuple):
    """What one estimator is to predict."""

    values: np.ndarray
    choices: np.ndarray | None = None  # all that the action space has, if the values are classes
    probabilities: np.ndarray | None = None  # the expert's, for each row and each of the choices
    mask_weights: np.ndarray | None = None  # for each row; see masks.py


class _Rows(NamedTuple):
    inputs: Matrix
    values: np.ndarray
    weights: np.ndarray | None  # None if all are equal

    def take(self, index: np.ndarray) -> _Rows:
        return _Rows(self.inputs[index], self.values[index], None if self.weights is None else self.weights[index])


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """scikit-learn's networks turn Ctrl-C into a warning and a half-fitted model. Turn it back."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Training interrupted by user")
        try:
            yield
        except UserWarning as warning:
            if isinstance(warning.__context__, KeyboardInterrupt):
                raise warning.__context__ from None
            raise


@_interruptible()
def fit_estimator(estimator: Estimator, inputs: Matrix, target: Target, weights: np.ndarray, seed: int) -> Estimator:
    """The blank estimator fitted, or a search's best one. If there is one class only, which most refuse, that class."""
    keyword = weight_keyword(estimator)
    rows = _weighted_rows(inputs, target, weights, keyword, seed)
    has_gaps = False
    if target.choices is not None and not regresses(estimator):
        classes, first_rows, counts = np.unique(rows.values, return_index=True, return_counts=True)
        has_gaps = not np.array_equal(classes, np.arange(len(classes)))
        if classifies(estimator) and len(classes) == 1:
            return int(classes[0])
        if classifies(estimator) and (counts == 1).any():  # the stratified splits inside some refuse such a class
            rows = rows.take(np.concatenate([np.arange(len(rows.values)), first_rows[counts == 1]]))
    keywords = {} if rows.weights is None else {str(keyword): rows.weights}
    try:
        estimator.fit(rows.inputs, np.array(rows.values), **keywords)
    except ValueError:
        if not has_gaps:
            raise
    else:
        return _without_search(estimator)
    return Renumbered(estimator).fit(rows.inputs, rows.values, **keywords)


@_interruptible()
def update_estimator(estimator: Estimator, inputs: Matrix, target: Target, weights: np.ndarray, seed: int) -> Estimator:
    """The estimator after one `partial_fit`."""
    keyword = weight_keyword(estimator)
    rows = _weighted_rows(inputs, target, weights, keyword, seed)
    keywords = {} if rows.weights is None else {str(keyword): rows.weights}
    if target.choices is not None and classifies(estimator):
        keywords["classes"] = target.choices
    estimator.partial_fit(rows.inputs, np.array(rows.values), **keywords)
    return estimator


def _weighted_rows(inputs: Matrix, target: Target, weights: np.ndarray, keyword: str | None, seed: int) -> _Rows:
    """An estimator that takes weights gets a row for each likely class. One that does not gets rows drawn by weight."""
    rows = _Rows(inputs, target.values, None)
    if keyword is not None and target.mask_weights is not None:  # they are not worth the rows that a draw would lose
        weights = weights * target.mask_weights
    is_weighted = (weights != 1).any() and weights.any()
    if keyword is None:
        if not is_weighted:
            return rows
        chances = weights / weights.sum(dtype=float)
        chances /= chances.sum(dtype=float)
        return rows.take(np.random.default_rng(seed).choice(len(weights), len(weights), p=chances))
    weights = weights / weights.mean() if is_weighted else np.ones(len(weights))
    if target.probabilities is None or target.choices is None:
        return rows._replace(weights=weights) if is_weighted else rows
    least = np.minimum(_LEAST_PROBABILITY, target.probabilities.max(1, keepdims=True))
    index, choice = np.nonzero(target.probabilities >= least)
    return _Rows(inputs[index], target.choices[choice], weights[index] * target.probabilities[index, choice])


def _without_search(fitted: Estimator) -> Estimator:
    """A search gives way to its best estimator. So does one in a pipeline, if it holds SciPy's distributions.

    No file can be trusted with those, since they run code as they load.
    """
    if isinstance(fitted, Pipeline):
        name, last = fitted.steps[-1]
        if any(hasattr(value, "rvs") for value in _searched_values(last)):
            fitted.steps[-1] = name, last.best_estimator_
    return getattr(fitted, "best_estimator_", fitted)


def _searched_values(search: Estimator) -> list[object]:
    grids = getattr(search, "param_distributions", [])
    grids = [grids] if isinstance(grids, dict) else grids
    return [value for grid in grids for value in grid.values()]
