"""K-FAC in NumPy, the optimiser for a narrow network with Box actions, and the settings that suit it.

K-FAC (Martens and Grosse, 2015) takes out of a layer's gradient the correlations among its inputs, and those among the
slopes at its outputs. A smooth map then needs about a third of AdamW's steps. It does worse than AdamW on the sharp
edges between choices, and in a wide network its steps cost more than they save.
"""

import math

import numpy as np
from scipy.linalg import lapack

from imitation_envs.learning.fit_settings import FitSettings, scarcity
from imitation_envs.learning.network import Layer
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.packing import split_columns

_WIDEST = 128  # inputs or outputs of a layer
_FEW_LABELS, _MANY_LABELS = 700, 2000
_MOMENTUM = 0.95
_REFRESH = 20  # steps between two looks at the correlations
_MEMORY = 0.5  # the share of the earlier looks that each new one keeps
_INPUT_DAMPING, _SLOPE_DAMPING = 0.3, 0.1  # shares of the mean variance that are added in every direction
_FURTHEST = 10  # that an input counts for, so that one glitch does not hide all the correlations
_FIRST_SHARE, _LAST_SHARE = 0.4, 2.8  # of the learning rate, for those layers
_TINY = 1e-18  # keeps clear of zero and of slow subnormal numbers


def suits_kfac(widths: list[int], actions: Actions) -> bool:
    """Whether K-FAC suits a dense network whose layers have so many inputs each."""
    return len(widths) > 1 and max(*widths, actions.score_width) <= _WIDEST and bool(actions.in_box.all())


def kfac_settings(labels: int) -> FitSettings:
    """The settings for a fit to so many labels. Few gain nothing from a close fit, but many do."""
    if labels < _FEW_LABELS:
        batch_size, most_epochs = 64, 20
    elif labels < _MANY_LABELS:
        batch_size, most_epochs = 128, 40
    else:
        batch_size, most_epochs = 256, 200
    return FitSettings(batch_size, 0.01, 0.1 * scarcity(labels), most_epochs, spare_steps=100, by_kfac=True)


class Kfac:
    """K-FAC with Nesterov's momentum and decoupled weight decay, on one float32 array, in place.

    The array holds each layer's weights and then its bias, which together are a matrix with one more row. As with Adam,
    the learning rate is how far a weight typically moves in a step, whatever the size of the gradient.
    """

    def __init__(self, parameters: np.ndarray, layers: list[Layer]) -> None:
        self._parameters = parameters
        self._momentum = np.zeros_like(parameters)
        self._change = np.zeros_like(parameters)
        blocks = split_columns(self._change, [weights.size + bias.size for weights, bias, _ in layers])
        self._changes = [block.reshape(-1, bias.size) for block, (_, bias, _) in zip(blocks, layers)]  # views of it
        self._shares = [_FIRST_SHARE, *[1.0] * (len(layers) - 2), _LAST_SHARE]
        self._inputs = [_Moments(change.shape[0], _INPUT_DAMPING) for change in self._changes]
        self._slopes = [_Moments(change.shape[1], _SLOPE_DAMPING) for change in self._changes]
        self._steps = 0

    def observe(self, inputs: list[np.ndarray], slopes: list[np.ndarray]) -> None:
        """Call it before each step, with each layer's inputs and the slopes at its sums."""
        if self._steps % _REFRESH:
            return
        for moments, batch in zip(self._inputs, inputs):
            moments.add(np.hstack([batch.clip(-_FURTHEST, _FURTHEST), np.ones_like(batch[:, :1])]))
        for moments, batch in zip(self._slopes, slopes):
            moments.add(batch)

    def step(self, gradient: np.ndarray, rate: float, decay: float) -> None:
        """Move all the parameters."""
        self._steps += 1
        self._momentum *= _MOMENTUM
        self._momentum += gradient
        self._momentum += _TINY
        np.multiply(self._momentum, _MOMENTUM, out=self._change)
        self._change += gradient
        for change, inputs, slopes, share in zip(self._changes, self._inputs, self._slopes, self._shares):
            inputs.inverse.dot(change).dot(slopes.inverse, out=change)
            typical = math.sqrt(float(np.vdot(change, change)) / change.size + _TINY)
            change *= share * rate / typical
        self._parameters *= 1 - rate * decay
        self._parameters -= self._change


class _Moments:
    """The second moments of the rows of recent batches, and their damped inverse."""

    def __init__(self, width: int, damping: float) -> None:
        self._sums = np.zeros((width, width), np.float32)
        self._damping = damping * np.eye(width, dtype=np.float32)
        self.inverse = self._damping

    def add(self, batch: np.ndarray) -> None:
        """Take in a batch, and find the inverse again."""
        self._sums *= _MEMORY
        self._sums += batch.T.dot(batch)
        mean_variance = self._sums.trace() / len(self._sums) + _TINY
        factor, _ = lapack.spotrf(self._sums / mean_variance + self._damping)  # twice as fast as `np.linalg.inv`
        inverse_factor, _ = lapack.strtri(factor)
        self.inverse = inverse_factor.dot(inverse_factor.T)
