"""Standard units for a network's inputs and outputs, which let one learning rate suit every env.

Both maps are affine, so a policy needs no layer for them: `fold` writes them into the first or last linear layer,
and `unfold` takes them out again when training goes on. Weights have the shape (inputs, outputs).
"""

import numpy as np
from gymnasium import spaces

from imitation_envs.data.examples import Examples
from imitation_envs.spaces.nested import leaves, split

type Linear = tuple[np.ndarray, np.ndarray]  # weights and bias

BLOCK = 1 << 21  # numbers that are read from a dataset at a time
_NEGLIGIBLE = 1e-5  # a deviation below this is taken for rounding noise, unless every column is that small
_FURTHEST = 8  # spreads from the centre, at which the rarest value of a column may lie
_GLITCH = 20  # times the range of nearly all of a column, by which a glitch lies outside that range
_MOST_WHITENED = 512  # columns. More are only standardised, since whitening costs the cube of their number
_OUTGROWN = 30  # times its former spread, from which an input makes the former weights useless
_MOST_WATCHED = 1024  # entries of a Box. A larger one is likely an image, in which some pixel always starts to move
_NEAR_COPY = 0.95  # a correlation from which two columns are told apart by their difference
_LEAST_DIFFERENCE = 1e-3  # is added to the variance of such a difference, so that none is stretched over 30 times
_LEAST_VARIANCE = 0.01  # is added to the variance in every direction, for the same reason
_ROWS_A_COLUMN = 30  # a sample needs many more than these for its narrow directions to be trusted


def sample_positions(examples: Examples, width: int) -> np.ndarray:
    """The positions of enough examples to scale `width` features by, however many examples there are."""
    return examples.sample(max(64, min(2000, BLOCK // width)))


def has_outgrown(examples: Examples) -> bool:
    """Whether an input that had barely moved ranges widely in the new examples.

    The weights that it had would now swamp all others, and a network does better to start afresh.
    """
    space = examples.observation_space
    positions = sample_positions(examples, spaces.flatdim(space))
    is_old = positions < len(examples) - examples.new
    if not is_old.any():
        return False
    for leaf, part in zip(leaves(space), split(space, examples.observations(positions))):
        if leaf.dtype.kind == "f" and spaces.flatdim(leaf) <= _MOST_WATCHED:
            values = _without_glitches(part.reshape(len(part), -1))
            _, former_spread, _ = _measure(values[is_old])
            _, spread, varies = _measure(values)
            if (varies & (spread > _OUTGROWN * former_spread)).any():
                return True
    return False


class InputScaling:
    """Standardises and whitens features: `(features - centre) / spread`, then `@ whitening` on `columns`.

    `sample` is a matrix of features. `continuous` flags the columns whose scale is arbitrary, and is all by default.
    The others, such as one-hot codes, pass unchanged. A column that hardly varies is centred, and never stretched.
    """

    def __init__(self, sample: np.ndarray, continuous: np.ndarray | None = None) -> None:
        width = sample.shape[1]
        scaled = np.arange(width) if continuous is None else np.flatnonzero(continuous)
        self.centre, self.spread = np.zeros(width), np.ones(width)
        values = _without_glitches(sample[:, scaled])
        self.centre[scaled], self.spread[scaled], varies = _measure(values)
        whitened = varies & (varies.sum() <= _MOST_WHITENED)
        self.columns = scaled[whitened]

        standard = (values[:, whitened] - self.centre[self.columns]) / self.spread[self.columns]
        self.whitening = _whitening(standard)
        self._scaled = scaled

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """A matrix of features in standard units, as float32."""
        if len(self._scaled) == 0:
            return features.astype(np.float32, copy=False)
        if len(self.columns) == len(self.centre):  # the usual case, which needs no columns picked out
            centred = (features - self.centre.astype(np.result_type(features, np.float32))).astype(np.float32)
            return centred @ (self.whitening / self.spread[:, None]).astype(np.float32)
        standard, scaled = features.astype(np.float32), self._scaled
        standard[:, scaled] = (features[:, scaled] - self.centre[scaled]) / self.spread[scaled]
        standard[:, self.columns] = standard[:, self.columns] @ self.whitening.astype(np.float32)
        return standard

    def fold(self, weights: np.ndarray, bias: np.ndarray) -> Linear:
        """From a first layer on standard units, the float64 layer that gives the same outputs from raw features."""
        weights = weights.astype(float)
        weights[self.columns] = self.whitening @ weights[self.columns]
        weights /= self.spread[:, None]
        return weights, bias - self.centre @ weights

    def unfold(self, weights: np.ndarray, bias: np.ndarray) -> Linear:
        """Undo `fold`."""
        standard = weights * self.spread[:, None]
        standard[self.columns] = np.linalg.solve(self.whitening, standard[self.columns])
        return standard, bias + self.centre @ weights


class LabelScaling:
    """Standardises Box actions, as `(labels - centre) / spread`, by a matrix of labels and never by the bounds."""

    def __init__(self, sample: np.ndarray) -> None:
        self.centre, self.spread, varies = _measure(_without_glitches(sample))
        if varies.any():  # an entry that has not moved yet is likely to be in the others' units
            self.spread[~varies] = self.spread[varies].min()

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        """A matrix of labels in standard units, as float32."""
        return ((labels - self.centre) / self.spread).astype(np.float32)

    def fold(self, weights: np.ndarray, bias: np.ndarray) -> Linear:
        """From a last layer that gives standard units, the float64 layer that gives actions."""
        return weights * self.spread, bias * self.spread + self.centre

    def unfold(self, weights: np.ndarray, bias: np.ndarray) -> Linear:
        """Undo `fold`."""
        return weights / self.spread, (bias - self.centre) / self.spread


def _whitening(standard: np.ndarray) -> np.ndarray:
    """An invertible matrix that takes the correlations out of standardised columns, as far as the sample shows them.

    A direction may be narrow only because few states have been seen, and the learner is sure to leave those. Stretching
    it would make the policy wild there, so whitening sets in as the sample grows.
    """
    rows, width = standard.shape
    covariance = standard.T @ standard / rows
    sizes = np.sqrt(covariance.diagonal())  # below 1 for a column with rare values, and it stays so
    correlations = covariance / np.outer(sizes, sizes)
    differences = _differences(correlations)
    variances, directions = np.linalg.eigh(differences.T @ correlations @ differences)
    floor = _LEAST_VARIANCE + _ROWS_A_COLUMN * width / rows
    deviations = np.sqrt((variances + floor) / (1 + floor))
    return (differences / sizes[:, None]) @ (directions / deviations) @ (directions.T * sizes)


def _differences(correlations: np.ndarray) -> np.ndarray:
    """The matrix that replaces each near copy of a later column by its standardised difference from that one.

    Stacked frames are near copies, and the velocities lie in their differences. Even a small sample shows that.
    """
    matrix = np.eye(len(correlations))
    for column in range(len(correlations) - 1):
        closest = column + 1 + abs(correlations[column, column + 1 :]).argmax()
        correlation = correlations[column, closest]
        if abs(correlation) > _NEAR_COPY:
            matrix[closest, column] = -correlation
            matrix[:, column] /= np.sqrt(1 - correlation**2 + _LEAST_DIFFERENCE)
    return matrix


def _without_glitches(sample: np.ndarray) -> np.ndarray:
    """The sample with the median in place of each lone value that lies far beyond all the rest, such as a 9999."""
    rows = len(sample)
    if rows < 20:
        return sample
    ordered = np.sort(sample, axis=0)
    lone = 1 + rows // 200
    low, high = ordered[lone].astype(float), ordered[-1 - lone].astype(float)
    reach = np.where(high > low, _GLITCH * (high - low), np.inf)
    return np.where((sample < low - reach) | (sample > high + reach), ordered[rows // 2], sample)


def _measure(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's centre, its spread, and whether it varies by more than rounding noise."""
    precision = np.finfo(sample.dtype if sample.dtype == np.float32 else float).eps
    centre = sample.mean(0, dtype=float)
    distances = abs(sample - centre)
    deviation = np.sqrt((distances**2).mean(0))
    noise = np.maximum(30 * precision * abs(centre), _NEGLIGIBLE * min(1, deviation.max(initial=0)))
    varies = deviation > noise
    spread = np.maximum(deviation, distances.max(0) / _FURTHEST)
    return centre, np.where(varies, spread, np.maximum(abs(centre), 1)), varies
