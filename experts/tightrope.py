"""The tightrope's oracle: it knows the true wind, and so never slips."""

import numpy as np

from imitation_envs.envs.kernel import kernel
from imitation_envs.envs.tightrope.game import CLIMB, LEFT, RIGHT, STRONGEST, WEAKEST, Tightrope
from imitation_envs.experts.base import Oracle


class TightropeOracle(Oracle[Tightrope]):
    """Below full skill it favours the right: it leans right in the weakest `1 - skill` of the gusts from the left."""

    def label(self, game: Tightrope, state: np.ndarray) -> np.ndarray:
        """Lean against the wind, or climb back after a fall."""
        actions = np.empty(len(state), np.int64)
        _choose(state, STRONGEST - (STRONGEST - WEAKEST) * self.skill, actions)
        return actions


@kernel
def _choose(state: np.ndarray, noticed: float, actions: np.ndarray) -> None:
    for index in range(len(state)):
        row = state[index]
        actions[index] = CLIMB if row.depth else LEFT if row.wind <= -noticed else RIGHT
