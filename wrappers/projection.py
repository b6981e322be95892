"""Observations of any width as short vectors, about as far apart as the observations are."""

import numpy as np

from imitation_envs.data.examples import Examples
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.types import Batch

_FOLDS = (41, 43, 47)  # primes: two columns share all three of their sums only if they lie 82,861 apart
_BLOCK = 1 << 20  # numbers that are unpacked at a time


class RandomProjection:
    """Standardises the features, and folds wide ones with random signs: a random projection in a few additions each.

    Its unit is the root mean square distance between two of the examples.
    """

    def __init__(self, examples: Examples) -> None:
        self._features = features = Features(examples.observation_space)
        width = len(features.continuous)
        self._rows = max(1, _BLOCK // width)
        self._signs = None
        if width > sum(_FOLDS):
            self._signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (len(_FOLDS), width))
        self._mean, self._scale = np.zeros(width, features.dtype), np.ones(width, features.dtype)
        self.has_unit = False  # it takes two different examples
        if len(examples):
            sample = features(examples.observations(examples.sample(max(64, min(1024, self._rows)))))
            self._mean, deviation = sample.mean(0), sample.std(0)
            varies = np.ptp(sample, axis=0) > 0
            np.divide(1, deviation, out=self._scale, where=features.continuous & varies)
            if varies.any():
                self.has_unit = True
                self._scale = self._scale / np.sqrt(2 * np.square(deviation * self._scale).sum())

    def __call__(self, observations: Batch) -> np.ndarray:
        columns = ((self._features(observations) - self._mean) * self._scale).astype(np.float32, copy=False)
        if self._signs is None:
            return columns
        sums = []
        for fold, signs in zip(_FOLDS, self._signs):
            whole = len(signs) - len(signs) % fold
            folded = columns[:, :whole].reshape(len(columns), -1, fold)
            sums.append(np.einsum("nkf,kf->nf", folded, signs[:whole].reshape(-1, fold)))
            sums[-1][:, : len(signs) - whole] += columns[:, whole:] * signs[whole:]
        return np.hstack(sums) * len(_FOLDS) ** -0.5

    def of(self, examples: Examples) -> np.ndarray:
        """The projections of all the examples."""
        points = np.empty((len(examples), min(len(self._mean), sum(_FOLDS))), np.float32)
        for start in range(0, len(examples), self._rows):
            block = slice(start, start + self._rows)
            points[block] = self(examples.observations(block))
        return points
