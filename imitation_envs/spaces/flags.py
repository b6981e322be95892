"""Questions about an array of flags. On the few of one step, its bytes answer many times faster than NumPy does."""

from imitation_envs.spaces.types import Flags


def count_set(flags: Flags) -> int:
    """How many are True."""
    return flags.size - flags.tobytes().count(0)


def all_set(flags: Flags) -> bool:
    """Whether all are True."""
    return 0 not in flags.tobytes()


def any_set(flags: Flags) -> bool:
    """Whether any is True."""
    return 1 in flags.tobytes()
