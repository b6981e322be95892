"""The stopwatch that both sides of the race to a good policy share. It runs in the peer's environment too."""

import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import classic

TASKS = classic.EXPERTS
MOST_LABELS = 20_000


class Race:
    """Counts CPU seconds from now until a policy reaches 95% of the expert. Scoring is not counted."""

    def __init__(self, task: str, most_seconds: float = 60) -> None:
        self._scale, self._most_seconds = classic.Scale(task), most_seconds
        self.result = {"seconds": 0.0, "labels": 0, "reached": False}
        self._since = time.process_time()

    def goes_on(self, policy: object, labels: int) -> bool:
        seconds = self.result["seconds"] + time.process_time() - self._since
        self.result = {"seconds": seconds, "labels": labels, "reached": self._scale.share(policy) >= 0.95}
        self._since = time.process_time()
        return not self.result["reached"] and labels < MOST_LABELS and seconds < self._most_seconds
