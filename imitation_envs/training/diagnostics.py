"""How the expert does, where a run's own episodes show it."""

import math

import numpy as np

from imitation_envs.data.tables import Tables

_MOST_ENVS = 16  # whose episodes are looked at


def expert_return(dataset: Tables, first_row: int) -> float:
    """The mean return of finished episodes, from this row on, that the expert drove alone; NaN if there is none."""
    ends = dataset.ends
    is_finished = (ends["terminated"] | ends["truncated"]) & (ends["row"] >= first_row)
    finished_rows = ends["row"][is_finished]
    env_index = dataset.steps["env_index"]
    returns: list[float] = []
    for index in np.unique(env_index[finished_rows])[:_MOST_ENVS]:
        rows = first_row + np.flatnonzero(env_index[first_row:] == index)
        lasts = np.flatnonzero(np.isin(rows, ends["row"]))
        rows, firsts = rows[: lasts[-1] + 1], np.append(0, lasts[:-1] + 1)
        alone = np.logical_and.reduceat(dataset.steps.read("expert_acted", rows), firsts)
        totals = np.add.reduceat(dataset.steps.read("reward", rows), firsts)
        returns += totals[alone & np.isin(rows[lasts], finished_rows)].tolist()
    return float(np.mean(returns)) if returns else math.nan
