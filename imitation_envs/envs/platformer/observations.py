"""The two flat observations: a few numbers (`state`) and the paper's sparse bits (`grid`)."""

import math
from typing import Any

import numpy as np

from imitation_envs.envs.kernel import kernel
from imitation_envs.envs.platformer.rules import (
    COIN,
    FALL_SPEED,
    FLYER,
    FRAMES,
    GROUND,
    JUMP,
    RECENT_ACTIONS,
    RUN_SPEED,
    SPIKY,
    WALKER,
    locate,
    part,
    solid,
    surface,
    tile,
    within,
)

_PLAYER, _BEHIND, _AHEAD, _ENEMIES = 7, 2, 10, 3
_FIRST_ENEMY = _PLAYER + 3 * (_BEHIND + _AHEAD)
STATE_SIZE = _FIRST_ENEMY + 6 * _ENEMIES

CELLS, CENTRE, FLAGS = 22, 11, 8
_FLOOR, _WALL, _PIT, _COIN, _GOAL, _WALKER = range(6)  # the spiked walker and the flyer follow
_FIRST_ACTION = FRAMES * CELLS * CELLS * FLAGS
_FIRST_PLAYER = _FIRST_ACTION + 4 * RECENT_ACTIONS
GRID_SIZE = _FIRST_PLAYER + 17


@part
def _scaled(value: float, limit: float) -> float:
    return min(max(value * (1 / limit), -1.0), 1.0)


@part
def _describe_enemies(row: Any, body: Any, out: np.ndarray, i: int) -> None:
    """Six numbers for each of the leftmost enemies in range."""
    waiting = 0
    for index in range(row.awake):
        if within(row, body, index, float(_BEHIND), float(_AHEAD)):
            waiting |= 1 << index
    for at in range(_FIRST_ENEMY, STATE_SIZE, 6):
        if not waiting:
            return
        first, leftmost = 0, math.inf
        for index in range(row.awake):
            if waiting >> index & 1:
                x = locate(row.enemies[index], body.tick)[0]
                if x < leftmost:
                    first, leftmost = index, x
        waiting ^= 1 << first
        enemy = row.enemies[first]
        x, y, heading = locate(enemy, body.tick)
        out[i, at] = (_AHEAD - (x - body.x)) / (_AHEAD + _BEHIND)  # so that 0, no enemy, is like far away
        out[i, at + 1] = _scaled(x - body.x, 5.0)
        out[i, at + 2] = _scaled(y - body.y, 4.0)
        out[i, at + 3] = heading
        out[i, at + 4] = enemy.kind == SPIKY
        out[i, at + 5] = enemy.kind == FLYER


@kernel
def write_state(state: np.ndarray, out: np.ndarray) -> None:
    """Fill zeroed rows with the player, the shape of each nearby column, and the nearest enemies."""
    for i in range(len(state)):
        row = state[i]
        body = row.bodies[0]
        column, level = math.floor(body.x), math.floor(body.y)
        out[i, 0] = _scaled(body.vx, RUN_SPEED)
        out[i, 1] = _scaled(body.vy, FALL_SPEED)
        out[i, 2] = body.x - column
        out[i, 3] = body.grounded
        out[i, 4] = body.vy > 0
        out[i, 5] = body.buttons & JUMP != 0
        out[i, 6] = min((row.goal + 0.5 - body.x) / _AHEAD, 1.0)
        for offset in range(-_BEHIND, _AHEAD):
            floor = surface(row, column + offset, level)
            base, room = max(floor, level), 1
            while room < 5 and not solid(row, column + offset, base + room):
                room += 1
            at = _PLAYER + 3 * (offset + _BEHIND)
            out[i, at] = _scaled(floor - body.y, 4.0) if floor else -1.0
            out[i, at + 1] = floor == 0
            out[i, at + 2] = (5 - room) / 4
        _describe_enemies(row, body, out, i)


@part
def _bit(frame: int, right: int, up: int, flag: int) -> int:
    """The index of a flag of the cell that lies so far from the player's."""
    return ((frame * CELLS + CENTRE + right) * CELLS + CENTRE + up) * FLAGS + flag


@part
def _write_frame(row: Any, frame: int, out: np.ndarray) -> None:
    """Flag the outline of the terrain, not its inside, to keep the bits sparse."""
    body = row.bodies[frame]
    column, level = math.floor(body.x), math.floor(body.y)
    for right in range(max(-CENTRE, -column), min(CELLS - CENTRE, row.columns - column)):
        x = column + right
        out[_bit(frame, right, 0, _PIT)] = surface(row, x, level) == 0
        out[_bit(frame, right, 0, _GOAL)] = x == row.goal
        for up in range(-CENTRE, CELLS - CENTRE):
            y = level + up
            kind = tile(row, x, y)
            if kind == COIN:
                out[_bit(frame, right, up, _COIN)] = 1
            elif kind >= GROUND:
                out[_bit(frame, right, up, _FLOOR)] = not solid(row, x, y + 1)
                out[_bit(frame, right, up, _WALL)] = not (solid(row, x - 1, y) and solid(row, x + 1, y))
    for index in range(row.awake):
        enemy = row.enemies[index]
        enemy_x, enemy_y, _ = locate(enemy, body.tick)
        right, up = math.floor(enemy_x - body.x + 0.5), math.floor(enemy_y - body.y + 0.5)
        if not body.gone >> index & 1 and min(right, up) >= -CENTRE and max(right, up) < CELLS - CENTRE:
            out[_bit(frame, right, up, _WALKER + enemy.kind - WALKER)] = 1


@kernel
def write_grid(state: np.ndarray, out: np.ndarray) -> None:
    """Fill zeroed rows with the frames, the recent buttons and the player's state."""
    for i in range(len(state)):
        row, bits = state[i], out[i]
        for frame in range(FRAMES):
            _write_frame(row, frame, bits)
        for bit in range(4 * RECENT_ACTIONS):
            bits[_FIRST_ACTION + bit] = row.actions[bit // 4] >> bit % 4 & 1
        body = row.bodies[0]
        bits[_FIRST_PLAYER] = body.grounded
        bits[_FIRST_PLAYER + 1] = body.grounded and not body.buttons & JUMP
        bits[_FIRST_PLAYER + 2] = body.vy > 0
        bits[_FIRST_PLAYER + 3] = body.vy < 0
        # One bit each of five for vx, four for vy, and four for the place within the tile.
        bits[_FIRST_PLAYER + 6 + round(2 * body.vx / RUN_SPEED)] = 1
        bits[_FIRST_PLAYER + 11 + round(2 * body.vy / FALL_SPEED)] = 1
        bits[_FIRST_PLAYER + 13 + math.floor(4 * body.x) % 4] = 1
