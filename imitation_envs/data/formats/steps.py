"""Arrays with a row for each step, episode after episode: D4RL, Stable-Baselines, and files of your own."""

import warnings
from collections.abc import Iterator

import numpy as np

from imitation_envs.common.checks import check_count
from imitation_envs.data.formats.choosing import Choice, NamedArrays
from imitation_envs.data.formats.episodes import Recording
from imitation_envs.data.recordings import arrays_in, as_batch, as_numbers, count_rows
from imitation_envs.spaces.nested import take
from imitation_envs.spaces.types import Batch


def read_steps(
    arrays: NamedArrays,
    *,
    observations: Choice | None = None,
    actions: Choice | None = None,
    max_episode_steps: int | None = None,
) -> Iterator[Recording]:
    """Cut the rows into episodes by their flags. With no flags, they are labels that belong to no episode."""
    usual = arrays.first_of("observations", "obs", "observation")
    observations = observations or usual
    actions = actions or arrays.first_of("actions", "acts", "action")
    if observations is None or actions is None:
        raise ValueError(
            f"it must hold arrays named observations and actions, not {arrays.listed()}: "
            "or name them with observations= and actions="
        )
    played = as_batch(arrays.choose(actions), "actions")
    seen = as_batch(arrays.choose(observations), "observations")
    count = count_rows(played)
    next_name = arrays.first_of("next_observations", "next_obs") if observations == usual else None
    following = as_batch(arrays.choose(next_name), next_name) if next_name else None
    for part in arrays_in((seen, played, seen if following is None else following)):
        if len(part) != count:
            raise ValueError(f"there are {len(part)} observations but {count} actions")

    rewards = _column(arrays, count, "rewards", "rews", "reward")
    terminals = _column(arrays, count, "terminals", "terminations", "terminated", "dones", "done")
    timeouts = _column(arrays, count, "timeouts", "truncations", "truncated")
    starts = _column(arrays, count, "episode_starts")
    if all(marks is None for marks in (terminals, timeouts, starts, max_episode_steps)):
        yield Recording(seen, played, rewards, is_episode=False)
        return

    terminated = np.zeros(count, bool) if terminals is None else terminals != 0
    truncated = np.zeros(count, bool) if timeouts is None else timeouts != 0
    if starts is not None:  # Stable-Baselines records whole episodes, and does not say how they ended
        terminated |= np.append(starts[1:] != 0, True) & ~truncated
    if max_episode_steps is not None:
        truncated |= _at_time_limit(terminated | truncated, check_count("max_episode_steps", max_episode_steps))
    elif timeouts is None and starts is None:
        if following is not None:
            truncated = _jumps(seen, following) & ~terminated
        elif "terminals" in arrays and not terminated[-1]:
            warnings.warn(
                "the file marks no timeouts, so episodes that reached a time limit are read as one: "
                "pass max_episode_steps= if its env had one",
                stacklevel=2,
            )

    start = 0
    for last in np.union1d(np.flatnonzero(terminated | truncated), count - 1).tolist():
        rows = slice(start, last + 1)
        yield Recording(
            take(seen, rows),
            take(played, rows),
            None if rewards is None else rewards[rows],
            None if following is None else take(following, slice(last, last + 1)),
            terminated[last],
            truncated[last],
        )
        start = last + 1


def _column(arrays: NamedArrays, count: int, *names: str) -> np.ndarray | None:
    """One number a step, under the first of these names that the file has."""
    name = arrays.first_of(*names)
    if name is None:
        return None
    column = as_numbers(arrays.choose(name), name)
    if column.size != count:
        raise ValueError(f"there are {column.size} {name} but {count} actions")
    return column.ravel()


def _at_time_limit(ended: np.ndarray, limit: int) -> np.ndarray:
    rows = np.arange(len(ended))
    starts = np.maximum.accumulate(np.where(np.roll(ended, 1), rows, 0))
    return ((rows - starts + 1) % limit == 0) & ~ended


def _jumps(observations: Batch, following: Batch) -> np.ndarray:
    """The steps whose next observation is not the next row's, because the env was reset."""
    jumps = []
    for now, after in zip(arrays_in(observations), arrays_in(following)):
        differs = ~np.isclose(after[:-1], now[1:], atol=1e-6)
        jumps.append(differs.any(axis=tuple(range(1, differs.ndim))))
    return np.append(np.any(jumps, axis=0), False)
