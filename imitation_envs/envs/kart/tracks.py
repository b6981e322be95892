"""Making tracks: the named circuits, random ones, and a user's centre line.

Points are complex numbers, x + iy with y up. A track is the road's heading at each knot, clockwise from east.
"""

from typing import Any

import numpy as np

from imitation_envs.envs.kart.rules import HALF_WIDTH, KNOTS, LAP

TIGHTEST_BEND = 14.0  # a radius; the kart's own is 10 m at full lock
MAX_POINTS = 100_000
_SPACING = LAP / KNOTS
_AROUND = np.linspace(0, 2 * np.pi, 4 * KNOTS, endpoint=False)
_CIRCLE = np.exp(1j * _AROUND)
_LOBES = np.arange(2, 9)
_RIPPLES = np.array([wave(lobes * _AROUND) / lobes**1.3 for lobes in _LOBES for wave in (np.cos, np.sin)])

CIRCUITS = {
    "star": _CIRCLE * (1 + 0.22 * np.sin(5 * _AROUND) + 0.03 * np.cos(2 * _AROUND)),
    "oval": 2 * _CIRCLE.imag - 1j * (_CIRCLE.real - 0.1 * np.cos(3 * _AROUND)),
    "clover": _CIRCLE * (1 + 0.36 * np.sin(3 * _AROUND)),
    "horseshoe": (1 + 0.48 * _CIRCLE.real) * np.exp(1j * (np.pi / 2 + 1.8 * _CIRCLE.imag)),
    "serpent": 1.5 * _CIRCLE.imag + 1j * (0.75 * _CIRCLE.real + 0.3 * np.cos(6.3 * _CIRCLE.imag)),
}


def named(name: str) -> np.ndarray:
    if name not in CIRCUITS:
        raise ValueError(f"track must be one of {[*CIRCUITS, 'random']} or (x, y) points, not {name!r}")
    return _headings(_knots(CIRCUITS[name]))


def random(seed: int) -> np.ndarray:
    """A circle with random ripples, run either way, and calmed until its bends can be driven."""
    rng = np.random.default_rng(seed)
    ripples = rng.normal(size=len(_RIPPLES)) @ _RIPPLES
    ripples *= 0.5 / np.abs(ripples).max()  # this keeps the road away from the middle, and so from itself
    circle = _CIRCLE if rng.random() < 0.5 else _CIRCLE.conj()
    while _radii(track := _headings(_knots(circle * (1 + ripples)))).min() < TIGHTEST_BEND:
        ripples *= 0.8
    return track


def through(centre_line: Any) -> np.ndarray:
    """The smooth loop through a user's points, scaled to the length of a lap."""
    from scipy.interpolate import CubicSpline

    loop = _closed(_points(centre_line))
    along = _lengths(loop)
    knots = _knots(CubicSpline(along, loop, bc_type="periodic")(_AROUND / (2 * np.pi) * along[-1]))
    metres = LAP / _lengths(_closed(knots))[-1]
    track = _headings(knots)

    radii = _radii(track)
    if radii.min() < TIGHTEST_BEND:
        raise ValueError(
            f"track bends too tightly near {_place(knots[radii.argmin()])}: scaled to a {LAP:.0f} m lap, the "
            f"radius is {radii.min():.1f} m and must be {TIGHTEST_BEND:.0f} m or more; round off that corner"
        )
    apart = np.abs(np.subtract.outer(np.arange(KNOTS), np.arange(KNOTS)))
    neighbours = np.minimum(apart, KNOTS - apart) * _SPACING < np.pi * TIGHTEST_BEND
    gaps = np.where(neighbours, np.inf, np.abs(np.subtract.outer(knots, knots)) * metres)
    if gaps.min() < 2 * HALF_WIDTH + 1:
        raise ValueError(
            f"track crosses or overlaps itself near {_place(knots[gaps.min(axis=1).argmin()])}: scaled to a "
            f"{LAP:.0f} m lap, the road is {2 * HALF_WIDTH:.0f} m wide; move the two stretches apart"
        )
    return track


def _points(centre_line: Any) -> np.ndarray:
    """The user's points, checked, with repeats dropped."""
    try:
        pairs = np.asarray(centre_line, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"track must be a circuit's name or (x, y) pairs of numbers: {error}") from None
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"track must be a circuit's name or points of shape (n, 2), not shape {pairs.shape}")
    if len(pairs) > MAX_POINTS:
        raise ValueError(f"track has {len(pairs):,} points; thin it to {MAX_POINTS:,} or fewer")
    if len(bad := np.flatnonzero(~np.isfinite(pairs).all(axis=1))):
        raise ValueError(f"track must have finite points, but point {bad[0]} is {pairs[bad[0]].tolist()}")
    points = pairs[:, 0] + 1j * pairs[:, 1]
    steps = np.abs(np.roll(points, -1) - points)
    points = points[steps > 1e-9 * steps.sum()]
    if len(points) < 3:
        raise ValueError(f"track needs 3 or more distinct points to make a loop, not {len(np.unique(pairs, axis=0))}")
    return points


def _closed(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points, points[:1]])


def _lengths(points: np.ndarray) -> np.ndarray:
    """The distance along the line to each point."""
    return np.concatenate([[0], np.abs(np.diff(points)).cumsum()])


def _knots(points: np.ndarray) -> np.ndarray:
    """Evenly spaced points round a finely drawn loop."""
    loop = _closed(points)
    along = _lengths(loop)
    return np.interp(np.arange(KNOTS) * (along[-1] / KNOTS), along, loop)


def _headings(knots: np.ndarray) -> np.ndarray:
    return -np.unwrap(np.angle(_closed(np.roll(knots, -1) - np.roll(knots, 1))))


def _radii(track: np.ndarray) -> np.ndarray:
    return _SPACING / np.maximum(np.abs(np.diff(track)), 1e-9)


def _place(point: complex) -> str:
    return f"({point.real:.6g}, {point.imag:.6g})"
