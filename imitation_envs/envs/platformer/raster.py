"""The one rasteriser, for the pixel observation and the window alike."""

import math
from typing import Any

import numpy as np

from imitation_envs.envs.kernel import kernel
from imitation_envs.envs.platformer import art
from imitation_envs.envs.platformer.rules import (
    BLOCK,
    COIN,
    FLYER,
    GOAL,
    GROUND,
    PIPE,
    ROWS,
    TICKS,
    WALKER,
    locate,
    part,
    solid,
    tile,
)

_POLE_HEIGHT = 4


def frames(state: np.ndarray, height: int, width: int, scale: int) -> np.ndarray:
    """Each row's scene as (height, width, 3) bytes, at `scale` pixels a tile."""
    out = np.empty((len(state), height, width, 3), np.uint8)
    _render(state, art.backdrop(scale), art.sprites(scale), out)
    return out


@part
def camera(row: Any, height: int, width: int, scale: int) -> tuple[int, int]:
    """The level's pixel at the image's top left corner; x counts from the left, y from the level's floor."""
    body = row.bodies[0]
    left = max(min(math.floor(body.x * scale) - width // 4, row.columns * scale - width), 0)
    return left, max(min(math.floor((body.y + 4) * scale), ROWS * scale), height)


@part
def _stamp(image: np.ndarray, sprites: np.ndarray, sprite: int, left: int, top: int, mirrored: bool) -> None:
    scale = sprites.shape[1]
    for y in range(max(top, 0), min(top + scale, image.shape[0])):
        for x in range(max(left, 0), min(left + scale, image.shape[1])):
            texel = sprites[sprite, y - top, left + scale - 1 - x if mirrored else x - left]
            clear = 255 - texel[3]
            for channel in range(3):
                image[y, x, channel] = texel[channel] + (image[y, x, channel] * clear >> 8)


@part
def _tile_sprite(row: Any, column: int, level: int) -> int:
    """What to draw in a cell, or -1 for nothing."""
    kind = tile(row, column, level)
    if kind == GROUND:
        return art.SOIL if solid(row, column, level + 1) else art.TURF
    if kind == PIPE:
        return art.PIPE if tile(row, column, level + 1) == PIPE else art.PIPE_TOP
    if kind == BLOCK:
        return art.CRATE
    if kind == COIN:
        return art.COIN
    if column == row.goal:
        for height in range(_POLE_HEIGHT):
            if tile(row, column, level - height) == GOAL:
                return art.FLAG if height == _POLE_HEIGHT - 1 else art.POLE
    return -1


@part
def _paint_backdrop(image: np.ndarray, backdrop: np.ndarray, shift: int, top: int) -> None:
    """Both are (lines, bytes), and `shift` counts bytes."""
    for y in range(len(image)):
        line, done, at = image[y], 0, shift % backdrop.shape[1]
        while done < len(line):
            source, target = backdrop[min(max(top + y, 0), len(backdrop) - 1), at:], line[done:]
            for byte in range(min(len(source), len(target))):
                target[byte] = source[byte]
            done, at = done + len(source), 0


@kernel
def _render(state: np.ndarray, backdrop: np.ndarray, sprites: np.ndarray, out: np.ndarray) -> None:
    count, height, width, _ = out.shape
    scale = sprites.shape[1]
    for i in range(count):
        row, image = state[i], out[i]
        body = row.bodies[0]
        left, top = camera(row, height, width, scale)
        lines = backdrop.reshape(len(backdrop), -1)
        _paint_backdrop(image.reshape(height, -1), lines, left // 4 * 3, len(backdrop) - top)
        for column in range(left // scale, (left + width - 1) // scale + 1):
            for level in range((top - height) // scale, (top - 1) // scale + 1):
                sprite = _tile_sprite(row, column, level)
                if sprite >= 0:
                    _stamp(image, sprites, sprite, column * scale - left, top - (level + 1) * scale, False)
        for index in range(row.enemy_count + 1):  # the player comes last
            if index == row.enemy_count:
                x, y, mirrored = body.x, body.y, body.vx < 0
                sprite = art.ROBOT + (math.floor(body.x) % 2 if body.grounded else 1)
            elif body.gone >> index & 1:
                continue
            else:
                enemy = row.enemies[index]
                x, y, heading = locate(enemy, body.tick)
                mirrored = body.x < x if enemy.kind == FLYER else heading < 0
                sprite = art.WALKER + 2 * (enemy.kind - WALKER) + body.tick // (2 * TICKS) % 2
            corner = math.floor(x * scale) - scale // 2 - left, top - math.floor((y + 1) * scale)
            _stamp(image, sprites, sprite, corner[0], corner[1], mirrored)
