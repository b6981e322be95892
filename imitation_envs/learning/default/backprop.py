"""Layers that train themselves in NumPy, by backpropagation and AdamW."""

import math

import numpy as np
from scipy.sparse import csr_array

from imitation_envs.learning.network import Layer

_MEAN_MEMORY, _SQUARE_MEMORY = 0.9, 0.99  # Adam's betas
_TINY = 1e-18  # is added to each squared gradient, which keeps clear of zero and of slow subnormal numbers


class Adam:
    """AdamW on one float32 array, in place."""

    def __init__(self, parameters: np.ndarray) -> None:
        self._parameters = parameters
        self._mean = np.zeros_like(parameters)
        self._square = np.zeros_like(parameters)
        self._steps = 0

    def step(self, gradient: np.ndarray, rate: float, decay: float, rows: np.ndarray | None = None) -> None:
        """Move all the parameters, or only the rows that the gradient is for."""
        self._steps += 1
        if rows is None:
            self._move(self._parameters, self._mean, self._square, gradient, rate, decay)
            return
        parameters, mean, square = self._parameters[rows], self._mean[rows], self._square[rows]
        self._move(parameters, mean, square, gradient, rate, decay)
        self._parameters[rows], self._mean[rows], self._square[rows] = parameters, mean, square

    def _move(
        self,
        parameters: np.ndarray,
        mean: np.ndarray,
        square: np.ndarray,
        gradient: np.ndarray,
        rate: float,
        decay: float,
    ) -> None:
        """`mean` and `square` are kept as decaying sums. Dividing by the sums of their weights makes them averages."""
        mean_weight = (1 - _MEAN_MEMORY**self._steps) / (1 - _MEAN_MEMORY)
        square_weight = (1 - _SQUARE_MEMORY**self._steps) / (1 - _SQUARE_MEMORY)
        mean *= _MEAN_MEMORY
        mean += gradient
        mean += _TINY
        square *= _SQUARE_MEMORY
        square += gradient * gradient
        square += _TINY
        change = mean / np.sqrt(square)
        change *= rate * math.sqrt(square_weight) / mean_weight
        parameters *= 1 - rate * decay
        parameters -= change


class DenseLayers:
    """A copy of some layers in float32. All their numbers lie in one array, so that Adam takes them in one step."""

    def __init__(self, layers: list[Layer]) -> None:
        arrays = [array for weights, bias, _ in layers for array in (weights, bias)]
        parameters = np.concatenate([array.ravel() for array in arrays], dtype=np.float32)
        self._gradient = np.zeros_like(parameters)
        self._adam = Adam(parameters)
        self.layers = _laid_out(parameters, layers)
        self._gradients = _laid_out(self._gradient, layers)
        self._values: list[np.ndarray] = []  # the inputs of the last `forward`, and each layer's outputs

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs for a batch."""
        self._values = [inputs]
        for weights, bias, activation in self.layers:
            self._values.append(_activate(self._values[-1].dot(weights), bias, activation))
        return self._values[-1]

    def backward(self, slopes: np.ndarray) -> np.ndarray:
        """Find the gradient from the loss's slopes at the outputs. Returns the slopes at the first layer's sums."""
        ones = np.ones(len(slopes), np.float32)  # a product with these is the quickest sum over the rows
        for number in reversed(range(len(self.layers))):
            weights, _, activation = self.layers[number]
            weights_gradient, bias_gradient, _ = self._gradients[number]
            slopes = _before_activation(slopes, self._values[number + 1], activation)
            self._values[number].T.dot(slopes, out=weights_gradient)
            ones.dot(slopes, out=bias_gradient)
            if number > 0:
                slopes = slopes.dot(weights.T)
        return slopes

    def input_slopes(self, slopes: np.ndarray) -> np.ndarray:
        """From what `backward` returned, the slopes at the inputs."""
        return slopes.dot(self.layers[0][0].T)

    def update(self, rate: float, decay: float) -> None:
        """Take a step down the gradient that `backward` found."""
        self._adam.step(self._gradient, rate, decay)


class SparseLayer:
    """A first layer on many inputs, most of them zero. A step costs only what the inputs that are in use cost."""

    def __init__(self, layer: Layer) -> None:
        weights, bias, self._activation = layer
        self._weights, self._bias = weights.astype(np.float32), bias.astype(np.float32)
        self._weights_adam, self._bias_adam = Adam(self._weights), Adam(self._bias)
        self.layer: Layer = (self._weights, self._bias, self._activation)

    def forward(self, inputs: csr_array) -> np.ndarray:
        """The outputs for a batch."""
        self._inputs = inputs
        self._outputs = _activate(inputs @ self._weights, self._bias, self._activation)
        return self._outputs

    def descend(self, slopes: np.ndarray, rate: float, decay: float) -> None:
        """Take a step, given the loss's slopes at the outputs of the last `forward`."""
        slopes = _before_activation(slopes, self._outputs, self._activation)
        used, columns = np.unique(self._inputs.indices, return_inverse=True)
        narrow = csr_array((self._inputs.data, columns, self._inputs.indptr), (len(slopes), len(used)))
        self._weights_adam.step(narrow.T @ slopes, rate, decay, used)
        self._bias_adam.step(slopes.sum(0), rate, decay)


def _laid_out(numbers: np.ndarray, like: list[Layer]) -> list[Layer]:
    """Layers of the same shapes, whose arrays are views of `numbers`."""
    layers = []
    for weights, bias, activation in like:
        own_weights, own_bias, numbers = np.split(numbers, [weights.size, weights.size + bias.size])
        layers.append((own_weights.reshape(weights.shape), own_bias, activation))
    return layers


def _activate(products: np.ndarray, bias: np.ndarray, activation: str) -> np.ndarray:
    """Add the bias and apply the activation, in place."""
    products += bias
    if activation == "tanh":
        np.tanh(products, out=products)
    elif activation == "relu":
        np.maximum(products, 0, out=products)
    return products


def _before_activation(slopes: np.ndarray, outputs: np.ndarray, activation: str) -> np.ndarray:
    """The slopes at an activation's inputs, from those at its outputs."""
    if activation == "tanh":
        return slopes * (1 - outputs * outputs)
    if activation == "relu":
        return slopes * (outputs > 0)
    return slopes
