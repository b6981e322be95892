"""The handwriting oracle: the true letter."""

import math

import numpy as np

from imitation_envs.envs.handwriting.corpus import ALPHABET, letter_numbers
from imitation_envs.envs.handwriting.game import Handwriting
from imitation_envs.experts.base import Oracle

# The first of each pair is read as the second.
LOOK_ALIKES = ("li", "uv", "ce", "hb", "gq", "rn", "ao", "tf", "yx", "mw")


class HandwritingOracle(Oracle[Handwriting]):
    """Each tenth of skill lost, or part of one, makes it always misread one more of the `LOOK_ALIKES`."""

    def __init__(self, skill: float = 1.0) -> None:
        super().__init__(skill)
        self._reading = np.arange(len(ALPHABET))
        for pair in LOOK_ALIKES[: len(LOOK_ALIKES) - math.floor(self.skill * len(LOOK_ALIKES))]:
            written, read = letter_numbers(pair)
            self._reading[written] = read

    def label(self, game: Handwriting, state: np.ndarray) -> np.ndarray:
        """The letter that each row is at, as this oracle reads it."""
        position = np.minimum(state["letters"], state["length"] - 1)  # a finished word stays on its last letter
        return self._reading[game.corpus.letters[state["first"] + position]]
