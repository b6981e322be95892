"""How long a fit lasts, and its learning rate at each step, for any framework."""

import math
from collections.abc import Iterator

import numpy as np

_WARM_UP = 10  # steps over which the rate rises
_FIRST_STAGE = 30  # steps
_LEVEL = 0.05  # a stage whose loss is lower than the last one's by less than this share has levelled off
_NEGLIGIBLE = 1e-3  # and so has one whose loss is lower by less than this share of the first stage's


class FitSchedule:
    """Holds the learning rate until the loss levels off, and then lets it fall to zero over as many steps again.

    The fit goes in stages. Each is an array with a share of the full learning rate for each of its steps:

        schedule = FitSchedule(examples.new, batch_size, most_epochs, spare_steps)
        for shares in schedule:
            losses = [train_on_a_batch(learning_rate * share) for share in shares]
            schedule.report(np.mean(losses))

    It takes no more batches than `most_epochs` passes over the new labels would, plus `spare_steps`, so a round's cost
    does not grow with the dataset. For a network that starts afresh, every label is new.
    """

    def __init__(self, new_labels: int, batch_size: int, most_epochs: float, spare_steps: int) -> None:
        self.most_steps = spare_steps + math.ceil(most_epochs * new_labels / batch_size)
        self.steps = 0  # taken so far
        # Over much less than a pass through the new labels, the loss falls too little to be told from chance.
        self._first_stage = max(_FIRST_STAGE, math.ceil(new_labels / batch_size))
        self._losses: list[float] = []

    def __iter__(self) -> Iterator[np.ndarray]:
        most_held = self.most_steps // 2
        while self.steps < most_held and not self._has_levelled_off():
            length = min(max(self._first_stage, self.steps // 2), most_held - self.steps)
            step_numbers = self.steps + 1 + np.arange(length)
            yield np.minimum(step_numbers / _WARM_UP, 1)
            self.steps += length
        yield np.linspace(1, 0, self.steps, endpoint=False)
        self.steps *= 2

    def report(self, loss: float) -> None:
        """Give the mean loss of the stage that has just been taken."""
        self._losses.append(float(loss))

    def _has_levelled_off(self) -> bool:
        """Whether two stages in a row brought no real gain, as one alone may be chance."""
        if len(self._losses) < 3:
            return False
        best_before = min(self._losses[:-2])
        gain = best_before - min(self._losses[-2:])
        return not gain > _LEVEL * abs(best_before) + _NEGLIGIBLE * abs(self._losses[0])
