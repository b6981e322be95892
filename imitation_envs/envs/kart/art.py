"""The pictures that the camera works from: the sky, the road's surface and the kart.

They are painted as floats in [0, 255]. Those with a fourth channel have their colours multiplied by it already.
"""

import numpy as np

from imitation_envs.envs.kart.rules import HALF_WIDTH

TILE = 20.0  # metres of road before its markings repeat
TEXELS = 256  # along and across a tile
REACH = HALF_WIDTH + 1.5  # how far from the centre line the kerbs' glow extends
LEVELS = 6  # of detail, each half as fine as the last

_TYRE, PAINT, _TRIM, _METAL = (38, 38, 48), (255, 120, 30), (245, 245, 250), (120, 126, 146)
# The kart from behind, far parts first: centre, half size (in a square from -1 to 1, y down), squareness, colour.
# A part that is off centre is drawn on both sides.
_PARTS = [
    (0.00, -0.08, 0.56, 0.04, 4, _METAL),
    (0.57, -0.08, 0.14, 0.21, 4, _TYRE),
    (0.00, -0.08, 0.33, 0.30, 3, PAINT),
    (0.00, 0.52, 0.70, 0.05, 4, _METAL),
    (0.36, 0.26, 0.20, 0.28, 3, PAINT),
    (0.00, 0.36, 0.44, 0.34, 4, PAINT),
    (0.23, -0.18, 0.09, 0.17, 2, (40, 90, 210)),
    (0.00, -0.10, 0.26, 0.24, 3, (50, 110, 240)),
    (0.00, -0.50, 0.22, 0.25, 2, _TRIM),
    (0.00, -0.51, 0.05, 0.24, 4, PAINT),
    (0.00, 0.10, 0.24, 0.17, 4, _TYRE),
    (0.73, 0.50, 0.21, 0.32, 5, _TYRE),
    (0.00, 0.52, 0.25, 0.14, 5, _METAL),
    (0.12, 0.60, 0.075, 0.085, 2, _TYRE),
    (0.12, 0.60, 0.045, 0.05, 2, (140, 240, 255)),
    (0.35, 0.52, 0.06, 0.04, 4, (255, 40, 50)),
    (0.00, 0.27, 0.58, 0.075, 8, _TRIM),
    (0.58, 0.26, 0.035, 0.12, 4, PAINT),
]


def sky(height: int, width: int) -> np.ndarray:
    """All the way round, so that its left and right edges meet: nebulae, stars and planets."""
    rng = np.random.default_rng(7)
    down, around = (np.arange(height) + 0.5) / height, (np.arange(width) + 0.5) / width

    def clouds() -> np.ndarray:
        waves = rng.integers(1, 30, 60)
        vertical = np.outer(down, rng.normal(0, 1.2, 60) * waves) + rng.uniform(0, 2 * np.pi, 60)
        noise = ((np.exp(1j * vertical) / (3 + waves)) @ np.exp(2j * np.pi * np.outer(waves, around))).real
        return np.maximum(noise + 0.4, 0)[..., None] ** 2

    haze = np.exp(-(((down - 0.33) / 0.2) ** 2))[:, None, None]
    image = (5, 5, 18) + haze * (14, 10, 38) + (0.3 + haze) * (clouds() * (17, 4, 21) + clouds() * (0, 10, 17))

    count = 1800
    light = rng.uniform((0.7, 0.75, 0.8), 1, (count, 3)) * (50 + 500 * rng.random((count, 1)) ** 5)
    spot = (rng.random((2, count)) * [[height], [width]]).astype(int)
    np.add.at(image, tuple(spot), light * min(1, height * width / 900_000))  # a star is dim in a wide pixel

    for at, level, radius, colour in (
        (0.80, 0.15, 0.085, (240, 180, 120)),
        (0.58, 0.12, 0.035, (200, 205, 220)),
        (0.33, 0.17, 0.065, (90, 170, 250)),
        (0.10, 0.13, 0.045, (240, 110, 130)),
    ):
        near = np.abs(around - at) < radius / 4
        x, y = np.meshgrid((around[near] - at) * 6 / radius, (down - level) / radius)
        depth = np.sqrt(np.maximum(1 - x**2 - y**2, 0))
        lit = np.clip(0.2 + 0.65 * depth - 0.45 * x - 0.35 * y, 0.08, 1)
        bands = 0.9 + 0.1 * np.sin(11 * y + 3 * x + 2 * depth)
        cover = np.clip((1 - np.hypot(x, y)) * radius * height + 0.5, 0, 1)[..., None]
        image[:, near] += cover * ((lit * bands)[..., None] * colour - image[:, near])
    return image


def road() -> np.ndarray:
    """(level, along, across, 4): the tile with the finish line, then a plain one. Coarser levels fill a corner."""
    across, along = np.meshgrid(
        ((np.arange(TEXELS) + 0.5) / TEXELS * 2 - 1) * REACH, (np.arange(2 * TEXELS) + 0.5) / TEXELS * TILE
    )
    side = np.abs(across)
    grain = np.random.default_rng(0).normal(0, 4, side.shape) + 5 * np.cos(side * 2)
    image = np.full((*side.shape, 4), 255.0)
    image[..., :3] = grain[..., None] + (84, 88, 116)
    image[(side < 0.12) & (along % 10 < 4), :3] = (235, 225, 170)
    image[np.abs(side - HALF_WIDTH + 1.05) < 0.07, :3] = (215, 220, 240)
    kerb = side > HALF_WIDTH - 0.8
    image[kerb, :3] = np.where(along[kerb, None] % 10 < 5, (235, 55, 85), (245, 245, 250))
    line = ~kerb & (along < 3)
    image[line, :3] = np.where((across[line, None] // 1 + along[line, None] // 1) % 2, 245, 25)
    void = side > HALF_WIDTH
    image[void] = ((REACH - side[void, None]) / (REACH - HALF_WIDTH)) ** 3 * (40, 150, 200, 200)

    levels = np.zeros((LEVELS, *image.shape))
    for level in range(LEVELS):
        size = TEXELS >> level
        levels[level, : 2 * size, :size] = _shrink(image, 1 << level)
    return levels


def kart(height: int, width: int) -> np.ndarray:
    """The kart and its shadow, as (height, width, 4)."""
    fine = 2 + 64 // min(height, width)
    x, y = np.meshgrid(*((np.arange(n * fine) + 0.5) / (n * fine) * 2 - 1 for n in (width, height)))
    image = np.zeros((*x.shape, 4))
    image[..., 3] = 150 * np.clip(2 * (1 - x**4 - ((y - 0.45) / 0.55) ** 4), 0, 1)
    for left, top, half_width, half_height, squareness, colour in _PARTS:
        u, v = (np.abs(x) - left) / half_width, (y - top) / half_height
        rim = np.abs(u) ** squareness + np.abs(v) ** squareness
        inside = rim < 1
        shade = 0.95 - 0.2 * v[inside] - 0.3 * rim[inside] ** 2
        image[inside, :3] = np.minimum(shade[:, None] * colour, 255)
        image[inside, 3] = 255
    return _shrink(image, fine)


def _shrink(image: np.ndarray, factor: int) -> np.ndarray:
    height, width, channels = image.shape
    return image.reshape(height // factor, factor, width // factor, factor, channels).mean(axis=(1, 3))
