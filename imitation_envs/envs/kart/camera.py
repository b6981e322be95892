"""The rasteriser: the view from behind the kart, for the pixel observation and the window alike.

Every size shows the same scene, stretched to fit. The camera is level, so each image row sees one line on the
ground, and the road is drawn as the spans that its quads cut from those lines. A pixel is one RGBA word.
"""

import functools
import math
from typing import Any

import numpy as np

from imitation_envs.envs.kart import art
from imitation_envs.envs.kart.art import LEVELS, REACH, TEXELS, TILE
from imitation_envs.envs.kart.rules import KNOTS, LAP, MAX_TURN, road_heading
from imitation_envs.envs.kernel import kernel

BEHIND, ABOVE = 7.0, 4.0  # metres from the kart
FOCUS_X, FOCUS_Y, HORIZON = 0.6, 0.96, 0.3  # as shares of the image's width and height
KART_WIDTH, KART_HEIGHT, KART_TOP = 0.19, 0.27, 0.67
FOG = 260.0  # metres at which the road has faded away
QUADS = 2 * KNOTS
_QUAD = LAP / QUADS


def film(state: np.ndarray, height: int, width: int) -> np.ndarray:
    """Each row's image, as (rows, height, width, 3) bytes."""
    images = np.empty((len(state), height, width, 3), np.uint8)
    _film(
        state, *_scenery(height, width), np.empty((height, width), np.uint32), images.reshape(len(state), -1)
    )
    return images


def centre_line(state: np.ndarray) -> np.ndarray:
    """Points round the first row's track: x, y (down), and the road's direction as a cosine and a sine."""
    line = np.empty((QUADS + 1, 4))
    _trace(state[0], line)
    return line


def _words(image: np.ndarray) -> np.ndarray:
    channels = np.clip(image, 0, 255).astype(np.uint32)
    return (channels << 8 * np.arange(image.shape[-1], dtype=np.uint32)).sum(axis=-1, dtype=np.uint32)


@functools.lru_cache(maxsize=8)
def _scenery(height: int, width: int) -> tuple[np.ndarray, ...]:
    sky = _words(art.sky(height, round(2 * math.pi * FOCUS_X * width)))
    kart = art.kart(round(KART_HEIGHT * height), width - 2 * round((1 - KART_WIDTH) * width / 2))
    depth = FOCUS_Y * ABOVE / np.maximum((np.arange(height) + 0.5) / height - HORIZON, 1e-6)
    footprint = depth / (FOCUS_X * width) * (depth**2 / (FOCUS_Y * height * ABOVE))  # square metres a pixel
    texels = np.sqrt(footprint / (2 * REACH * TILE)) * TEXELS
    level = np.clip(np.log2(texels), 0, LEVELS - 1).astype(np.int64)
    clarity = (256 * np.clip(1.15 * (1 - depth / FOG), 0, 1) ** 2).astype(np.uint32)
    sky = np.concatenate([sky, sky[:, :width]], axis=1)
    return sky, _words(art.road()), _words(kart), depth, level, clarity


@kernel
def _scaled(pixel: int, share: int) -> int:
    """All four channels times `share` / 256."""
    even = (pixel & 0x00FF00FF) * share >> 8
    odd = (pixel >> 8 & 0x00FF00FF) * share
    return even & 0x00FF00FF | odd & 0xFF00FF00


@kernel
def _over(top: int, bottom: int) -> int:
    return top + _scaled(bottom, 255 - (top >> 24))


@kernel
def _trace(row: Any, line: np.ndarray) -> None:
    x = y = 0.0
    for point in range(QUADS + 1):
        heading = road_heading(row, point * _QUAD)
        cos, sin = math.cos(heading), math.sin(heading)
        if point:
            x += _QUAD * (line[point - 1, 2] + cos) / 2
            y += _QUAD * (line[point - 1, 3] + sin) / 2
        line[point, 0], line[point, 1], line[point, 2], line[point, 3] = x, y, cos, sin
    for point in range(QUADS + 1):  # spread the small gap that is left, so that the loop closes
        line[point, 0] -= x * point / QUADS
        line[point, 1] -= y * point / QUADS


@kernel
def _project(row: Any, heading: float, line: np.ndarray, edges: np.ndarray) -> None:
    """The road's left and right edge at each point, as metres to the camera's right and ahead of it."""
    place = min(max(row.distance / _QUAD, 0.0), QUADS - 1e-9)
    point = int(place)
    part = place - point
    x = (1 - part) * line[point, 0] + part * line[point + 1, 0] - row.offset * math.sin(heading - row.angle)
    y = (1 - part) * line[point, 1] + part * line[point + 1, 1] + row.offset * math.cos(heading - row.angle)
    cos, sin = math.cos(heading), math.sin(heading)
    for point in range(QUADS + 1):
        for side in range(2):
            out = REACH * (2 * side - 1)
            east, south = line[point, 0] - out * line[point, 3] - x, line[point, 1] + out * line[point, 2] - y
            edges[2 * point + side, 0] = south * cos - east * sin
            edges[2 * point + side, 1] = east * cos + south * sin + BEHIND


@kernel
def _span(edges: np.ndarray, quad: int, depth: float) -> tuple[float, float, float, float, float, float]:
    """Where the line at a depth enters and leaves a quad: metres right, share across and share along, twice."""
    left, right = (math.inf, 0.0, 0.0), (-math.inf, 0.0, 0.0)
    for a, b in ((0, 1), (1, 3), (2, 3), (0, 2)):  # a corner's low bit is its side, and its high bit its end
        first, second = 2 * quad + a, 2 * quad + b
        if (edges[first, 1] < depth) != (edges[second, 1] < depth):
            part = (depth - edges[first, 1]) / (edges[second, 1] - edges[first, 1])
            x = edges[first, 0] + part * (edges[second, 0] - edges[first, 0])
            cut = (x, (a & 1) + part * ((b & 1) - (a & 1)), (a >> 1) + part * ((b >> 1) - (a >> 1)))
            if x < left[0]:
                left = cut
            if x > right[0]:
                right = cut
    return left + right


@kernel
def _draw_road(
    edges: np.ndarray,
    road: np.ndarray,
    depth: np.ndarray,
    level: np.ndarray,
    clarity: np.ndarray,
    frame: np.ndarray,
) -> None:
    height, width = frame.shape
    per_tile = int(TILE / _QUAD)
    for quad in range(QUADS):
        near, far = math.inf, -math.inf
        for corner in range(2 * quad, 2 * quad + 4):
            near, far = min(near, edges[corner, 1]), max(far, edges[corner, 1])
        if far < depth[-1] or near > FOG or abs(edges[2 * quad, 0]) > far / (2 * FOCUS_X) + 3 * REACH:
            continue
        first_row = math.ceil((HORIZON + FOCUS_Y * ABOVE / far) * height - 0.5)
        tile_start = quad if quad < per_tile else per_tile + quad % per_tile
        for y in range(first_row, height):
            if depth[y] <= near:
                break
            x0, across0, along0, x1, across1, along1 = _span(edges, quad, depth[y])
            if x0 >= x1:
                continue
            zoom = FOCUS_X * width / depth[y]
            x0, x1 = x0 * zoom + (width - 1) / 2, x1 * zoom + (width - 1) / 2
            size = (TEXELS >> level[y]) - 1e-6
            texture, share = level[y], clarity[y]
            across_step, along_step = (across1 - across0) / (x1 - x0), (along1 - along0) / (x1 - x0)
            for x in range(max(math.ceil(x0), 0), min(math.ceil(x1), width)):
                across = np.uint32((across0 + (x - x0) * across_step) * size)
                along = np.uint32((tile_start + along0 + (x - x0) * along_step) * (size / per_tile))
                frame[y, x] = _over(_scaled(road[texture, along, across], share), frame[y, x])


@kernel
def _draw_kart(row: Any, kart: np.ndarray, frame: np.ndarray) -> None:
    """The kart leans into its turn, so one image shows the whole of its motion."""
    height, width = frame.shape
    rows, columns = kart.shape
    for y in range(rows):
        left = (width - columns) / 2 + 0.25 * columns * row.turn / MAX_TURN * (0.7 - (y + 0.5) / rows)
        spill = int(256 * (left - int(left)))
        pixels = frame[int(KART_TOP * height) + y, int(left) :]
        carried = 0
        for x in range(columns + 1):
            pixel = np.int64(kart[y, x]) if x < columns else 0
            moved = _scaled(pixel, spill)
            pixels[x] = _over(pixel - moved + carried, pixels[x])
            carried = moved


@kernel
def _film(
    state: np.ndarray,
    sky: np.ndarray,
    road: np.ndarray,
    kart: np.ndarray,
    depth: np.ndarray,
    level: np.ndarray,
    clarity: np.ndarray,
    frame: np.ndarray,
    images: np.ndarray,
) -> None:
    height, width = frame.shape
    line, edges = np.empty((QUADS + 1, 4)), np.empty((2 * QUADS + 2, 2))
    pixels = frame.reshape(-1)
    for index in range(len(state)):
        row = state[index]
        new_track = index == 0
        for knot in range(KNOTS + 1):
            new_track |= row.track[knot] != state[max(index - 1, 0)].track[knot]
        if new_track:
            _trace(row, line)
        heading = road_heading(row, row.distance) + row.angle
        scroll = int(heading / (2 * math.pi) % 1 * (sky.shape[1] - width))
        for y in range(height):
            source, target = sky[y, scroll:], frame[y]
            for x in range(width):
                target[x] = source[x]
        _project(row, heading, line, edges)
        _draw_road(edges, road, depth, level, clarity, frame)
        _draw_kart(row, kart, frame)
        image = images[index]
        for at in range(height * width):
            pixel = pixels[at]
            image[3 * at], image[3 * at + 1], image[3 * at + 2] = pixel, pixel >> 8, pixel >> 16
