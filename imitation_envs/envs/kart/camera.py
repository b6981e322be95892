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
_ONE, _MARGIN = 2.0**32, 0.01

Cut = tuple[float, float, float]  # metres to the camera's right; shares of the way across and along a quad
Corner = tuple[float, float, float, float]  # metres ahead of the camera, then the same three


def film(state: np.ndarray, height: int, width: int) -> np.ndarray:
    """Each row's image, as (rows, height, width, 3) bytes."""
    images = np.empty((len(state), height, width, 3), np.uint8)
    frame = np.empty((height, width), np.uint32)
    scratch = np.empty((4, QUADS + 1)), np.empty((2, 2, QUADS + 1)), frame, frame.ravel()
    _film(state, _scenery(height, width), scratch, images.reshape(len(state), -1))
    return images


def centre_line(state: np.ndarray) -> np.ndarray:
    """(x, y) points round the first row's track, with y down."""
    line = np.empty((4, QUADS + 1))
    _trace(state[0], line)
    return line[:2].T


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
    return sky, _words(art.road()).ravel(), np.pad(_words(kart), ((0, 0), (1, 1))), depth, level, clarity


@kernel
def _scaled(pixel: Any, share: Any) -> np.uint32:
    """All four channels times `share` / 256. The casts let the compiler work on many pixels at once."""
    even = np.uint32((pixel & 0x00FF00FF) * share) >> 8
    odd = np.uint32((pixel >> 8 & 0x00FF00FF) * share)
    return np.uint32(even & 0x00FF00FF | odd & 0xFF00FF00)


@kernel
def _over(top: Any, bottom: Any) -> np.uint32:
    return np.uint32(top + _scaled(bottom, np.uint32(256 - (top >> 24))))


@kernel
def _trace(row: Any, line: np.ndarray) -> None:
    """Points round the track: x, y (down), and the road's direction as a cosine and a sine."""
    track = row.track
    x, y, cos, sin = 0.0, 0.0, math.cos(track[0]), math.sin(track[0])
    for point in range(QUADS + 1):
        line[0, point], line[1, point], line[2, point], line[3, point] = x, y, cos, sin
        if point < QUADS:
            turn = (track[point // 2 + 1] - track[point // 2]) / 2  # small, so short series will do
            along, aside = 1 - turn**2 / 2 + turn**4 / 24, turn - turn**3 / 6 + turn**5 / 120
            cos, sin = cos * along - sin * aside, sin * along + cos * aside
            x += _QUAD * (line[2, point] + cos) / 2
            y += _QUAD * (line[3, point] + sin) / 2
    for point in range(QUADS + 1):  # spread the small gap that is left, so that the loop closes
        line[0, point] -= x * point / QUADS
        line[1, point] -= y * point / QUADS


@kernel
def _project(row: Any, heading: float, line: np.ndarray, edges: np.ndarray) -> None:
    """The road's left and right edge at each point, as metres to the camera's right and ahead of it."""
    place = min(max(row.distance / _QUAD, 0.0), QUADS - 1e-9)
    point = int(place)
    part = place - point
    x = (1 - part) * line[0, point] + part * line[0, point + 1] - row.offset * math.sin(heading - row.angle)
    y = (1 - part) * line[1, point] + part * line[1, point + 1] + row.offset * math.cos(heading - row.angle)
    cos, sin = math.cos(heading), math.sin(heading)
    for side in range(2):
        out = REACH * (2 * side - 1)
        for point in range(QUADS + 1):
            east, south = line[0, point] - out * line[3, point] - x, line[1, point] + out * line[2, point] - y
            edges[side, 0, point] = south * cos - east * sin
            edges[side, 1, point] = east * cos + south * sin + BEHIND


@kernel
def _cut(first: Corner, second: Corner, depth: float, left: Cut, right: Cut) -> tuple[Cut, Cut]:
    """Widen a span to where the line at a depth crosses one side of a quad, if it does."""
    if (first[0] < depth) == (second[0] < depth):
        return left, right
    part = (depth - first[0]) / (second[0] - first[0])
    cut = (
        first[1] + part * (second[1] - first[1]),
        first[2] + part * (second[2] - first[2]),
        first[3] + part * (second[3] - first[3]),
    )
    return cut if cut[0] < left[0] else left, cut if cut[0] > right[0] else right


@kernel
def _span(a: Corner, b: Corner, c: Corner, d: Corner, depth: float) -> tuple[Cut, Cut]:
    """Where the line at a depth enters and leaves a quad."""
    left, right = _cut(a, b, depth, (math.inf, 0.0, 0.0), (-math.inf, 0.0, 0.0))
    left, right = _cut(b, d, depth, left, right)
    left, right = _cut(c, d, depth, left, right)
    return _cut(a, c, depth, left, right)


@kernel(fastmath={"nnan", "nsz", "arcp"})
def _draw_road(edges: np.ndarray, road: np.ndarray, depth: np.ndarray, level: np.ndarray, frame: np.ndarray) -> None:
    """Draw the road alone, on a clear frame."""
    height, width = frame.shape
    for y in range(height):
        for x in range(width):
            frame[y, x] = 0
    per_tile = int(TILE / _QUAD)
    for quad in range(QUADS):
        a = (edges[0, 1, quad], edges[0, 0, quad], 0.0, 0.0)
        if a[0] > FOG or abs(a[1]) > a[0] / (2 * FOCUS_X) + 4 * REACH:
            continue
        b = (edges[1, 1, quad], edges[1, 0, quad], 1.0, 0.0)
        c = (edges[0, 1, quad + 1], edges[0, 0, quad + 1], 0.0, 1.0)
        d = (edges[1, 1, quad + 1], edges[1, 0, quad + 1], 1.0, 1.0)
        near, far = min(a[0], b[0], c[0], d[0]), max(a[0], b[0], c[0], d[0])
        if far < depth[height - 1]:
            continue
        first_row = math.ceil((HORIZON + FOCUS_Y * ABOVE / far) * height - 0.5)
        tile_start = quad if quad < per_tile else per_tile + quad % per_tile
        for y in range(max(first_row, 0), height):
            if depth[y] <= near:
                break
            (x0, across0, along0), (x1, across1, along1) = _span(a, b, c, d, depth[y])
            if x0 >= x1:
                continue
            zoom = FOCUS_X * width / depth[y]
            x0, x1 = x0 * zoom + (width - 1) / 2, x1 * zoom + (width - 1) / 2
            begin, end = max(math.ceil(x0), 0), min(math.ceil(x1), width)
            if begin >= end:
                continue
            # Texels in 32.32 fixed point. The margin keeps rounding from stepping off the texture.
            size = ((TEXELS >> level[y]) - 2 * _MARGIN) * _ONE
            across_step = (across1 - across0) / max(x1 - x0, 1e-6) * size
            along_step = (along1 - along0) / max(x1 - x0, 1e-6) * size / per_tile
            across = int(_MARGIN * _ONE + across0 * size + (begin - x0) * across_step)
            along = int(_MARGIN * _ONE + (tile_start + along0) * size / per_tile + (begin - x0) * along_step)
            across_by, along_by = int(across_step), int(along_step)
            texture = level[y] * 2 * TEXELS * TEXELS
            for at in range(np.uint64(begin), np.uint64(end)):  # an unsigned index is not checked for wrapping
                frame[np.uint64(y), at] = road[np.uint64(texture + (along >> 32) * TEXELS + (across >> 32))]
                across += across_by
                along += along_by


@kernel
def _draw_kart(row: Any, kart: np.ndarray, frame: np.ndarray) -> None:
    """The kart leans into its turn, so one image shows the whole of its motion."""
    height, width = frame.shape
    rows, columns = len(kart), kart.shape[1] - 2  # it has a clear column on each side
    for y in range(rows):
        left = (width - columns) / 2 + 0.25 * columns * row.turn / MAX_TURN * (0.7 - (y + 0.5) / rows)
        spill = np.uint32(256 * (left - int(left)))
        down = np.uint64(int(KART_TOP * height) + y)
        for x in range(columns + 1):
            pixel = kart[y, x + 1] - _scaled(kart[y, x + 1], spill) + _scaled(kart[y, x], spill)
            at = np.uint64(int(left) + x)
            frame[down, at] = _over(np.uint32(pixel), frame[down, at])


@kernel
def _add_sky(sky: np.ndarray, scroll: int, clarity: np.ndarray, frame: np.ndarray) -> None:
    """Put the sky behind the road, which fades into it with distance."""
    for y in range(len(frame)):
        share = clarity[y]
        for x in range(frame.shape[1]):
            frame[y, x] = _over(_scaled(frame[y, x], share), sky[y, np.uint64(scroll + x)])


@kernel
def _unpack(pixels: np.ndarray, image: np.ndarray) -> None:
    for at in range(len(pixels)):
        pixel = pixels[at]
        for channel in range(3):
            image[np.uint64(3 * at + channel)] = pixel >> 8 * channel


@kernel
def _film(state: np.ndarray, scenery: tuple, scratch: tuple, images: np.ndarray) -> None:
    sky, road, kart, depth, level, clarity = scenery
    line, edges, frame, pixels = scratch
    for index in range(len(state)):
        row = state[index]
        track, previous, new_track = row.track, state[index - 1].track, index == 0
        for knot in range(KNOTS + 1):
            new_track |= track[knot] != previous[knot]
        if new_track:
            _trace(row, line)
        heading = road_heading(row, row.distance) + row.angle
        scroll = int(heading / (2 * math.pi) % 1 * (sky.shape[1] - frame.shape[1]))
        _project(row, heading, line, edges)
        _draw_road(edges, road, depth, level, frame)
        _add_sky(sky, scroll, clarity, frame)
        _draw_kart(row, kart, frame)
        _unpack(pixels, images[index])
