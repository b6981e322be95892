"""Carrying out a round's plan in this process."""

from imitation_envs.training.collecting import Counts, Plan, advance
from imitation_envs.training.position import Position, Positions, restore_memory
from imitation_envs.wrappers.labeller import Labeller

PAUSE_SECONDS = 2.0  # between two chances to save and to show progress


class Collector:
    """Collects with the user's own env. Its subclass collects with workers, and has a tally and a position for each."""

    def __init__(self, labeller: Labeller, workers: int = 1) -> None:
        self.labeller = labeller
        self.recorders = [labeller.recorder]
        self.tallies = [Counts() for _ in range(workers)]
        self.plan: Plan | None = None
        self.settled = True  # False in the middle of a step, where there is no position
        self._resumed: list[Position] = [{}] * workers
        self._positions = Positions(labeller)
        self.replays = self._positions.exact  # whether steps since a position can be played again

    def total(self) -> Counts:
        return sum(self.tallies, Counts())

    def restart(self, seed: int) -> None:
        self.labeller.restart(seed)

    def begin(self, plan: Plan) -> None:
        self.plan = plan
        restore_memory(plan.rules, self._resumed.pop() if self._resumed else {})

    def finish(self) -> Counts:
        """End the round, and say what was collected in it."""
        total, self.plan, self.tallies = self.total(), None, [Counts() for _ in self.tallies]
        return total

    def advance(self) -> bool:
        """Collect for a short while. True if the plan is complete."""
        assert self.plan is not None
        steps = self.labeller.dataset.steps
        self.settled, first = False, steps.size
        try:
            advance(self.labeller, self.plan, self.tallies[0], PAUSE_SECONDS)
        except BaseException:
            self.tallies[0].count_strays(steps.rows(first))
            raise
        self.settled = True
        return self.tallies[0].completes(self.plan)

    def positions(self) -> list[Position]:
        return [self._positions.take(self.plan.rules if self.plan else [])]

    def resume(self, positions: list[Position]) -> bool:
        """Go back to where `positions` was called, if that can be done."""
        if not (self.replays and positions[0]):
            self.labeller.recorder.cut(self.labeller.adapter.everyone)
            return False
        self._positions.restore(positions[0])
        self._resumed = positions
        return True

    def close(self) -> None:
        """The run is over."""
