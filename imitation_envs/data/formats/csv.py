"""CSV files with a row for each step. Columns named `action...` are the actions, and unknown ones the observation."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from imitation_envs.data.formats.choosing import Choice, NamedArrays
from imitation_envs.data.formats.csv_text import CsvTable, plain_name
from imitation_envs.data.formats.episodes import Recording
from imitation_envs.spaces.nested import take

_NUMBER = "(_?(id|idx|index|no|nr|num|number))?"
# The usual names of the columns that are no part of the observation.
_ROLES = {
    "episode": f"(episode|ep|trajectory|traj|demo|rollout){_NUMBER}",
    "env": f"env{_NUMBER}",
    "step": f"(step|t|time_?step|frame|episode_step){_NUMBER}",
    "index": "index|unnamed:_0",
    "start": "episode_starts?|is_first",
    "terminated": "(is_)?(terminated|terminals?|terminations?)",
    "truncated": "(is_)?(truncated|truncations?|timeouts?)",
    "done": "(is_|next_)?dones?|is_last",
    "reward": "(next_)?(rewards?|rews?)",
}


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
    observations, actions = _plain(observations), _plain(actions)
    named_actions = _names(actions)
    table = CsvTable(path, lambda name: name in named_actions if actions else name.startswith("action"), decimal)
    columns = NamedArrays(table.cells, table.numbers)
    if actions is None:
        named_actions = [name for name in table.cells if name.startswith("action")]
        if masks := [name for name in named_actions if "mask" in name]:
            raise ValueError(
                f"its column {masks[0]} may be no action: name the columns with actions= and observations="
            )
        actions = named_actions if len(named_actions) > 1 else named_actions[0]
    roles = _find_roles(table, {"episode": episode, "reward": reward}, taken=named_actions)
    rest = [name for name in table.cells if name not in named_actions and name not in roles.values()]
    observations = observations or [name for name in rest if name == name.removeprefix("next_") or name[5:] not in rest]
    if not observations:
        raise ValueError(f"none of its columns, {columns.listed()}, is left to be the observation")

    seen, played = columns.choose(observations), columns.choose(actions)
    next_names = [f"next_{name}" for name in _names(observations)]
    has_next = isinstance(observations, list) and all(name in table.cells for name in next_names)
    following = columns.choose(next_names) if has_next else None
    marks = {role: table.numbers(name) for role, name in roles.items() if role not in ("episode", "env", "index")}
    has_action = np.any([~np.isnan(table.numbers(name)) for name in named_actions], axis=0)
    flags = {role: np.nan_to_num(marks.get(role, np.zeros(len(has_action)))) != 0 for role in _FLAGS}
    if (
        isinstance(played, np.ndarray)
        and (played[has_action] % 1 == 0).all()
        and (abs(played[has_action]) < 2**53).all()
    ):
        played = np.nan_to_num(played).astype(np.int64)
    for name in _names(observations):
        _check_filled(table, name, np.ones(len(has_action), bool))
    for name in [*named_actions, *([roles["reward"]] if "reward" in roles else [])]:
        _check_filled(table, name, has_action)

    episodes = _episode_rows(table, roles, flags, has_action)
    for rows in episodes or [np.arange(len(has_action))]:
        steps = rows if has_action[rows[-1]] or not episodes else rows[:-1]
        _check_filled(table, named_actions[0], steps if len(steps) else rows)
        last = None if following is None else following[steps[-1:]]
        if len(steps) < len(rows):
            last = take(seen, rows[-1:])
        truncated = flags["truncated"][rows].any()
        terminated = flags["terminated"][rows].any() or (flags["done"][rows].any() and not truncated)
        rewards = marks["reward"][steps] if "reward" in marks else None
        yield Recording(take(seen, steps), take(played, steps), rewards, last, terminated, truncated, bool(episodes))


_FLAGS = ("start", "terminated", "truncated", "done")


def _plain(choice: Choice | None) -> Choice | None:
    if isinstance(choice, Mapping):
        return {key: _plain(part) for key, part in choice.items()}
    if isinstance(choice, list | tuple):
        return [plain_name(str(name)) for name in choice]
    return None if choice is None else plain_name(str(choice))


def _names(choice: Choice | None) -> list[str]:
    """The columns in a choice."""
    if isinstance(choice, Mapping):
        return [name for part in choice.values() for name in _names(part)]
    return [choice] if isinstance(choice, str) else list(choice or ())


def _find_roles(table: CsvTable, given: dict[str, str | None], taken: list[str]) -> dict[str, str]:
    """The column that plays each role, where there is one."""
    roles = {}
    for role, pattern in _ROLES.items():
        names = [name for name in table.cells if re.fullmatch(pattern, name) and name not in taken]
        if given.get(role) is not None:
            names = [plain_name(str(given[role]))]
            if names[0] not in table.cells:
                raise ValueError(f"it has no column named {given[role]!r}, only {list(table.cells)}")
        if role == "step":  # `t` may as well be a time or a temperature
            names = [name for name in names if _counts(table.numbers(name))][:1]
        if len(names) > 1:
            advice = f"choose with {role}=" if role in given else "rename one"
            raise ValueError(f"both {names[0]} and {names[1]} may be its {role} column: {advice}")
        if names:
            roles[role] = names[0]
    return roles


def _counts(values: np.ndarray) -> bool:
    """Whether these are whole numbers with few gaps between them, as steps are."""
    return bool(np.isfinite(values).all() and (values % 1 == 0).all() and np.ptp(values) < 2 * len(values))


def _check_filled(table: CsvTable, name: str, rows: np.ndarray) -> None:
    empty = np.isnan(table.numbers(name)[rows])
    if empty.any():
        raise ValueError(f"line {table.lines[rows][empty][0]} has no number under {name}")


def _episode_rows(
    table: CsvTable, roles: dict[str, str], flags: dict[str, np.ndarray], has_action: np.ndarray
) -> list[np.ndarray]:
    """Each episode's rows, in the order that they began. There are none if nothing marks episodes."""
    steps = table.numbers(roles["step"]) if "step" in roles else None
    restarts = steps is not None and (np.diff(steps) < 0).any()
    if not restarts and not roles.keys() & {"episode", *_FLAGS}:
        return []
    ended = flags["terminated"] | flags["truncated"] | flags["done"]
    episodes = []
    for rows in _groups(table, roles):
        if steps is not None and len(set(steps[rows])) == len(rows):
            rows = rows[np.argsort(steps[rows])]
        begins = (ended[rows[:-1]] & has_action[rows[1:]]) | flags["start"][rows[1:]]
        if steps is not None:
            begins |= np.diff(steps[rows]) <= 0
        episodes += np.split(rows, np.flatnonzero(begins) + 1)
    return sorted(episodes, key=min)


def _groups(table: CsvTable, roles: dict[str, str]) -> list[np.ndarray]:
    """The rows that share an episode's and an env's name. A batch of envs logs its episodes in turns."""
    groups: dict[tuple[str, ...], list[int]] = {}
    columns = [table.cells[roles[role]] for role in ("episode", "env") if role in roles]
    key = ("",) * len(columns)
    for row in range(len(table.lines)):
        key = tuple(column[row] or above for column, above in zip(columns, key))  # a merged cell is saved once
        groups.setdefault(key, []).append(row)
    found = [np.array(rows) for rows in groups.values()]
    stretches = [stretch for rows in found for stretch in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)]
    takes_turns = len(stretches) > len(table.lines) / 2
    return found if takes_turns or roles.keys() & {"step", "env"} else stretches  # else two files were joined
