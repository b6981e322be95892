"""AdamW in NumPy, the optimiser for any network."""

import math

import numpy as np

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
