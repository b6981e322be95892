"""The kart's oracle: steer for the bend ahead, and back towards the centre line."""

from typing import Any

import numpy as np

from imitation_envs.envs.kart.rules import MAX_TURN, bend
from imitation_envs.envs.kernel import kernel
from imitation_envs.experts.base import Oracle


class KartOracle(Oracle):
    """Below full skill it understeers, and so runs wide in tight bends."""

    def label(self, game: Any, state: np.ndarray) -> np.ndarray:
        actions = np.empty((len(state), 1), np.float32)
        _steer(state, self.skill, actions)
        return actions


@kernel
def _steer(state: np.ndarray, strength: float, actions: np.ndarray) -> None:
    for index in range(len(state)):
        row = state[index]
        turn = (
            bend(row, 0.0, 6.0)
            - 0.02 * row.offset
            - 0.3 * row.angle
            - 0.5 * (row.turn - bend(row, -2.0, 2.0))
        )
        actions[index, 0] = min(max(strength * turn / MAX_TURN, -1.0), 1.0)
