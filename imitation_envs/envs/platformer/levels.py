"""Making a level from a row's random numbers, and setting up a row to play any level."""

from typing import Any

import numpy as np

from imitation_envs.envs.kernel import integer, kernel
from imitation_envs.envs.platformer.rules import (
    AIR,
    ASLEEP,
    BLOCK,
    COIN,
    ENEMY_TICKS,
    FLYER,
    FRAMES,
    GOAL,
    GROUND,
    PIPE,
    RECENT_ACTIONS,
    ROWS,
    SPIKY,
    START,
    WALKER,
    part,
    solid,
    wake,
)

COLUMNS = 152  # of a generated level
FLIGHT = 3  # how many tiles a flyer rises and sinks

# A level is one obstacle after another, with flat ground between. Each difficulty deals from its own deck.
_GAP, _STEP = AIR, GROUND
_DECKS = np.array(
    [
        [_GAP, _GAP, _STEP, _STEP, _STEP, PIPE, PIPE, PIPE, BLOCK, BLOCK, WALKER, WALKER],
        [_GAP, _GAP, _GAP, _STEP, _STEP, PIPE, PIPE, BLOCK, WALKER, WALKER, SPIKY, FLYER],
        [_GAP, _GAP, _GAP, _STEP, PIPE, PIPE, BLOCK, WALKER, WALKER, SPIKY, SPIKY, FLYER],
        [_GAP, _GAP, _GAP, _STEP, PIPE, BLOCK, WALKER, WALKER, SPIKY, SPIKY, FLYER, FLYER],
    ]
)
_WIDEST_GAP = (2, 4, 4, 5)
_SHORTEST_FLAT = (6, 3, 2, 1)


@part
def _pick(row: Any, low: int, high: int) -> int:
    """`integer`, compiled once for all constant bounds."""
    return integer(row, low, high)


@part
def _obstacle(row: Any, kind: int, ground: int, difficulty: int) -> tuple[int, int, int, int]:
    """The width of an obstacle, the heights that it fills from and to, and that of its coins (-1: none)."""
    if kind == _GAP:
        return _pick(row, 2, _WIDEST_GAP[difficulty] + 1), 0, ground, ground + 4 if _pick(row, 0, 2) else -1
    if kind == _STEP:
        return 1, 0, 0, -1
    if kind == PIPE:
        return 2, ground, ground + _pick(row, 2, 4), -1
    if kind == BLOCK:
        return _pick(row, 2, 5), ground + 3, ground + 4, ground + 4 * _pick(row, 0, 2)
    bottom = ground + (_pick(row, 0, FLIGHT + 1) if kind == FLYER else 0)
    return 1, bottom, bottom + 1, -1


@kernel
def generate(state: np.ndarray, where: np.ndarray, difficulty: int) -> None:
    """Draw a new level into the tiles of the chosen rows."""
    for i in range(len(state)):
        if not where[i]:
            continue
        row = state[i]
        row.columns = COLUMNS
        ground = _pick(row, 2, 5)
        kind, begin, end, bottom, top, coins = START, 2, 3, ground, ground + 1, -1
        for x in range(COLUMNS):
            if x == end + 3 * (kind == START) and kind != GOAL:
                kind = _DECKS[difficulty, _pick(row, 0, _DECKS.shape[1])]
                begin = x + _SHORTEST_FLAT[difficulty] + _pick(row, 0, 3) + 2 * (WALKER <= kind <= FLYER)
                width, bottom, top, coins = _obstacle(row, kind, ground, difficulty)
                end = begin + width
                if end > COLUMNS - 8:
                    kind, begin, end, bottom, top, coins = GOAL, COLUMNS - 4, COLUMNS - 3, ground, ground + 1, -1
            if x == begin and kind == _STEP:
                ground = 2 + (ground - 2 + _pick(row, 1, 4)) % 4  # another height from 2 to 5
            for y in range(ROWS):
                row.tiles[x, y] = GROUND if y < ground else AIR
            if begin <= x < end:
                for y in range(bottom, top):
                    row.tiles[x, y] = kind
                if coins >= 0:
                    row.tiles[x, coins] = COIN


@part
def _add_enemy(row: Any, kind: int, column: int, level: int) -> None:
    """Walkers go left first and turn at walls and ledges. Flyers sink first."""
    enemy = row.enemies[row.enemy_count]
    row.enemy_count += 1
    if kind == FLYER:
        low = high = home = level
        while low > max(level - FLIGHT, 0) and not solid(row, column, low - 1):
            low -= 1
        while high < low + FLIGHT and not solid(row, column, high + 1):
            high += 1
        enemy.x, enemy.y = column + 0.5, low
    else:
        low = high = home = column
        while solid(row, low - 1, level - 1) and not solid(row, low - 1, level):
            low -= 1
        while solid(row, high + 1, level - 1) and not solid(row, high + 1, level):
            high += 1
        enemy.x, enemy.y = low + 0.5, level
    enemy.kind, enemy.woke = kind, ASLEEP
    enemy.span = max((high - low) * ENEMY_TICKS, 1)
    enemy.phase = 2 * enemy.span - (home - low) * ENEMY_TICKS


@part
def _place_actors(row: Any) -> None:
    """Turn the markers among the tiles into the player and the enemies."""
    row.enemy_count = row.awake = row.coins = 0
    row.progress, row.finished = 0.0, False
    body = row.bodies[0]
    body.vx = body.vy = 0.0
    body.gone = body.tick = body.buttons = 0
    body.dead = body.finished = False
    for column in range(row.columns):
        for level in range(ROWS):
            kind: Any = np.int64(row.tiles[column, level])
            if not GOAL <= kind <= FLYER:
                continue
            if kind == GOAL:
                row.goal = column
                continue
            row.tiles[column, level] = AIR
            if kind == START:
                row.start = column
                body.x, body.y, body.grounded = column + 0.5, level, solid(row, column, level - 1)
            else:
                _add_enemy(row, kind, column, level)
    for age in range(1, FRAMES):
        row.bodies[age] = body
    for age in range(RECENT_ACTIONS):
        row.actions[age] = 0
    wake(row)


@kernel
def populate(state: np.ndarray, where: np.ndarray) -> None:
    """Begin an episode on the tiles that the chosen rows hold."""
    for i in range(len(state)):
        if where[i]:
            _place_actors(state[i])
