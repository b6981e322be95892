"""The expert's answers since the last checkpoint, so that steps which must be played again are not asked again."""

import time
import zlib
from collections import deque
from typing import Any

import numpy as np

from imitation_envs.data.recorder import Step
from imitation_envs.spaces.nested import split


class Journal:
    def __init__(self, observation_space: Any) -> None:
        self._space = observation_space
        self.recent: list[tuple[Any, ...]] = []  # each step's labels, where they are answers, and what was seen
        self.replay: deque[tuple[Any, ...]] = deque()  # of the steps to come
        self.step: Any = None  # the latest
        self.since = 0.0  # when it began, or was last saved

    def note(self, step: Step) -> np.ndarray:
        """Fill in the answers that this step has had before, and say where the expert must still be asked."""
        self.step, self.since = step, time.monotonic()
        seen = zlib.crc32(b"".join(part.tobytes() for part in split(self._space, step.obs)))
        self.recent.append((step.expert_action, step.expert_queried, seen))
        if self.replay and self.replay[0][2] != seen:  # the run has gone another way, so they answer other questions
            self.replay.clear()
        if not self.replay:
            return step.ask
        step.expert_action[:], step.expert_queried[:], _ = self.replay.popleft()
        return step.ask & ~step.expert_queried

    def arrays(self, with_recent: bool) -> dict[str, np.ndarray]:
        entries = [*(self.recent if with_recent else []), *self.replay]
        return dict(zip(("labels", "answered", "seen"), map(np.array, zip(*entries))))

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self.replay = deque(zip(arrays["labels"], arrays["answered"], arrays["seen"]) if arrays else ())
