"""A dense network that acts in NumPy."""

import math
from collections.abc import Callable

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.normalizer import Normalizer
from imitation_envs.spaces.types import Action, Batch, Observation

type Layer = tuple[np.ndarray, np.ndarray, str]
"""Weights of shape (inputs, outputs), a bias, and a key of `ACTIVATIONS`."""

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "logistic": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
}

WIDE = 1000  # features, from which it pays to skip those that are zero


def forward(layers: list[Layer], inputs: np.ndarray) -> np.ndarray:
    """A dense network in NumPy, which on a few rows is many times faster than its own framework."""
    for weights, bias, activation in layers:
        inputs = ACTIVATIONS[activation](inputs.dot(weights) + bias)
    return inputs


class NetworkPolicy(Policy):
    """A dense network on flat features.

    Attributes:
        layers: from the features to the scores.
        squashed: whether its outputs lie in [-1, 1] and are stretched over the action space.
        normalizer: the statistics that observations pass through first, if any.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        layers: list[Layer],
        squashed: bool = False,
        normalizer: Normalizer | None = None,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.layers = layers
        self.squashed = squashed
        self.normalizer = normalizer
        self._features = Features(observation_space)
        takes_vectors = isinstance(observation_space, spaces.Box) and len(observation_space.shape) == 1
        gives_floats = self.actions.dtype.kind == "f" and len(self.actions.shape) == 1
        gives_vectors = isinstance(action_space, spaces.Box) and gives_floats and action_space.is_bounded()
        gives_choices = isinstance(action_space, spaces.Discrete)
        is_plain = not squashed and not normalizer and len(layers[0][0]) < WIDE
        self._has_shortcut = takes_vectors and (gives_vectors or gives_choices) and is_plain

    def __call__(self, obs: Observation, mask: ArrayLike | None = None) -> Action:
        """The action for one observation. For a vector it skips the batching, which takes longer than the network."""
        space = self.observation_space
        if not self._has_shortcut or mask is not None or type(obs) is not np.ndarray:
            return super().__call__(obs, mask)
        if obs.dtype != space.dtype or obs.shape != space.shape:
            return super().__call__(obs, mask)
        scores = forward(self.layers, obs.astype(self.layers[0][0].dtype, copy=False))
        if not self.actions.continuous:
            return int(scores.argmax()) + self.actions.low.item()
        if math.isnan(sum(scores.tolist())):
            return super().__call__(obs)
        bounds = self.actions
        return np.minimum(np.maximum(scores, bounds.low), bounds.high).astype(bounds.dtype, copy=False)

    def scores(self, observations: Batch) -> np.ndarray:
        """The network's outputs, in the action space's units."""
        features = self._features(self.normalizer(observations) if self.normalizer else observations)
        layers = self.layers
        features = features.astype(layers[0][0].dtype, copy=False)  # or each product would convert the weights
        if features.shape[1] >= WIDE:
            features, layers = _without_zeros(features, layers)
        outputs = forward(layers, features)
        return self.actions.from_unit(outputs) if self.squashed else outputs

    def act(self, observations: Batch) -> Batch:
        """The actions with the best scores."""
        return self.actions.from_scores(self.scores(observations))


def _without_zeros(features: np.ndarray, layers: list[Layer]) -> tuple[np.ndarray, list[Layer]]:
    """The same network on only the columns that are in use, if those are few."""
    used = np.flatnonzero((features != 0).any(0))
    if 4 * len(used) > features.shape[1]:
        return features, layers
    weights, bias, activation = layers[0]
    return features[:, used], [(weights[used], bias, activation), *layers[1:]]
