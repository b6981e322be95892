"""The platformer's sprites and backdrop, painted from plain shapes at any scale."""

import functools

import numpy as np

from imitation_envs.envs.platformer.rules import ROWS

Colour = tuple[int, int, int]
# A rounded box on a 16 x 16 canvas, y down: left, top, right, bottom, corner radius and colour.
Shape = tuple[float, float, float, float, float, Colour]

_INK, _WHITE, _GOLD = (30, 30, 52), (250, 250, 255), (255, 208, 50)
_ORANGE, _VIOLET, _CRIMSON = (255, 120, 30), (150, 80, 220), (215, 35, 65)

_SOIL: list[Shape] = [
    (0, 0, 16, 16, 0, (124, 88, 70)),
    (2, 7, 6, 9.5, 1.2, (106, 74, 62)),
    (10, 12, 13, 14, 1, (106, 74, 62)),
    (11, 5, 13, 6.5, 0.7, (146, 108, 84)),
]
_TURF: list[Shape] = [
    *[(x, 1, x + 4, 6, 2, (58, 150, 92)) for x in range(0, 16, 4)],
    (0, 0, 16, 4, 0, (58, 150, 92)),
    (0, 0, 16, 2, 0, (124, 208, 104)),
]
_PIPE: list[Shape] = [
    (1, 0, 15, 16, 0, (64, 82, 112)),
    (2, 0, 12, 16, 0, (104, 128, 160)),
    (4, 0, 6, 16, 0, (168, 190, 214)),
]
_RIM: list[Shape] = [
    (0, 0, 16, 5, 0.8, (150, 92, 44)),
    (0.5, 0, 15.5, 4, 0.8, (218, 156, 76)),
    *[(x, 1.3, x + 1.5, 2.8, 0.7, (150, 92, 44)) for x in (2.5, 7.25, 12)],
]
_POLE: list[Shape] = [(7, 0, 9, 16, 0, _WHITE), (8.3, 0, 9, 16, 0, (170, 176, 200))]


def _eyes(y: float) -> list[Shape]:
    whites: list[Shape] = [(x, y, x + 3, y + 3.6, 1.5, _WHITE) for x in (7, 10.5)]
    return [*whites, *[(x, y + 1, x + 1.5, y + 3, 0.7, _INK) for x in (8.3, 11.8)]]


def _feet(stride: float) -> list[Shape]:
    return [(x - 2, 13, x + 2, 16, 1.2, _INK) for x in (8 - stride, 8 + stride)]


def _robot(stride: float) -> list[Shape]:
    return [
        *_feet(stride),
        (5.5, 1, 6.5, 4, 0, _INK),
        (4.7, 0, 7.3, 2.6, 1.3, _GOLD),
        (2, 3, 14, 14, 3.5, (190, 70, 20)),
        (2, 3, 14, 12.8, 3.5, _ORANGE),
        (5.5, 5, 13.2, 10, 2, _INK),
        *[(x, 6.2, x + 1.5, 8.8, 0.7, (130, 245, 255)) for x in (7.6, 10.5)],
    ]


def _walker(stride: float) -> list[Shape]:
    return [*_feet(stride), (1.5, 4, 14.5, 14.5, 5, _VIOLET), (4, 5.5, 6, 7, 0.7, (205, 160, 250)), *_eyes(7)]


def _spiky(stride: float) -> list[Shape]:
    spikes: list[Shape] = [
        (x - slice_ / 6, top + slice_ / 2, x + slice_ / 6, 9, 0, _INK)
        for x, top in ((3.2, 2.5), (6.3, 0.5), (9.7, 0.5), (12.8, 2.5))
        for slice_ in range(1, 12)
    ]
    return [*_feet(stride), *spikes, (1, 6, 15, 14.5, 4, _CRIMSON), *_eyes(8)]


def _flyer(wing: float) -> list[Shape]:
    return [
        (3, 4, 15, 15, 5.5, (30, 70, 190)),
        *_eyes(6.5),
        (13.5, 10.5, 16, 12.5, 1, _GOLD),
        (0, wing, 6.5, wing + 5, 2.5, (250, 140, 210)),
    ]


# A sprite that moves faces right, and has two poses in a row.
SOIL, TURF, CRATE, PIPE, PIPE_TOP, COIN, POLE, FLAG = range(8)
ROBOT, WALKER = 8, 10  # the spiked walker and the flyer follow
_SPRITES: list[list[Shape]] = [
    _SOIL,
    _SOIL + _TURF,
    [
        (0, 0, 16, 16, 1.5, (150, 108, 60)),
        (1, 1, 15, 15, 1, (232, 196, 130)),
        *[(1, y, 15, y + 0.8, 0, (190, 148, 88)) for y in (5.2, 10)],
    ],
    _PIPE,
    _PIPE + _RIM,
    [(4, 3, 12, 13, 4, (214, 146, 20)), (5, 4, 11, 12, 3, _GOLD), (7.3, 5.5, 8.7, 10.5, 0.7, (255, 246, 190))],
    _POLE,
    [
        *_POLE,
        *[(x, y, x + 4, y + 4, 0, _INK if (x + y) % 8 else _WHITE) for x in range(0, 16, 4) for y in range(0, 12, 4)],
    ],
    *[pose(stride) for pose in (_robot, _walker, _spiky) for stride in (2.2, 4.2)],
    _flyer(3.5),
    _flyer(8),
]


@functools.lru_cache(maxsize=8)
def sprites(scale: int) -> np.ndarray:
    """Every sprite as (scale, scale, 4) bytes, with smooth edges. The colours are multiplied by the alpha."""
    samples = max(3, 48 // scale)
    x = (np.arange(scale * samples) + 0.5) * 16 / (scale * samples)
    y = x[:, None]
    sheet = np.zeros((len(_SPRITES), len(x), len(x), 4), np.uint8)
    for canvas, shapes in zip(sheet, _SPRITES):
        for left, top, right, bottom, radius, colour in shapes:
            across = np.maximum(np.maximum(left + radius - x, x - right + radius), 0)
            down = np.maximum(np.maximum(top + radius - y, y - bottom + radius), 0)
            canvas[across**2 + down**2 <= radius**2] = (*colour, 255)
    return sheet.reshape(-1, scale, samples, scale, samples, 4).mean((2, 4)).round().astype(np.uint8)


@functools.lru_cache(maxsize=8)
def backdrop(scale: int) -> np.ndarray:
    """Sky, clouds and hills as high as a level, as an image that repeats sideways."""
    period = 32
    x = (np.arange(period * scale) + 0.5) / scale
    y = ROWS - (np.arange(ROWS * scale)[:, None] + 0.5) / scale
    turn = x * 2 * np.pi / period
    image = np.zeros((len(y), len(x), 3))

    def paint(depth: np.ndarray, colour: Colour) -> None:
        """Cover wherever `depth`, in tiles, is positive."""
        image[:] += np.clip(depth * scale + 0.5, 0, 1)[..., None] * (colour - image)

    image[:] = (226, 240, 244) + y[..., None] / ROWS * (-130, -72, -6)
    for middle, base in ((4, 9.8), (13, 11), (21, 9.2), (28, 12.5)):
        puffs = [size - np.hypot(x - middle - shift, y - base) for shift, size in ((-1, 0.7), (0, 1.1), (1.1, 0.8))]
        paint(np.minimum(np.max(puffs, 0), y - base + 0.2), (236, 244, 253))
    paint(6.4 + 1.2 * np.sin(2 * turn) + 0.5 * np.sin(5 * turn + 1) - y, (160, 200, 218))
    paint(4.4 + 0.8 * np.sin(3 * turn + 2) + 0.3 * np.sin(7 * turn) - y, (146, 196, 188))
    image *= np.clip(0.3 + y[..., None] / 3, 0, 1)  # pits fade into the dark
    return image.round().astype(np.uint8)
