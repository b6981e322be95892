"""The counters of a run, and the seeds that follow from them."""

import dataclasses
import enum

import numpy as np


class Purpose(enum.IntEnum):
    """What a seed is for."""

    RESET = 0
    FIT = 1
    VALIDATE = 2
    BEGIN = 3


@dataclasses.dataclass
class RunState:
    """How far a run has got."""

    entropy: int  # from which all its seeds come
    has_recordings: bool  # whether the dataset had labels to begin with
    first_row: int  # of the round under way, in the dataset's steps
    ends_at_reset: int  # the dataset's finished episodes, when the env was last reset
    number: int = 0  # of the round
    fitted: int = 0  # labels, at the last fit on all of them
    needs_reset: bool = True
    collecting: bool = False  # whether the round has begun

    def seed(self, purpose: Purpose, *key: int) -> int:
        """A seed that is the same whenever the run gets here, whatever happened before."""
        sequence = np.random.SeedSequence(self.entropy, spawn_key=(int(purpose), *key))
        return int(sequence.generate_state(1)[0] >> 2)
