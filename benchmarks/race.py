"""The stopwatch that both sides of the race to a good policy share. It runs in the peer's environment too."""

import sys
from pathlib import Path

from measure import Stopwatch

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import classic

TASKS = classic.EXPERTS
MOST_LABELS = 20_000


class Race(Stopwatch):
    """Runs from now until a policy reaches 95% of the expert."""

    def __init__(self, task: str, most_seconds: float = 60) -> None:
        scale = classic.Scale(task)
        super().__init__(lambda policy: scale.share(policy) >= 0.95, most_seconds, MOST_LABELS)
