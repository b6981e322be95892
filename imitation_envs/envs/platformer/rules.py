"""The platformer's state and physics. Lengths are in tiles, y points up, and speeds are per tick."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from imitation_envs.envs.game import state_row
from imitation_envs.envs.kernel import kernel

# For what only kernels call. It compiles in half the time: a kernel is built anew for each constant argument.
part = register_jitable(error_model="numpy", _nrt=False)

MAX_COLUMNS, ROWS, MAX_ENEMIES = 512, 16, 60
FRAMES, RECENT_ACTIONS = 4, 6  # how far back the grid observation looks

# What a cell holds. Those from GROUND on are solid. START and the enemies leave the tiles as a level begins.
AIR, COIN, GOAL, START, WALKER, SPIKY, FLYER, GROUND, BLOCK, PIPE = range(10)

LEFT, RIGHT, JUMP, RUN = 1, 2, 4, 8  # bit i is entry i of a MultiBinary action
DISCRETE_BUTTONS = np.array([move | jump for move in (0, RIGHT, RIGHT | RUN, LEFT, LEFT | RUN) for jump in (0, JUMP)])
DISCRETE_BITS = (DISCRETE_BUTTONS[:, None] >> np.arange(4) & 1).astype(np.int8)

TICKS = 4  # in one step
WALK_SPEED, RUN_SPEED, ACCELERATION = 0.125, 0.25, 0.025
JUMP_SPEED, BOUNCE_SPEED, FALL_SPEED = 0.55, 0.4, 0.75
HELD_GRAVITY, GRAVITY = 0.035, 0.09  # the first applies while rising with the jump button down
HALF_WIDTH, HEIGHT = 0.375, 0.875
ENEMY_TICKS = 20  # for an enemy to cross a tile
WAKE_DISTANCE = 16.0
ASLEEP = 2**30

# All that `move` changes, and so all that a search has to copy. (x, y) is the middle of the player's feet.
BODY = np.dtype(
    [
        *[(name, "f8") for name in ("x", "y", "vx", "vy")],
        ("gone", "i8"),  # bit i: enemy i is out of the game
        ("tick", "i8"),
        ("buttons", "u1"),
        *[(name, "?") for name in ("grounded", "dead", "finished")],
    ],
    align=True,
)
# An enemy patrols from (x, y) for `span` ticks, up if it flies and else to the right, and back again.
ENEMY = np.dtype([("x", "f8"), ("y", "f8"), *[(name, "i8") for name in ("kind", "span", "phase", "woke")]])
ROW = state_row(
    ("progress", "f8"),
    ("finished", "?"),
    ("bodies", BODY, (FRAMES,)),  # now, then earlier steps
    ("actions", "u1", (RECENT_ACTIONS,)),  # latest first
    *[(name, "i8") for name in ("columns", "start", "goal", "coins", "enemy_count", "awake")],
    ("enemies", ENEMY, (MAX_ENEMIES,)),  # from left to right; the first `awake` of them move
    ("tiles", "u1", (MAX_COLUMNS, ROWS)),
)


@part
def tile(row: Any, column: int, level: int) -> int:
    """What is in any cell. Walls of endless height close the two ends."""
    if not 0 <= column < row.columns:
        return GROUND
    return row.tiles[column, level] if 0 <= level < ROWS else AIR


@part
def solid(row: Any, column: int, level: int) -> bool:
    return tile(row, column, level) >= GROUND


@part
def surface(row: Any, column: int, level: int) -> int:
    """The height of the floor under a cell, or of the top of the wall that it is in. Over a pit it is 0."""
    while level < ROWS and solid(row, column, level):
        level += 1
    while level > 0 and not solid(row, column, level - 1):
        level -= 1
    return max(level, 0)


@part
def locate(enemy: Any, tick: int) -> tuple[float, float, int]:
    """An enemy's x and y at a tick, and its heading: 1 for right or up, -1 for left or down."""
    along = (enemy.phase + max(tick - enemy.woke, 0)) % (2 * enemy.span)
    heading = 1 if along < enemy.span else -1
    offset = min(along, 2 * enemy.span - along) / ENEMY_TICKS
    if enemy.kind == FLYER:
        return enemy.x, enemy.y + offset, heading
    return enemy.x + offset, enemy.y, heading


@part
def within(row: Any, body: Any, index: int, behind: float, ahead: float) -> bool:
    """Whether an enemy is in the game and between two distances from the player, measured along x."""
    enemy = row.enemies[index]
    reach = 0.0 if enemy.kind == FLYER else enemy.span * (1 / ENEMY_TICKS)
    if body.gone >> index & 1 or not body.x - behind - reach <= enemy.x < body.x + ahead:
        return False
    return -behind <= locate(enemy, body.tick)[0] - body.x < ahead


@part
def _slide(row: Any, body: Any) -> None:
    """One tick of sideways motion, up to any wall."""
    body.x += body.vx
    side = 1 if body.vx > 0 else -1
    column = math.floor(body.x + side * (HALF_WIDTH - 1e-6))
    if solid(row, column, math.floor(body.y)) or solid(row, column, math.floor(body.y + HEIGHT - 1e-6)):
        body.x = column + 0.5 - side * (0.5 + HALF_WIDTH)
        body.vx = 0.0


@part
def _fall(row: Any, body: Any) -> None:
    """One tick of vertical motion, up to any floor or ceiling."""
    gravity = HELD_GRAVITY if body.vy > 0 and body.buttons & JUMP else GRAVITY
    body.vy = max(body.vy - gravity, -FALL_SPEED)
    body.y += body.vy
    rising = body.vy > 0
    level = math.floor(body.y + HEIGHT - 1e-6 if rising else body.y)
    left, right = math.floor(body.x - HALF_WIDTH + 1e-6), math.floor(body.x + HALF_WIDTH - 1e-6)
    hit = solid(row, left, level) or solid(row, right, level)
    body.grounded = hit and not rising
    if hit:
        body.y = level - HEIGHT if rising else level + 1.0
        body.vy = 0.0


@part
def _meet(row: Any, body: Any, index: int, y_before: float) -> None:
    """If the player touches this enemy, one of them loses."""
    enemy = row.enemies[index]
    x, y, _ = locate(enemy, body.tick)
    if abs(x - body.x) < 0.7 and abs(y - body.y) < 0.75:
        if enemy.kind != SPIKY and body.y < y_before and y_before > y + 0.4:
            body.gone |= 1 << index
            body.vy, body.grounded = BOUNCE_SPEED, False
        else:
            body.dead = True


@part
def move(row: Any, body: Any, buttons: int) -> None:
    """Play one step of `body` in the row's level. The row itself is only read."""
    pressed = buttons & JUMP != 0 and body.buttons & JUMP == 0
    body.buttons = buttons
    direction = (1 if buttons & RIGHT else 0) - (1 if buttons & LEFT else 0)
    wanted = direction * (RUN_SPEED if buttons & RUN else WALK_SPEED)
    near = 0
    for index in range(row.awake):
        if within(row, body, index, 2.0, 2.0):
            near |= 1 << index
    for _ in range(TICKS):
        body.tick += 1
        if pressed and body.grounded:
            body.vy, pressed = JUMP_SPEED, False
        body.vx = min(max(wanted, body.vx - ACCELERATION), body.vx + ACCELERATION)
        y_before = body.y
        _slide(row, body)
        _fall(row, body)
        if near:
            for index in range(row.awake):
                if (near & ~body.gone) >> index & 1:
                    _meet(row, body, index, y_before)
        body.dead |= body.y < -1
        if body.dead:
            return
        if body.x >= row.goal + 0.5:
            body.x, body.finished = row.goal + 0.5, True
            return


@part
def wake(row: Any) -> None:
    """Set going the enemies that the player has come close to."""
    body = row.bodies[0]
    while row.awake < row.enemy_count and within(row, body, row.awake, math.inf, WAKE_DISTANCE):
        row.enemies[row.awake].woke = body.tick
        row.awake += 1


@part
def _collect(row: Any, x: float, y: float) -> None:
    column, level = math.floor(x), math.floor(y + HEIGHT / 2)
    if tile(row, column, level) == COIN:
        row.tiles[column, level] = AIR
        row.coins += 1


@kernel
def advance(state: np.ndarray, actions: np.ndarray, max_steps: int) -> None:
    """Play one step in each row. An action is four buttons, or one index into `DISCRETE_BUTTONS`."""
    for i in range(len(state)):
        row = state[i]
        row.reward = 0.0
        if row.terminated or row.truncated:
            continue
        if actions.shape[1] == 1:
            buttons = DISCRETE_BUTTONS[int(actions[i, 0])]
        else:
            buttons = int(actions[i, 0] + 2 * actions[i, 1] + 4 * actions[i, 2] + 8 * actions[i, 3])
        for age in range(FRAMES - 1, 0, -1):
            row.bodies[age] = row.bodies[age - 1]
        for age in range(RECENT_ACTIONS - 1, 0, -1):
            row.actions[age] = row.actions[age - 1]
        row.actions[0] = buttons
        body, before = row.bodies[0], row.bodies[1]
        move(row, body, buttons)
        wake(row)
        _collect(row, body.x, body.y)
        _collect(row, (body.x + before.x) / 2, (body.y + before.y) / 2)
        row.steps += 1
        row.reward = body.x - before.x
        row.progress = max(body.x - row.start - 0.5, 0.0) / (row.goal - row.start)
        row.finished = body.finished
        row.terminated = body.dead or body.finished
        row.truncated = row.steps >= max_steps and not row.terminated
