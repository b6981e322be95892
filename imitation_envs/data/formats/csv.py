"""CSV files with a row for each step. Columns named `action...` are the actions, and unknown ones the observation."""

import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from imitation_envs.data.formats.choosing import Choice, NamedArrays
from imitation_envs.data.formats.csv_episodes import Marks
from imitation_envs.data.formats.csv_text import CsvTable, plain_name
from imitation_envs.data.formats.episodes import Recording
from imitation_envs.spaces.nested import take
from imitation_envs.spaces.types import Batch

_LARGEST_WHOLE = 2**53  # that a float holds exactly


def read_csv(
    path: Path,
    *,
    observations: Choice | None = None,
    actions: Choice | None = None,
    episode: str | None = None,
    reward: str | None = None,
    decimal: str | None = None,
) -> Iterator[Recording]:
    """An episode's last row may leave its action empty, and is then the observation after its last step."""
    if actions is None:
        table = CsvTable(path, lambda name: name.startswith("action"), decimal)
        actions = _usual_actions(table)
    else:
        actions = _plain(actions)
        table = CsvTable(path, set(_names(actions)).__contains__, decimal)
    marks = Marks(table, {"episode": episode, "reward": reward}, taken=_names(actions))
    taken = [*_names(actions), *marks.columns.values()]
    observations = _usual_observations(table, taken) if observations is None else _plain(observations)

    columns = NamedArrays(table.cells, table.numbers)
    seen, played = columns.choose(observations), _whole_if_possible(columns.choose(actions))
    next_names = [f"next_{name}" for name in _names(observations)]
    has_next = isinstance(observations, list) and all(name in table.cells for name in next_names)
    following = columns.choose(next_names) if has_next else None
    rewards = marks.numbers("reward")

    every_row = np.arange(len(table.lines))
    has_action = np.any([~np.isnan(table.numbers(name)) for name in _names(actions)], axis=0)
    table.check_filled(_names(observations), every_row)
    episodes = marks.episode_rows(has_action)
    for rows in episodes or [every_row]:
        ends_with_observation = bool(episodes) and len(rows) > 1 and not has_action[rows[-1]]
        steps = rows[:-1] if ends_with_observation else rows
        table.check_filled(_names(actions) + _names(marks.columns.get("reward", ())), steps)
        recording = Recording(take(seen, steps), take(played, steps), rewards[steps], is_episode=bool(episodes))
        recording.terminated, recording.truncated = marks.ending(rows)
        if ends_with_observation:
            recording.last_observation = take(seen, rows[-1:])
        elif following is not None:
            recording.last_observation = take(following, rows[-1:])
        yield recording


def _plain(choice: Choice) -> Choice:
    if isinstance(choice, Mapping):
        return {key: _plain(part) for key, part in choice.items()}
    if isinstance(choice, list | tuple):
        return [plain_name(str(name)) for name in choice]
    return plain_name(str(choice))


def _names(choice: Choice) -> list[str]:
    """The columns in a choice."""
    if isinstance(choice, Mapping):
        return [name for part in choice.values() for name in _names(part)]
    return [choice] if isinstance(choice, str) else list(choice)


def _usual_actions(table: CsvTable) -> Choice:
    names = [name for name in table.cells if name.startswith("action")]
    for name in names:
        if "mask" in name:
            raise ValueError(f"its column {name} may be no action: name the columns with actions= and observations=")
    return _in_order(names) if len(names) > 1 else names[0]


def _usual_observations(table: CsvTable, taken: list[str]) -> list[str]:
    rest = [name for name in table.cells if name not in taken]
    rest = [name for name in rest if not (name.startswith("next_") and name.removeprefix("next_") in rest)]
    names = [name for name in rest if table.has_numbers(name)]
    if not names:
        raise ValueError(f"none of its columns, {list(table.cells)}, is left to be the observation")
    if remarks := [name for name in rest if name not in names]:
        warnings.warn(f"the columns {remarks} hold no numbers, and are left out of the observation", stacklevel=2)
    return _in_order(names)


def _in_order(names: list[str]) -> list[str]:
    """The file's order, unless the names differ only in a number: a sorted file has `obs_10` before `obs_2`."""
    numbered = [found for name in names if (found := re.fullmatch(r"(\D*)(\d+)\W*", name))]
    if len(numbered) < len(names) or len({found[1] for found in numbered}) > 1:
        return names
    return [found[0] for found in sorted(numbered, key=lambda found: int(found[2]))]


def _whole_if_possible(actions: Batch) -> Batch:
    """Text does not tell choices from fractions, and most whole numbers are choices."""
    if not isinstance(actions, np.ndarray):
        return actions
    filled = np.where(np.isnan(actions), 0, actions)
    is_whole = (abs(filled) < _LARGEST_WHOLE).all() and (filled % 1 == 0).all()
    return filled.astype(np.int64) if is_whole else actions
