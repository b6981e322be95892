"""The expert's answers since the last checkpoint, so that steps which must be played again are not asked again."""

import zlib
from collections import deque
from dataclasses import dataclass

import numpy as np
from gymnasium import Space

from imitation_envs.data.step import Step
from imitation_envs.spaces.nested import split
from imitation_envs.spaces.types import Flags
from imitation_envs.storage.archive import Arrays

_DEFAULTS = {"weight": 1.0, "probabilities": np.nan}  # for the steps that have none


@dataclass(slots=True)
class _Entry:
    """One step's answers, before any hook has changed them."""

    labels: np.ndarray
    answered: Flags
    seen: int  # a checksum of the observations
    weight: np.ndarray | None = None
    probabilities: np.ndarray | None = None


class Journal:
    """Notes answers as they come, and gives them back when a resumed run reaches the same steps."""

    def __init__(self, observation_space: Space) -> None:
        self._space = observation_space
        self._recent: list[_Entry] = []
        self._to_replay: deque[_Entry] = deque()

    def recall(self, step: Step) -> Flags:
        """Fill in the answers that this step has had before, and say where the expert must still be asked."""
        seen = zlib.crc32(b"".join(part.tobytes() for part in split(self._space, step.obs)))
        self._recent.append(_Entry(step.expert_action, step.expert_queried, seen))
        if self._to_replay and self._to_replay[0].seen != seen:  # the run has gone another way
            self._to_replay.clear()
        if not self._to_replay:
            return step.query_mask
        entry = self._to_replay.popleft()
        step.expert_action[:], step.expert_queried[:] = entry.labels, entry.answered
        step.weight, step.probabilities = entry.weight, entry.probabilities
        self.note_extras(step)
        return step.query_mask & ~step.expert_queried

    def note_extras(self, step: Step) -> None:
        """The latest step's answers have come with weights or probabilities."""
        self._recent[-1].weight, self._recent[-1].probabilities = step.weight, step.probabilities

    def forget_recent(self) -> None:
        """The steps so far have been saved, and will not be played again."""
        self._recent.clear()

    def state_dict(self) -> Arrays:
        """The answers from the last `forget_recent` on, with those that are still to be replayed."""
        entries = [*self._recent, *self._to_replay]
        if not entries:
            return {}
        state = {name: np.array([getattr(entry, name) for entry in entries]) for name in ("labels", "answered", "seen")}
        for name, default in _DEFAULTS.items():
            values = [getattr(entry, name) for entry in entries]
            if given := [value for value in values if value is not None]:
                state[name] = np.array([np.full_like(given[0], default) if one is None else one for one in values])
        return state

    def load_state_dict(self, state: Arrays) -> None:
        """Replay these answers in the steps to come."""
        rows = zip(*state.values())
        self._to_replay = deque(_Entry(**dict(zip(state, row))) for row in rows)
