"""Checks of the numbers that users pass."""

import numbers


def check_count(name: str, value: object, least: int = 1) -> int:
    """The value as an `int`, or a `ValueError` with the argument's name unless it is a whole number from `least` on."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def check_share(name: str, value: object) -> float:
    """The value as a `float`, or a `ValueError` with the argument's name unless it is a number from 0 to 1."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)
