"""The kart's oracle: steer for the bend ahead and back towards the centre line, and plan a way out of trouble."""

import numpy as np

from imitation_envs.envs.kart.game import Kart
from imitation_envs.envs.kart.rules import HALF_WIDTH, MAX_TURN, bend, drive
from imitation_envs.envs.kernel import kernel
from imitation_envs.experts.base import Oracle

FORESIGHT = 40  # steps
LONGEST_LOCK = 24


class KartOracle(Oracle[Kart]):
    """Below full skill it turns the wheel too little and plans no way out, so it runs wide in tight bends."""

    def label(self, game: Kart, state: np.ndarray) -> np.ndarray:
        """The steering for each row."""
        actions = np.empty((len(state), 1), np.float32)
        # The exponent puts skill 0.5 where the kart just runs off the tips of the star.
        _steer(state, 0.1 + 0.9 * self.skill**2.2, actions)
        if self.skill == 1:
            _rescue(state, np.empty(1, state.dtype), actions)
        return actions


@kernel
def _correction(row: np.record) -> float:
    """The steering that undoes the kart's errors in place, angle and turn rate, with little overshoot."""
    return -(0.02 * row.offset + 0.4 * row.angle + 1.5 * (row.turn - bend(row, -2.0, 2.0))) / MAX_TURN


@kernel
def _steering(row: np.record) -> float:
    return bend(row, 0.0, 12.0) / MAX_TURN + _correction(row)


@kernel
def _steer(state: np.ndarray, strength: float, actions: np.ndarray) -> None:
    for index in range(len(state)):
        actions[index, 0] = min(max(strength * _steering(state[index]), -1.0), 1.0)


@kernel
def _survives(row: np.record, trial: np.record, lock: float, steps: int) -> bool:
    """Whether the kart stays on if it holds `lock` for some steps and then steers as usual."""
    trial.distance, trial.offset, trial.angle, trial.turn = row.distance, row.offset, row.angle, row.turn
    for step in range(FORESIGHT):
        if step >= steps and abs(trial.offset) < 2 and abs(trial.angle) < 0.1 and abs(_correction(trial)) < 0.5:
            break  # back in control
        drive(trial, lock if step < steps else _steering(trial))
        if abs(trial.offset) > HALF_WIDTH:
            return False
    return True


@kernel
def _rescue(state: np.ndarray, scratch: np.ndarray, actions: np.ndarray) -> None:
    """Where the usual steering would end in a fall, begin the shortest spell of full lock that would not."""
    for index in range(len(state)):
        row = state[index]
        scratch[0] = row
        if not _survives(row, scratch[0], 0.0, 0):
            for plan in range(2, 2 * LONGEST_LOCK + 2):
                lock = 1.0 if plan % 2 else -1.0
                if _survives(row, scratch[0], lock, plan // 2):
                    actions[index, 0] = lock
                    break
