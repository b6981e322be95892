"""The platformer's oracle: a search over the game's own rules, for the plan closest to a simple habit.

The habit is to run right and to jump at whatever is just ahead. The search tries plans in order of how often
they depart from it, so the labels are that plain rule wherever the rule is safe, and can be learnt.
"""

import math

import numpy as np

from imitation_envs.envs.kernel import kernel
from imitation_envs.envs.platformer.game import Platformer
from imitation_envs.envs.platformer.rules import (
    BODY,
    DISCRETE_BUTTONS,
    JUMP,
    SPIKY,
    TICKS,
    locate,
    move,
    part,
    solid,
    surface,
    within,
)
from imitation_envs.experts.base import Oracle

# Indices into DISCRETE_BUTTONS. Adding 1 holds the jump button as well.
_WAIT, _WALK, _RUN, _BACK = 0, 2, 4, 6
_DEPARTURES = (_RUN, _RUN + 1, _WALK, _WALK + 1, _WAIT, _WAIT + 1, _BACK, _BACK + 1)

_DISTANCE = 6  # a plan succeeds by standing this many tiles further on, or at the goal
_MAX_STEPS, _MAX_STATES = 40, 6000  # of one plan, and of one search


@part
def _habit(row: np.record, body: np.record) -> int:
    """Run right. Jump at a wall, pit or enemy just ahead, early enough to leave a second chance."""
    if not body.grounded:
        return _RUN + (body.vy > 0)
    if body.buttons & JUMP:
        return _RUN
    column, level = math.floor(body.x), math.floor(body.y)
    for ahead in range(min(4, row.goal + 1 - column)):
        if solid(row, column + ahead, level) or (ahead < 3 and surface(row, column + ahead, level) == 0):
            return _RUN + 1
    for index in range(row.awake):
        if within(row, body, index, 0.0, 3.5) and abs(locate(row.enemies[index], body.tick)[1] - level) < 1.5:
            return _RUN + 1
    return _RUN


@part
def _key(body: np.record) -> int:
    """The same number for states that are too alike to explore twice."""
    key = int(body.x * 4) * 256 + int(body.y * 4 + 16)
    key = (key * 32 + int(body.vx * 20 + 16.5)) * 32 + int(body.vy * 10 + 16.5)
    return (key * 2 + (body.buttons & JUMP != 0)) * 40503 + body.gone


@kernel
def _search(row: np.record, bodies: np.ndarray, firsts: np.ndarray) -> int:
    """The first action of the best plan from `bodies[0]`, or if all fail, of the one that lives longest.

    Each state found is in its turn a place to depart from the habit, once, and then follow it. So plans come
    up in order of their number of departures, the earliest departure first.
    """
    root = bodies[0]
    firsts[0] = habit = _habit(row, root)
    seen = {_key(root)}
    parent, count, longest = 0, 1, 0
    while parent < count:
        for attempt in range(-1 if parent == 0 else 0, len(_DEPARTURES)):
            action = habit if attempt < 0 else _DEPARTURES[attempt]
            first = firsts[parent] if parent else action
            previous = parent
            while count < _MAX_STATES and bodies[previous].tick < root.tick + _MAX_STEPS * TICKS:
                bodies[count] = bodies[previous]
                body = bodies[count]
                move(row, body, DISCRETE_BUTTONS[action])
                if body.finished or (body.grounded and not body.dead and body.x >= root.x + _DISTANCE):
                    return first
                if body.dead or _key(body) in seen:
                    break
                seen.add(_key(body))
                firsts[count] = first
                if body.tick > bodies[longest].tick:
                    longest = count
                previous, count, action = count, count + 1, _habit(row, body)
        parent += 1
    return firsts[longest]


@kernel
def _plan(state: np.ndarray, sight: float, bodies: np.ndarray, out: np.ndarray) -> None:
    firsts = np.empty(_MAX_STATES, np.int8)
    for i in range(len(state)):
        row = state[i]
        bodies[0] = row.bodies[0]
        for index in range(row.awake):
            reach = sight / 2 if row.enemies[index].kind == SPIKY else sight
            if not within(row, bodies[0], index, reach, reach):
                bodies[0].gone |= 1 << index
        out[i] = _search(row, bodies, firsts)


class PlatformerOracle(Oracle[Platformer]):
    """Below `skill=1` it sees only enemies within `6 * skill` tiles, spiked ones at half that."""

    def label(self, game: Platformer, state: np.ndarray) -> np.ndarray:
        """The first action of each row's best plan."""
        sight = 6 * self.skill if self.skill < 1 else math.inf
        choices = np.empty(len(state), np.int64)
        _plan(state, sight, np.empty(_MAX_STATES, BODY), choices)
        return game.encode(choices)
