"""Layers that train themselves in NumPy, by backpropagation."""

import numpy as np
from scipy.sparse import csr_array

from imitation_envs.learning.default.adam import Adam
from imitation_envs.learning.default.kfac import Kfac
from imitation_envs.learning.network import Layer


class DenseLayers:
    """A copy of some layers in float32. They train by AdamW, or else by K-FAC.

    All their numbers lie in one array, so that the optimiser takes them in one step.
    """

    def __init__(self, layers: list[Layer], by_kfac: bool = False) -> None:
        arrays = [array for weights, bias, _ in layers for array in (weights, bias)]
        parameters = np.concatenate([array.ravel() for array in arrays], dtype=np.float32)
        self._gradient = np.zeros_like(parameters)
        self._optimizer = Kfac(parameters, layers) if by_kfac else Adam(parameters)
        self.layers = _laid_out(parameters, layers)
        self._gradients = _laid_out(self._gradient, layers)
        self._values: list[np.ndarray] = []  # the inputs of the last `forward`, and each layer's outputs
        self._slopes: list[np.ndarray] = []  # at each layer's sums, in the last `backward`

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs for a batch."""
        self._values = [inputs]
        for weights, bias, activation in self.layers:
            self._values.append(_activate(self._values[-1].dot(weights), bias, activation))
        return self._values[-1]

    def backward(self, slopes: np.ndarray) -> np.ndarray:
        """Find the gradient from the loss's slopes at the outputs. Returns the slopes at the first layer's sums."""
        ones = np.ones(len(slopes), np.float32)  # a product with these is the quickest sum over the rows
        self._slopes = []
        for number in reversed(range(len(self.layers))):
            weights, _, activation = self.layers[number]
            weights_gradient, bias_gradient, _ = self._gradients[number]
            slopes = _before_activation(slopes, self._values[number + 1], activation)
            self._slopes.insert(0, slopes)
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
        if isinstance(self._optimizer, Kfac):
            self._optimizer.observe(self._values, self._slopes)
        self._optimizer.step(self._gradient, rate, decay)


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
