"""The expert's answers since the last checkpoint, so that steps which must be played again are not asked again."""

from collections import deque

import numpy as np

from imitation_envs.learning.recorder import Step


class Journal:
    def __init__(self) -> None:
        self.recent: list[tuple[np.ndarray, np.ndarray]] = []  # each step's labels, and where they are answers
        self.replay: deque[tuple[np.ndarray, np.ndarray]] = deque()  # of the steps to come

    def note(self, step: Step) -> np.ndarray:
        """Fill in the answers that this step has had before, and say where the expert must still be asked."""
        self.recent.append((step.expert_action, step.expert_queried))
        if not self.replay:
            return step.ask
        step.expert_action[:], step.expert_queried[:] = self.replay.popleft()
        return step.ask & ~step.expert_queried

    def arrays(self, with_recent: bool) -> dict[str, np.ndarray]:
        entries = [*(self.recent if with_recent else []), *self.replay]
        return dict(zip(("labels", "answered"), map(np.array, zip(*entries))))

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self.replay = deque(zip(arrays["labels"], arrays["answered"]) if arrays else ())
