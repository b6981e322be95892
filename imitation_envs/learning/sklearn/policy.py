"""Fitted scikit-learn estimators as a policy. Linear models, MLPs and ensembles of trees run as plain NumPy."""

import functools
from typing import Any

import numpy as np
import scipy.sparse

from imitation_envs.learning.network import Layer, forward
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.sklearn.estimators import layers_of
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.features import Features

_NEVER = -1e30  # the score of an action that was in no label
_FEW_ROWS = 8


class EstimatorPolicy(Policy):
    """`estimators` holds one model for all targets or one for each; a target that never varied is its value.

    With `scored` the targets are `actions.to_scores`, which is how a regressor learns discrete actions.
    Otherwise they are the actions' own entries. With `sparse` the models take sparse input.
    """

    def __init__(
        self, observation_space: Any, action_space: Any, estimators: list[Any], scored: bool, sparse: bool
    ) -> None:
        super().__init__(observation_space, action_space)
        self.estimators = estimators
        self.scored = scored
        self.sparse = sparse
        self._features = Features(observation_space)
        self._layers = _as_network(estimators, len(self._features.continuous), self.actions, scored)

    def _inputs(self, observations: Any) -> Any:
        inputs = self._features(observations)
        return scipy.sparse.csr_matrix(inputs) if self.sparse else inputs

    @functools.cached_property
    def _quick(self) -> list[Any]:
        from imitation_envs.learning.sklearn.estimator_formulas import quick_on_few_rows

        return list(map(quick_on_few_rows, self.estimators))

    def _predict(self, inputs: Any) -> np.ndarray:
        rows = inputs.shape[0]
        models = self._quick if rows <= _FEW_ROWS else self.estimators
        columns = [np.full(rows, one) if np.isscalar(one) else one.predict(inputs) for one in models]
        return np.hstack([np.reshape(column, (rows, -1)) for column in columns])

    def act(self, observations: Any) -> np.ndarray:
        if self._layers:
            return self.actions.from_scores(forward(self._layers, self._features(observations)))
        outputs = self._predict(self._inputs(observations))
        return self.actions.from_scores(outputs) if self.scored else self.actions.from_values(outputs)

    def scores(self, observations: Any) -> np.ndarray | None:
        if self._layers:
            return forward(self._layers, self._features(observations))
        inputs = self._inputs(observations)
        if self.scored or self.actions.continuous:
            return self._predict(inputs)
        if len(self.estimators) != self.actions.width:
            return None
        columns = []
        for entry, one in enumerate(self.estimators):
            if np.isscalar(one):
                raw = np.zeros((inputs.shape[0], 1))
            elif hasattr(one, "decision_function"):
                raw = one.decision_function(inputs).reshape(inputs.shape[0], -1)
            elif hasattr(one, "predict_proba"):
                raw = np.log(one.predict_proba(inputs) + 1e-3)[:, : len(one.classes_)]
            else:
                return None
            weights, bias = _scatter(one, raw.shape[1], entry, self.actions)
            columns.append(raw @ weights + bias)
        return np.hstack(columns)


def _scatter(classifier: Any, outputs: int, entry: int, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
    """The affine map from a classifier's outputs, which follow its classes, to one entry's scores."""
    classes = np.ravel(classifier if np.isscalar(classifier) else classifier.classes_).astype(int) - actions.low[entry]
    weights, bias = np.zeros((outputs, actions.sizes[entry])), np.full(actions.sizes[entry], _NEVER)
    weights[np.arange(outputs), classes[-outputs:]] = 1  # one output for two classes scores the second
    bias[classes] = 0
    return (weights[:, 1:] - weights[:, :1], bias[1:] - bias[:1]) if actions.binary else (weights, bias)


def _as_network(estimators: list[Any], inputs: int, actions: Actions, scored: bool) -> list[Layer] | None:
    """Layers that output the scores of all the estimators together, if they are of kinds that we know."""
    networks = []
    for entry, estimator in enumerate(estimators):
        layers = layers_of(estimator, inputs)
        if layers is None or (len(layers) > 1 and len(estimators) > 1):
            return None
        if not (scored or actions.continuous) and len(estimators) == actions.width:
            weights, bias, activation = layers[-1]
            to_scores, offset = _scatter(estimator, weights.shape[1], entry, actions)
            layers[-1] = ((weights @ to_scores).astype(weights.dtype), bias @ to_scores + offset, activation)
        networks.append(layers)
    *hidden, _ = networks[0]
    last = [layers[-1] for layers in networks]
    return [
        *hidden,
        (np.hstack([layer[0] for layer in last]), np.hstack([layer[1] for layer in last]), "identity"),
    ]
