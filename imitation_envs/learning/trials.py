"""Made-up observations, on which to compare a policy with a copy of it in another form."""

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import join, leaves
from imitation_envs.spaces.types import Batch

_MOST_ROWS, _LEAST_ROWS = 32, 4
_NUMBERS = 1 << 14  # in all rows together, as far as those limits allow


def trial_observations(space: spaces.Space, seed: int = 0, largest: float = 255) -> Batch:
    """A batch that is the same every time, with no entry beyond `largest` but for whole numbers.

    Real numbers come in many sizes, since a space's bounds say little about what is usual.
    """
    rng = np.random.default_rng(seed)
    width = sum(spaces.flatdim(leaf) for leaf in leaves(space))
    rows = min(_MOST_ROWS, max(_LEAST_ROWS, _NUMBERS // width))
    parts = []
    for leaf in map(Actions, leaves(space)):  # which draws from any array space
        is_real = leaf.dtype.kind == "f"
        limit = largest if is_real else 255
        low, high = np.clip(leaf.low.astype(float), -limit, limit), np.clip(leaf.high.astype(float), -limit, limit)
        values = rng.uniform(low, high, (rows, leaf.width))
        if is_real:
            least_factor = 0.1 / np.maximum(high - low, 0.1)
            values *= np.geomspace(1, least_factor, rows)
        parts.append(leaf.from_values(values))
    return join(space, parts)
