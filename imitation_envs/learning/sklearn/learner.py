"""Fitting scikit-learn estimators, or anything with `fit` and `predict`."""

import contextlib
import copy
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from gymnasium import spaces
from sklearn.base import BaseEstimator, clone
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from imitation_envs.data.examples import Examples
from imitation_envs.learning.learner import Learner
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.sklearn.estimators import classifies, final_step, regresses
from imitation_envs.learning.sklearn.policy import EstimatorPolicy
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.nested import leaves

_BLOCK = 1 << 22  # numbers that are unpacked at a time
_SPARSE_WIDTH, _SPARSE_DENSITY = 1000, 0.1  # bits in a row, and the share of them that are set


class SklearnLearner(Learner):
    """Fits a clone of the estimator to all the labels. With `online`, it updates on the new ones by `partial_fit`."""

    def __init__(self, estimator: Any, *, online: bool = False) -> None:
        if online and not hasattr(estimator, "partial_fit"):
            raise TypeError(f"online learning needs partial_fit, which {type(estimator).__name__} does not have")
        self.estimator = estimator
        self.online = online
        self._previous: Any = None

    def check(self, observation_space: Any, action_space: Any) -> None:
        if classifies(self.estimator) and isinstance(action_space, spaces.Box):
            raise TypeError(
                f"{type(self.estimator).__name__} is a classifier, but the actions are continuous, "
                f"in {action_space}: use a regressor, such as Ridge"
            )

    def adopt(self, policy: Policy) -> None:
        self._previous = policy

    def fit(self, examples: Examples, seed: int) -> Policy:
        actions = Actions(examples.action_space)
        previous = self._previous if self.online and not examples.restart else None
        first = len(examples) - examples.new if previous else 0
        scored = regresses(self.estimator) and not actions.continuous
        sparse = previous.sparse if previous else self._wants_sparse(examples)
        inputs = _inputs(examples, first, sparse, double=isinstance(self.estimator, LinearSVC | LinearSVR))
        labels, weights = examples.actions(slice(first, None)), examples.weights(slice(first, None))
        targets = actions.to_scores(labels) if scored else labels.reshape(len(labels), -1)
        columns = [targets] if targets.shape[1] > 1 and self._fits_jointly(actions) else list(targets.T)
        estimators = []
        for entry, column in enumerate(columns):
            estimator = copy.deepcopy(previous.estimators[entry]) if previous else self._blank(seed)
            if self.online:
                choices = np.arange(actions.sizes[entry]) + actions.low[entry] if classifies(estimator) else None
                estimators.append(_update(estimator, inputs, column, weights, choices))
            else:
                estimators.append(_fit(estimator, inputs, column, weights, seed, not (scored or actions.continuous)))
        self._previous = EstimatorPolicy(examples.observation_space, actions.space, estimators, scored, sparse)
        return self._previous

    def _blank(self, seed: int) -> Any:
        estimator = clone(self.estimator, safe=False)
        if isinstance(estimator, BaseEstimator):
            unseeded = [k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None]
            estimator.set_params(**dict.fromkeys(unseeded, seed))
        return estimator

    def _fits_jointly(self, actions: Actions) -> bool:
        model = final_step(self.estimator)
        if regresses(self.estimator):
            return isinstance(model, MLPRegressor) or get_tags(self.estimator).target_tags.multi_output
        return actions.binary and isinstance(model, MLPClassifier) and not self.online

    def _wants_sparse(self, examples: Examples) -> bool:
        space = examples.observation_space
        bits = sum(spaces.flatdim(leaf) for leaf in leaves(space) if not isinstance(leaf, spaces.Box))
        if bits < _SPARSE_WIDTH or not isinstance(self.estimator, BaseEstimator):
            return False
        sample = Features(space)(examples.observations(examples.sample(64)))
        return get_tags(self.estimator).input_tags.sparse and bool((sample != 0).mean() < _SPARSE_DENSITY)


def _inputs(examples: Examples, first: int, sparse: bool, double: bool) -> Any:
    """The features of the labels from `first` on, made a block at a time so that only the result is large.

    `double` is for estimators that would copy anything else to float64.
    """
    features = Features(examples.observation_space)
    width, dtype = len(features.continuous), np.float64 if double else features.dtype
    starts = range(first, len(examples), max(1, _BLOCK // width))
    blocks = (features(examples.observations(slice(start, start + starts.step))) for start in starts)
    if sparse:
        return _compressed(blocks, width, dtype)
    inputs = np.empty((len(examples) - first, width), dtype)
    for start, block in zip(starts, blocks):
        inputs[start - first : start - first + len(block)] = block
    return inputs


def _compressed(blocks: Any, width: int, dtype: Any) -> Any:
    """One sparse matrix. Its buffers grow in place, where stacking the blocks would hold everything twice."""
    values, columns, counts = bytearray(), bytearray(), [np.zeros(1, int)]
    for block in blocks:
        at = np.flatnonzero(block != 0)  # several times faster than scipy's own conversion
        values += block.ravel()[at].astype(dtype).tobytes()
        columns += (at % width).astype(np.int32).tobytes()
        counts.append(np.bincount(at // width, minlength=len(block)))
    starts = np.concatenate(counts).cumsum()
    parts = np.frombuffer(values, dtype), np.frombuffer(columns, np.int32), starts
    return scipy.sparse.csr_matrix(parts, (len(starts) - 1, width))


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
def _fit(estimator: Any, inputs: Any, targets: np.ndarray, weights: np.ndarray, seed: int, classes: bool) -> Any:
    extra = {}
    if (weights != 1).any():
        if has_fit_parameter(estimator, "sample_weight"):
            extra["sample_weight"] = weights / weights.mean()
        else:
            chances = weights / weights.sum(dtype=float)
            rows = np.random.default_rng(seed).choice(len(weights), len(weights), p=chances / chances.sum(dtype=float))
            inputs, targets = inputs[rows], targets[rows]
    if classes and targets.ndim == 1 and classifies(estimator):
        values, first, counts = np.unique(targets, return_index=True, return_counts=True)
        if len(values) == 1:  # most classifiers refuse a single class
            return values.item()
        if (counts == 1).any():  # and the stratified splits inside some refuse a class that is seen once
            rows = np.concatenate([np.arange(len(targets)), first[counts == 1]])
            inputs, targets, extra = (
                inputs[rows],
                targets[rows],
                {key: value[rows] for key, value in extra.items()},
            )
    estimator.fit(inputs, np.array(targets), **extra)
    return getattr(estimator, "best_estimator_", estimator)


@_interruptible()
def _update(estimator: Any, inputs: Any, targets: np.ndarray, weights: np.ndarray, choices: Any) -> Any:
    extra = {} if choices is None else {"classes": choices}
    if (weights != 1).any():
        extra["sample_weight"] = weights / weights.mean()
    estimator.partial_fit(inputs, np.array(targets), **extra)
    return estimator
