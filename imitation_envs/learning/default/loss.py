"""What the default network minimises: Huber's loss for a Box, and cross-entropy for choices and buttons."""

from typing import NamedTuple

import numpy as np

from imitation_envs.data.examples import Examples
from imitation_envs.learning.network import Layer
from imitation_envs.learning.scaling import LabelScaling
from imitation_envs.spaces.actions import Actions

_HUBER = 0.05  # standard units, beyond which an error counts by its size and not by its square


class Targets(NamedTuple):
    """Labels as the loss needs them. All but `weights` have a column for each score."""

    wanted: np.ndarray  # values in standard units, and probabilities
    lowest: np.ndarray  # the limits of an error. One is 0 for a label at a bound, since beyond it is as good as at it
    highest: np.ndarray
    mask_bias: np.ndarray | None
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> Targets:
        """The targets of some rows."""
        wanted, lowest, highest = self.wanted.take(rows, 0), self.lowest.take(rows, 0), self.highest.take(rows, 0)
        mask_bias = None if self.mask_bias is None else self.mask_bias.take(rows, 0)
        return Targets(wanted, lowest, highest, mask_bias, self.weights.take(rows, 0))


class Loss:
    """The loss over some examples. `sample` has the positions of those that set its units."""

    def __init__(self, examples: Examples, sample: np.ndarray) -> None:
        self._examples = examples
        self.actions = actions = Actions(examples.action_space)
        self._boxes: list[tuple[Actions, slice, LabelScaling]] = []
        self._buttons: list[slice] = []
        self._choices: list[slice] = []
        start = 0
        for part, labels in zip(actions.parts, actions.split(examples.actions(sample))):
            columns = slice(start, start + part.score_width)
            if part.continuous:
                self._boxes.append((part, columns, LabelScaling(part.to_values(labels))))
            elif part.binary:
                self._buttons.append(columns)
            else:
                ends = (start + np.cumsum(part.sizes)).tolist()
                self._choices += map(slice, [start, *ends], ends)
            start = columns.stop

    def targets(self, positions: np.ndarray) -> Targets:
        """Read the labels at these positions."""
        examples = self._examples
        labels = self.actions.to_scores(examples.actions(positions))
        probabilities = examples.probabilities(positions)
        wanted = np.array(labels > 0 if probabilities is None else probabilities, np.float32)
        highest = np.ones_like(wanted)
        lowest = -highest
        for part, columns, scaling in self._boxes:
            values = labels[:, columns]
            wanted[:, columns] = scaling(values)
            lowest[:, columns] = np.where(values <= part.low, 0, -1)
            highest[:, columns] = np.where(values >= part.high, 0, 1)
        masks = examples.masks(positions)
        mask_bias = None if masks is None else self.actions.mask_bias(masks)
        weights = examples.weights(positions)
        weights = weights / (weights.mean(dtype=float) or 1)
        return Targets(wanted, lowest, highest, mask_bias, weights.astype(np.float32)[:, None])

    def slopes(self, scores: np.ndarray, targets: Targets) -> tuple[np.ndarray, float]:
        """The loss's slope at each score, and a measure of the batch's errors. It overwrites `scores`."""
        if targets.mask_bias is not None:
            scores += targets.mask_bias
        for columns in self._buttons:
            scores[:, columns] = 0.5 + 0.5 * np.tanh(0.5 * scores[:, columns])
        for columns in self._choices:
            scores[:, columns] = _softmax(scores[:, columns])
        errors = scores - targets.wanted
        slopes = errors.copy()
        for _, columns, _ in self._boxes:
            slopes[:, columns] /= _HUBER
        np.maximum(slopes, targets.lowest, out=slopes)
        np.minimum(slopes, targets.highest, out=slopes)
        slopes *= targets.weights
        return slopes, float(np.vdot(slopes, errors))

    def fold(self, layer: Layer) -> Layer:
        """From a last layer that gives standard units, the one that gives the action space's."""
        weights, bias = layer[0].astype(float), layer[1].astype(float)
        for _, columns, scaling in self._boxes:
            weights[:, columns], bias[columns] = scaling.fold(weights[:, columns], bias[columns])
        return weights, bias, layer[2]

    def unfold(self, layer: Layer) -> Layer:
        """Undo `fold`."""
        weights, bias = layer[0].astype(float), layer[1].astype(float)
        for _, columns, scaling in self._boxes:
            weights[:, columns], bias[columns] = scaling.unfold(weights[:, columns], bias[columns])
        return weights, bias, layer[2]


def _softmax(scores: np.ndarray) -> np.ndarray:
    columns = scores.T.copy()  # NumPy is slow to reduce short rows
    columns -= columns.max(0)
    np.maximum(columns, -30, out=columns)  # less would give subnormal numbers, which are slow
    np.exp(columns, out=columns)
    columns /= columns.sum(0)
    return columns.T
