"""The rules that all sides of the race on MuJoCo's bodies share. It runs in `imitation`'s environment too."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from measure import Stopwatch

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import outside

BODIES = outside.BODIES
EPISODES = 3  # held out, on which a policy is tested
FURTHER_EPISODES = 5  # on which it must pass again, so that many tests do not bring a lucky pass
TEST_GAP = 1.1  # a round's policy is tested once the labels have grown by this factor since the last test

Expert = Callable[[np.ndarray], np.ndarray]
Settings = dict[str, Any]


class BodyRace:
    """One run's env, expert and clock. The clock starts now, and stops at 90% of the expert's return."""

    def __init__(self, body: str, most_seconds: float) -> None:
        self._body, self._expert = body, outside.expert(body)
        self._labels = self._tested_labels = 0
        self._stopwatch = Stopwatch(self._is_good, most_seconds, most_labels=math.inf)

    @property
    def result(self) -> dict[str, Any]:
        """The seconds and labels at the last test, and whether it was passed."""
        return self._stopwatch.result

    def make_env(self) -> gym.Env:
        """An env to train on."""
        return outside.make_body(self._body)

    def expert(self, obs: np.ndarray) -> np.ndarray:
        """The expert's answer for one observation or a batch. Each observation counts as a label."""
        self._labels += 1 if obs.ndim == 1 else len(obs)
        return self._expert(obs)

    def goes_on(self, policy: Expert) -> bool:
        """Whether another round is wanted, after the one that gave this policy."""
        if self._labels < TEST_GAP * self._tested_labels:
            return True
        self._tested_labels = self._labels
        return self._stopwatch.goes_on(policy, self._labels)

    def _is_good(self, policy: Expert) -> bool:
        if not outside.reaches(self._body, policy, EPISODES):
            return False
        return outside.reaches(self._body, policy, FURTHER_EPISODES, first=EPISODES)
