"""The default learner's networks while they train: dense, for sparse inputs, and for images.

They work in standard units. `policy` folds those into the weights, and a warm start takes them out again.
"""

from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse
from gymnasium import Space, spaces

from imitation_envs.learning.default.backprop import DenseLayers, SparseLayer
from imitation_envs.learning.default.images import ImageInputs, ImagePolicy, foreground
from imitation_envs.learning.default.kfac import kfac_settings, suits_kfac
from imitation_envs.learning.default.loss import Loss
from imitation_envs.learning.fit_settings import FitSettings, dense_batch_size, scarcity
from imitation_envs.learning.network import WIDE, Layer, NetworkPolicy
from imitation_envs.learning.scaling import InputScaling
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.nested import leaves
from imitation_envs.spaces.types import Batch

type Matrix = np.ndarray | scipy.sparse.csr_array
type Fitted = NetworkPolicy | ImagePolicy

_FEW_INPUTS = 24  # on fewer, tanh units would start out nearly linear, and take long to learn a sharp edge
_SMOOTH_START = 0.4  # shrinks the first weights for K-FAC: a nearly linear start learns a smooth map from fewer labels
_SPARSE = 0.05  # the share of a wide input that is in use, below which the rest is skipped
_FURTHEST = 100  # standard units, for an input in training
_WIDTH = 64  # of a hidden layer. A dense network with more inputs than this gets twice as many units
_FILTERS = 16  # numbers that each patch of an image is turned into


class Network(ABC):
    """A network with two hidden layers."""

    most_new_labels = 20_000  # that count for a fit's length, or a round of very many would take minutes

    @abstractmethod
    def settings(self, labels: int) -> FitSettings:
        """The settings that suit it, for a fit to so many labels."""

    @abstractmethod
    def inputs(self, observations: Batch) -> Matrix:
        """A row of numbers in standard units for each observation."""

    @abstractmethod
    def forward(self, inputs: Matrix) -> np.ndarray:
        """The scores, in standard units."""

    @abstractmethod
    def descend(self, slopes: np.ndarray, rate: float, decay: float) -> None:
        """Take a step, given the loss's slopes at the scores of the last `forward`."""

    @abstractmethod
    def policy(self) -> Fitted:
        """A copy of the network as it stands, from raw observations to actions."""


def make_network(space: Space, sample: Batch, loss: Loss, start: Fitted | None, rng: np.random.Generator) -> Network:
    """The network that suits these observations. It goes on from `start`, or else its weights are drawn."""
    if ImageInputs(space).patches:
        return ImageNetwork(space, sample, loss, start, rng)
    features = Features(space)(sample)
    in_use = (features != 0) | box_columns(space)
    kind = SparseNetwork if features.shape[1] >= WIDE and in_use.mean() < _SPARSE else DenseNetwork
    return kind(space, features, loss, start, rng)


class DenseNetwork(Network):
    """For flat features, of which it is given a `sample`."""

    most_new_labels = 100_000

    def __init__(
        self, space: Space, sample: np.ndarray, loss: Loss, start: Fitted | None, rng: np.random.Generator
    ) -> None:
        self._features, self._loss = Features(space), loss
        self._scaling = InputScaling(sample, box_columns(space))
        inputs = sample.shape[1]
        width = self._width(inputs) if start is None else len(start.layers[0][1])
        self._by_kfac = suits_kfac([inputs, width, width], loss.actions)
        if start is None:
            first_weights = _draw_weights(_standard(sample, self._scaling), width, rng)
            if self._by_kfac:
                first_weights *= _SMOOTH_START
            layers = _draw_layers(first_weights, "tanh", loss, rng)
        else:
            first, hidden, last = start.layers
            layers = [_unfold(first, self._scaling), hidden, loss.unfold(last)]
        self._take(layers)

    def settings(self, labels: int) -> FitSettings:
        """K-FAC's, or else AdamW's at a rate that falls with the width."""
        if self._by_kfac:
            return kfac_settings(labels)
        rate = 0.01 * _WIDTH / len(self._layers[0][1])
        return FitSettings(dense_batch_size(labels), rate, 0.2 * scarcity(labels), most_epochs=200, spare_steps=500)

    def _width(self, inputs: int) -> int:
        return _WIDTH if inputs <= _WIDTH else 2 * _WIDTH

    def _take(self, layers: list[Layer]) -> None:
        self._dense = DenseLayers(layers, self._by_kfac)
        self._layers = self._dense.layers

    def inputs(self, observations: Batch) -> Matrix:
        """The flat features, in standard units."""
        return _standard(self._features(observations), self._scaling)

    def forward(self, inputs: Matrix) -> np.ndarray:
        """The scores of the dense layers."""
        return self._dense.forward(inputs)

    def descend(self, slopes: np.ndarray, rate: float, decay: float) -> None:
        """Take a step in all the layers."""
        self._dense.backward(slopes)
        self._dense.update(rate, decay)

    def policy(self) -> NetworkPolicy:
        """A copy, with the scaling folded into its weights."""
        first, hidden, last = self._layers
        layers = _copies([_fold(first, self._scaling), hidden, self._loss.fold(last)], self._features.dtype)
        return NetworkPolicy(self._features.space, self._loss.actions.space, layers)


class SparseNetwork(DenseNetwork):
    """For thousands of bits or categories, few of which are set."""

    def settings(self, labels: int) -> FitSettings:
        """A dense network's, with shorter fits."""
        return super().settings(labels)._replace(most_epochs=20, spare_steps=100)

    def _width(self, inputs: int) -> int:
        return _WIDTH

    def _take(self, layers: list[Layer]) -> None:
        self._first, self._dense = SparseLayer(layers[0]), DenseLayers(layers[1:])
        self._layers = [self._first.layer, *self._dense.layers]

    def inputs(self, observations: Batch) -> Matrix:
        """The same rows, as a sparse matrix."""
        dense = super().inputs(observations)
        places = np.flatnonzero(dense != 0)  # several times faster than SciPy's own conversion
        return scipy.sparse.csr_array((dense.ravel()[places], np.divmod(places, dense.shape[1])), dense.shape)

    def forward(self, inputs: Matrix) -> np.ndarray:
        """The scores, through the sparse first layer."""
        return self._dense.forward(self._first.forward(inputs))

    def descend(self, slopes: np.ndarray, rate: float, decay: float) -> None:
        """Take a step, in the first layer only where inputs were set."""
        self._first.descend(self._dense.input_slopes(self._dense.backward(slopes)), rate, decay)
        self._dense.update(rate, decay)


class ImageNetwork(Network):
    """For observations with images among them. `ImagePolicy` describes it."""

    def __init__(self, space: Space, sample: Batch, loss: Loss, start: Fitted | None, rng: np.random.Generator) -> None:
        self._cut, self._loss = ImageInputs(space), loss
        patches, others = self._cut(sample)
        self._backgrounds = [image.mean(0) for image in patches]
        patches = list(map(foreground, patches, self._backgrounds))
        self._patch_scalings = [InputScaling(image) for image in patches]
        features = self._cut.features
        self._scaling = InputScaling(others, box_columns(features.space) if features else None)
        counts = [cut.count for cut in self._cut.patches.values()]
        self._input_ends = np.cumsum([cut.count * cut.size for cut in self._cut.patches.values()])
        self._seen_ends = _FILTERS * np.cumsum(counts)
        self._other_rows = slice(self._seen_ends[-1], None)  # of the first dense layer
        if isinstance(start, ImagePolicy):
            filters = list(map(_unfold, start.filters, self._patch_scalings))
            first, hidden, last = start.layers
            layers = [_unfold(first, self._scaling, self._other_rows), hidden, loss.unfold(last)]
        else:
            standard = [scaling(image) for scaling, image in zip(self._patch_scalings, patches)]
            filters = [(_draw_weights(one, _FILTERS, rng), np.zeros(_FILTERS), "relu") for one in standard]
            from_images = _draw_weights(np.ones((1, self._seen_ends[-1])), _WIDTH, rng)
            from_others = _draw_weights(_standard(others, self._scaling), _WIDTH, rng)
            layers = _draw_layers(np.vstack([from_images, from_others]), "relu", loss, rng)
        self._filters = [DenseLayers([layer]) for layer in filters]
        self._dense = DenseLayers(layers)

    def settings(self, labels: int) -> FitSettings:
        """AdamW's, with much weight decay."""
        return FitSettings(64, 0.003, scarcity(labels), most_epochs=30)

    def inputs(self, observations: Batch) -> Matrix:
        """Each image's patches, and then the other features."""
        patches, others = self._cut(observations)
        images = []
        for image, background, scaling in zip(patches, self._backgrounds, self._patch_scalings):
            images.append(scaling(foreground(image, background)).reshape(len(others), -1))
        return np.hstack([*images, _standard(others, self._scaling)])

    def forward(self, inputs: Matrix) -> np.ndarray:
        """The scores, from the filters' outputs and the other features."""
        *images, others = np.split(inputs, self._input_ends, axis=1)
        seen = []
        for image, cut, layer in zip(images, self._cut.patches.values(), self._filters):
            seen.append(layer.forward(image.reshape(-1, cut.size)).reshape(len(inputs), -1))
        return self._dense.forward(np.hstack([*seen, others]))

    def descend(self, slopes: np.ndarray, rate: float, decay: float) -> None:
        """Take a step in the dense layers and the filters."""
        input_slopes = self._dense.input_slopes(self._dense.backward(slopes))
        self._dense.update(rate, decay)
        for layer, image_slopes in zip(self._filters, np.split(input_slopes, self._seen_ends, axis=1)):
            layer.backward(image_slopes.reshape(-1, _FILTERS))
            layer.update(rate, decay)

    def policy(self) -> ImagePolicy:
        """A copy, with the scaling folded into its filters and weights."""
        filters = [_fold(dense.layers[0], scaling) for dense, scaling in zip(self._filters, self._patch_scalings)]
        first, hidden, last = self._dense.layers
        layers = [_fold(first, self._scaling, self._other_rows), hidden, self._loss.fold(last)]
        dtype = self._cut.features.dtype if self._cut.features else np.float32
        filters, layers = _copies(filters, np.float32), _copies(layers, dtype)
        return ImagePolicy(self._cut.space, self._loss.actions.space, self._backgrounds, filters, layers)


def box_columns(space: Space) -> np.ndarray:
    """A flag for each feature that comes from a Box. An image too small for patches is scaled like any other."""
    return np.concatenate([np.full(spaces.flatdim(leaf), isinstance(leaf, spaces.Box)) for leaf in leaves(space)])


def _standard(features: np.ndarray, scaling: InputScaling) -> np.ndarray:
    """The features in standard units, within limits, so that one glitch does not swamp a batch's gradient."""
    return scaling(features).clip(-_FURTHEST, _FURTHEST)


def _draw_weights(sample: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """First weights for inputs like these. An input that has always been zero has no say until it is trained."""
    squared_length = max(1, np.vdot(sample, sample) / len(sample))
    gain = np.sqrt(max(1, _FEW_INPUTS / max(1, sample.shape[1])))
    weights = rng.standard_normal((sample.shape[1], width), np.float32) * (gain / np.sqrt(squared_length))
    weights[~(abs(sample) > 1e-4).any(0)] = 0
    return weights


def _draw_layers(first_weights: np.ndarray, activation: str, loss: Loss, rng: np.random.Generator) -> list[Layer]:
    width, outputs = first_weights.shape[1], loss.actions.score_width
    hidden_weights = rng.standard_normal((width, width)) / np.sqrt(width)
    return [
        (first_weights, np.zeros(width), activation),
        (hidden_weights, np.zeros(width), activation),
        (np.zeros((width, outputs)), np.zeros(outputs), "identity"),
    ]


def _fold(layer: Layer, scaling: InputScaling, rows: slice = slice(None)) -> Layer:
    weights, bias, activation = layer
    weights = weights.astype(float)
    weights[rows], bias = scaling.fold(weights[rows], bias)
    return weights, bias, activation


def _unfold(layer: Layer, scaling: InputScaling, rows: slice = slice(None)) -> Layer:
    weights, bias, activation = layer
    weights = weights.astype(float)
    weights[rows], bias = scaling.unfold(weights[rows], bias)
    return weights, bias, activation


def _copies(layers: list[Layer], dtype: type) -> list[Layer]:
    return [(weights.astype(dtype), bias.astype(dtype), activation) for weights, bias, activation in layers]
