"""Names for the values that pass between envs, experts and learners."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Batch = np.ndarray | dict[str, Batch] | tuple[Batch, ...]
"""Observations or actions with a row for each step, nested as their space is."""

type Observation = ArrayLike | Mapping[str, Observation] | tuple[Observation, ...]
"""One observation, as an env gives it."""

type Action = ArrayLike | Mapping[str, Action] | tuple[Action, ...]
"""One action, as an env takes it."""

type Flags = NDArray[np.bool_]
"""True or False for each row."""

type Index = slice | np.ndarray | list[int]
"""Some rows, by position."""
