"""What a run can tell its user beyond the policy's return: how the expert does, and what cannot work."""

import math
import warnings

import numpy as np

from imitation_envs.data.examples import Examples
from imitation_envs.data.tables import Tables
from imitation_envs.learning.learner import Record
from imitation_envs.spaces.actions import Actions

_MOST_ENVS = 16  # whose episodes are looked at
_CLOSE_IMITATION = 0.1  # a held-out loss, as a share of that of the labels shuffled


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


def shows_the_expert(record: Record, examples: Examples) -> bool:
    """Whether a run's last record says how good the expert is: by its own return, or by a close imitation's."""
    if not math.isnan(record["expert_return"]):
        return True
    actions = Actions(examples.action_space)
    labels = actions.pack(examples.actions(examples.sample(500)))
    shuffled = actions.losses(np.random.default_rng(0).permutation(labels), labels).mean()
    return bool(record["held_out_loss"] <= _CLOSE_IMITATION * shuffled)


def check_against_chance(record: Record, best_return: float, chance: np.ndarray) -> None:
    """Warn if neither the expert nor any policy that imitates it has done better than random actions."""
    reached = np.nanmax([record["expert_return"], best_return])
    margin = chance.std(ddof=1) / math.sqrt(len(chance)) if len(chance) > 1 else 0
    has_no_rewards = reached == 0 and not chance.any()
    if reached <= chance.mean() + margin and not has_no_rewards:
        warnings.warn(
            f"the expert does no better than chance: it and the policies that imitate it reach a return of {reached:.4g}, "
            f"and random actions {chance.mean():.4g}. Check it with evaluate(expert, env), and its signs and units",
            stacklevel=2,
        )


def check_width(steps: float, width: int, horizon: int | None) -> None:
    """After a run in which no episode ended: warn if that is because its steps were spread over so many envs."""
    if horizon and steps / width < horizon <= steps:
        warnings.warn(
            f"no episode ended: {steps:,.0f} steps on {width:,} envs are only {steps / width:.0f} for each, of up to "
            f"{horizon:,}, so the policy has not seen their later parts. Leave out rounds and steps_per_round, raise "
            "them, or use fewer envs",
            stacklevel=2,
        )


def warn_of_cloning(max_labels: float, steps_per_round: int) -> None:
    """The labels have run out in the expert's own round."""
    warnings.warn(
        f"max_labels={max_labels} is spent in the first round of {steps_per_round:,} steps, so the learner never drove "
        "and this is plain cloning. Leave out rounds and steps_per_round, or lower steps_per_round",
        stacklevel=2,
    )
