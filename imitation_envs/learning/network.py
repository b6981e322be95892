"""A dense network that acts in NumPy."""

from typing import Any

import numpy as np

from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.features import Features

Layer = tuple[np.ndarray, np.ndarray, str]  # weights (inputs, outputs), bias, and a key of ACTIVATIONS

ACTIVATIONS: dict[str, Any] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "logistic": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
}


def forward(layers: list[Layer], inputs: Any) -> np.ndarray:
    """A dense network in NumPy, which on a few rows is many times faster than its own framework."""
    for weights, bias, activation in layers:
        inputs = ACTIVATIONS[activation](inputs.dot(weights) + bias)
    return inputs


class NetworkPolicy(Policy):
    """A dense network on flat features. With `squashed`, its outputs in [-1, 1] span the action space."""

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        layers: list[Layer],
        squashed: bool,
        normalizer: Any = None,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.layers = layers
        self.squashed = squashed
        self.normalizer = normalizer
        self._features = Features(observation_space)

    def scores(self, observations: Any) -> np.ndarray:
        outputs = forward(
            self.layers, self._features(self.normalizer(observations) if self.normalizer else observations)
        )
        return self.actions.from_unit(outputs) if self.squashed else outputs

    def act(self, observations: Any) -> np.ndarray:
        return self.actions.from_scores(self.scores(observations))
