"""How the expert does, where a run's own episodes show it."""

import math

import numpy as np

from imitation_envs.data.tables import NO_ENV, Tables

MOST_ENVS = 16  # whose episodes are looked at


def expert_return(dataset: Tables, first_row: int, most_envs: int = MOST_ENVS) -> float:
    """The mean return of finished episodes, from this row on, that the expert drove alone; NaN if there are too few.

    Each sub-env gives equally many. Otherwise the short episodes of a wide batch, its failures, would stand for all.
    """
    env_index = dataset.steps.read("env_index", slice(first_row, None))
    sub_envs = np.unique(env_index[env_index != NO_ENV])[:most_envs]
    returns = [_expert_returns(dataset, first_row + np.flatnonzero(env_index == index)) for index in sub_envs]
    each = min(map(len, returns), default=0)
    return float(np.mean([own[:each] for own in returns])) if each else math.nan


def _expert_returns(dataset: Tables, rows: np.ndarray) -> np.ndarray:
    """The returns of those episodes, among one sub-env's rows."""
    ends = dataset.ends
    lasts = np.flatnonzero(np.isin(rows, ends["row"]))
    if not len(lasts):
        return np.zeros(0)
    rows, firsts = rows[: lasts[-1] + 1], np.append(0, lasts[:-1] + 1)
    alone = np.logical_and.reduceat(dataset.steps.read("expert_acted", rows), firsts)
    finished = np.isin(rows[lasts], ends["row"][ends["terminated"] | ends["truncated"]])
    return np.add.reduceat(dataset.steps.read("reward", rows), firsts)[alone & finished]
