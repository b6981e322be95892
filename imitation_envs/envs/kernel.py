"""Compiling the games' rules with numba, and the random numbers that live in a state row."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

_ENVS = Path(__file__).parent


@functools.cache
def _digest(module: str) -> str:
    """A hash of this file and of the game that the module is named after."""
    sources = [path for part in module.split(".") for path in sorted((_ENVS / part).glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in [Path(__file__), *sources])).hexdigest()[:8]


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit`, cached on disk. Use it bare, or with numba's options."""
    if function is None:
        return functools.partial(kernel, **options)
    # numba notices edits to a kernel's own file only. Its cache is filed by name, so the name covers callees.
    function.__qualname__ += "_" + _digest(function.__module__)
    options.setdefault("error_model", "numpy")
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(function, **options)


@kernel
def uniform(row: Any) -> float:
    """The next number in [0, 1) from the stream in `row.rng` (SplitMix64)."""
    row.rng += np.uint64(0x9E3779B97F4A7C15)
    z = row.rng
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel
def integer(row: Any, low: int, high: int) -> int:
    """A whole number in [low, high)."""
    return low + int(uniform(row) * (high - low))


@kernel
def all_valid(actions: np.ndarray, low: float, high: float, whole: bool) -> bool:
    """Whether every value lies in the range (NaN does not) and, if asked, is a whole number."""
    valid = True
    for value in actions.flat:
        valid &= low <= value <= high and (not whole or value == np.floor(value))
    return valid
