"""Observations without NaN and infinity, one of which would spoil an action, or a memory for a whole episode."""

import math

import numpy as np
from gymnasium import Space

from imitation_envs.spaces.nested import join, split
from imitation_envs.spaces.types import Batch


def made_finite(space: Space, observations: Batch, keep_nan: bool = False) -> Batch:
    """The observations, with 0 for each entry that is not finite."""
    parts = split(space, observations)
    for part in parts:
        if part.dtype.kind == "f" and not math.isfinite(np.vdot(part, part)):  # the quickest look there is
            nan = math.nan if keep_nan else 0
            return join(space, [np.nan_to_num(one, nan=nan, posinf=0, neginf=0) for one in parts])
    return observations
