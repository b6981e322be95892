"""Choosing which steps to label when the schedule is ours. Steps are cheap, and labels are dear."""

import zlib
from collections import Counter

import numpy as np

from imitation_envs.data.step import Step
from imitation_envs.learning.player import has_memory
from imitation_envs.spaces.nested import split
from imitation_envs.storage.archive import Arrays
from imitation_envs.wrappers.hooks import Labelling, RoundStart, StepHook

_RESCUES = 2  # times that the expert takes over in one state of an episode
_HOPELESS = 1000  # visits to one state, after which an episode is given up
_ROUNDING = np.uint32(0xFFFFF800)  # keeps 12 bits of a float's mantissa, so that a state that barely moves is the same


class FirstEnvs(StepHook):
    """Only the first sub-envs of a wide batch take part, or all the labels would go to the episodes' first steps.

    The others are neither labelled nor stored, and no policy looks at them.
    """

    def __init__(self, count: int, num_envs: int) -> None:
        super().__init__()
        self.count = count
        self._taking_part = np.arange(num_envs) < count

    def before(self, step: Step, labeller: Labelling) -> None:
        """Leave the other sub-envs out of the step."""
        step.live = step.live & self._taking_part
        step.query_mask = step.query_mask & self._taking_part


class Thinning(StepHook):
    """Asks about an episode's first step and then every `stride`-th, since neighbouring steps teach much the same.

    Which steps those are moves on with each round, so that a period in the env hides no state.

    A learner that comes back to a state within an episode may be stuck. With `rescues`, the expert then acts there.
    If it keeps coming back, the state is asked about less and less.
    """

    def __init__(self, stride: int, rescues: bool) -> None:
        super().__init__()
        self._stride = stride
        self._phase = 0
        self._rescues = _RESCUES if rescues else 0
        self._visits: list[Counter[int]] = []  # for each sub-env, to each state of its episode
        self._counts_visits = True
        self._hopeless = False

    def prepare(self, start: RoundStart) -> None:
        """Forget the visits. To a policy with a memory, the same observation may be another state."""
        self._visits = [Counter() for _ in range(start.labeller.adapter.num_envs)]
        self._phase = start.labeller.round % self._stride
        self._counts_visits = not (start.policy and has_memory(start.policy))

    def before(self, step: Step, labeller: Labelling) -> None:
        """Choose the sub-envs to ask about."""
        adapter = labeller.adapter
        asked, rescued = adapter.nobody.copy(), adapter.nobody.copy()
        indices = step.query_mask.nonzero()[0].tolist()
        steps = adapter.steps.tolist()
        parts = split(adapter.observation_space, step.obs)
        self._hopeless = bool(indices)
        for index in indices:
            if steps[index] == 0:
                self._visits[index].clear()
            visits = self._visit(index, parts) if self._counts_visits else 1
            rescued[index] = 1 < visits <= 1 + self._rescues
            is_due = steps[index] == 0 or steps[index] % self._stride == self._phase
            asked[index] = is_due and (visits == 1 or adapter.rng.random() < 1 / visits)
            self._hopeless &= visits > _HOPELESS
        step.query_mask = asked
        step.expert_acted = step.expert_acted | rescued

    def _visit(self, index: int, parts: list[np.ndarray]) -> int:
        """Count a visit to a sub-env's state, and say how many there have been."""
        state = 0
        for part in parts:
            row = part[index : index + 1]
            if row.dtype.kind == "f":
                row = row.astype(np.float32).view(np.uint32) & _ROUNDING
            state = zlib.crc32(row.tobytes(), state)
        self._visits[index][state] += 1
        return self._visits[index][state]

    def wants_reset(self, labeller: Labelling) -> bool:
        """Whether every episode is stuck, as one with no time limit can be for ever."""
        return self._hopeless

    def state_dict(self) -> Arrays:
        """A row for each visited state: its sub-env, its checksum and its visits."""
        rows = [(index, *item) for index, visits in enumerate(self._visits) for item in visits.items()]
        return {"visits": np.array(rows, np.int64).reshape(-1, 3)}

    def load_state_dict(self, state: Arrays) -> None:
        """Undo `state_dict`."""
        for index, checksum, visits in state["visits"].tolist():
            self._visits[index][checksum] = visits
