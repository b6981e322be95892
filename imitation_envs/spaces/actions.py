"""Checking what an expert answers, and turning what a model outputs into valid actions."""

import reprlib
from operator import le
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.features import categories, one_hot
from imitation_envs.spaces.nested import ARRAY_SPACES

_ROUNDING = 1e-4  # of a bound's size, or of 1 if that is larger


class Actions:
    """An action space, over batches."""

    def __init__(self, space: Any) -> None:
        if not isinstance(space, ARRAY_SPACES):
            raise TypeError(f"{space} is not supported: actions may be Box, Discrete, MultiDiscrete or MultiBinary")
        self.space: Any = space
        self.shape: tuple[int, ...] = space.shape or ()
        self.dtype: np.dtype = self.space.dtype
        self.continuous = isinstance(space, spaces.Box)
        self.binary = isinstance(space, spaces.MultiBinary)
        self.width = int(np.prod(self.shape))
        self.sizes = np.full(self.width, 2)  # choices in each entry, unless continuous
        self.low: np.ndarray
        if isinstance(space, spaces.Box):
            self.low, self.high = space.low.ravel(), space.high.ravel()
        elif self.binary:
            self.low, self.high = np.zeros(self.width, int), np.ones(self.width, int)
        else:
            self.sizes, self.low = categories(space)
            self.high = self.low + self.sizes - 1
        self._whole = self.dtype.kind != "f"
        self._floor, self._ceiling = np.nan_to_num(self.low), np.nan_to_num(self.high)  # finite
        self._lows, self._highs = self._floor.tolist(), self._ceiling.tolist()
        self._tightest = max(self._lows), min(self._highs)
        self._kinds = "iub" if self._whole else "fiub"
        self._scalar = self.shape == ()

    def blank(self, count: int) -> np.ndarray:
        """Valid actions that stand where there is none."""
        return self.from_values(np.zeros((count, self.width)))

    def random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if not self.continuous:
            return self.from_values(self.low + rng.integers(self.sizes, size=(count, self.width)))
        low = np.where(np.isfinite(self.low), self.low, np.minimum(self.high, 1) - 2)
        high = np.where(np.isfinite(self.high), self.high, np.maximum(self.low, -1) + 2)
        return self.from_values(rng.uniform(low, high, (count, self.width)))

    def from_values(self, values: np.ndarray) -> np.ndarray:
        """Clip, round and cast a (count, width) matrix."""
        values = np.minimum(np.maximum(values, self.low), self.high)
        if self._whole and values.dtype.kind == "f":
            values = np.rint(values)
        return values.astype(self.dtype, copy=False).reshape(len(values), *self.shape)

    def from_unit(self, values: np.ndarray) -> np.ndarray:
        """Stretch values in [-1, 1] over a bounded Box."""
        return self.low + 0.5 * (values + 1) * (self.high - self.low)

    def from_scores(self, scores: np.ndarray) -> np.ndarray:
        """Decode a model's outputs: values for a Box, a logit for each button, else a score for each choice."""
        if self.continuous:
            return self.from_values(scores)
        if self.binary:
            chosen = scores > 0
        elif self._scalar:
            chosen = scores.argmax(1) + self._lows[0]
        else:
            chosen = np.stack([group.argmax(1) for group in self.groups(scores)], axis=1) + self.low
        return chosen.astype(self.dtype, copy=False).reshape(len(scores), *self.shape)

    def to_scores(self, actions: np.ndarray) -> np.ndarray:
        """Regression targets that `from_scores` turns back into these actions."""
        flat = actions.reshape(len(actions), self.width)
        return flat if self.continuous else 2.0 * flat - 1 if self.binary else one_hot(self.space, flat)

    def groups(self, scores: np.ndarray) -> list[np.ndarray]:
        """The score columns of each entry of a Discrete or MultiDiscrete action."""
        return np.split(scores, np.cumsum(self.sizes)[:-1], axis=1)

    def losses(self, actions: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's mean squared error for a Box; else 1 where the action differs from the label, or 0."""
        error = (actions.astype(float) - labels).reshape(len(labels), self.width)
        return (error**2).mean(1) if self.continuous else error.any(1).astype(float)

    def check_one(self, answer: Any, who: str) -> Any:
        """The answer, if it is an action. Excess of the size of a rounding error is clipped."""
        if type(answer) is int and self._scalar and self._lows[0] <= answer <= self._highs[0]:
            return answer
        array = self._numbers(answer, who)
        if array.shape == self.shape and array.dtype.kind in self._kinds:
            flat = array.ravel().tolist()
            if all(map(le, self._lows, flat)) and all(map(le, flat, self._highs)):
                return array
        return self._check(array[None], 1, array, who)[0]

    def check_many(self, answers: Any, count: int, who: str) -> np.ndarray:
        """`check_one` for each of `count` answers."""
        array = self._numbers(answers, who)
        return self._check(array, count, array, who)

    def _numbers(self, answer: Any, who: str) -> np.ndarray:
        try:
            array = np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer)
            if array.dtype.kind in "fiub":
                return array
        except ValueError:  # ragged
            pass
        pair = isinstance(answer, tuple) and len(answer) == 2 and answer[1] is None  # from SB3's `predict`
        mend = ": pass the model itself, or take predict(obs)[0]" * pair
        raise ValueError(f"{who} {reprlib.repr(answer)}, which is not an action in {self.space}{mend}")

    def _surely_within(self, values: np.ndarray) -> bool:
        """Whether all lie within the tightest bounds. The arg functions are the quickest, and they find NaN."""
        return self._tightest[0] <= values.item(values.argmin()) and values.item(values.argmax()) <= self._tightest[1]

    def _check(self, array: np.ndarray, count: int, shown: np.ndarray, who: str) -> np.ndarray:
        wanted = (count, *self.shape)
        if array.shape != wanted and array.squeeze().shape != tuple(size for size in wanted if size != 1):
            needed = self.shape if count == 1 else wanted
            raise ValueError(
                f"{who} {np.array2string(shown, threshold=12)} of shape {shown.shape}, "
                f"but {self.space} needs shape {needed}"
            )
        flat = array.reshape(count, self.width)
        if flat.dtype.kind in self._kinds and self._surely_within(flat.ravel()):
            return flat.astype(self.dtype, copy=False).reshape(wanted)
        actions = self.from_values(np.nan_to_num(flat.astype(float), posinf=0, neginf=0))
        nearest = actions.reshape(flat.shape).astype(float)
        wrong = ~(abs(nearest - flat) <= _ROUNDING * (1 if self._whole else np.maximum(abs(nearest), 1))).all(1)
        if wrong.any():
            raise ValueError(f"{who} {flat[wrong][0].reshape(self.shape)}, which is not in {self.space}")
        return actions
