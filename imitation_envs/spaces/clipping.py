"""Counting the labels that were clipped to the bounds of a `Box`."""

import warnings

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.flags import count_set

_ENOUGH_LABELS = 100  # to judge by
_NEARLY_ALL = 0.9
_FAR = 10  # half-ranges beyond a bound


class Clipping:
    """Lets `Actions.check_one` and `check_many` clip values beyond a `Box`'s bounds, as most envs do themselves.

    It warns once. Labels that lie far outside nearly always must be in other units, and are an error.

    Args:
        who: how a message begins, such as "the expert answered".

    Attributes:
        count: how many labels were clipped.
        seen: how many labels were checked.
    """

    def __init__(self, who: str) -> None:
        self.who = who
        self.count = 0
        self.seen = 0
        self._far = 0

    def record(self, excess: np.ndarray, example: object, space: spaces.Space) -> None:
        """Count clipped labels, given how many half-ranges each lay beyond its bounds, and one of them."""
        first_time = self.count == 0
        self.count += len(excess)
        self._far += count_set(excess > _FAR)
        if self.seen >= _ENOUGH_LABELS and self.count >= _NEARLY_ALL * self.seen and self._far > self.seen / 2:
            raise ValueError(
                f"{self.who} {example}, which is not in {space}. {self.count:,} of {self.seen:,} actions lie "
                "outside it, most of them far: they seem to be in other units, so scale them to the env's"
            )
        if first_time:
            warnings.warn(
                f"{self.who} {example}, which lies outside {space}. Such actions are clipped to its bounds",
                stacklevel=2,
            )
