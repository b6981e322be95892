"""The columns of a CSV file that mark its episodes and rewards."""

import re

import numpy as np

from imitation_envs.data.formats.csv_text import CsvTable, plain_name

_NUMBER = "(_?(id|idx|index|no|nr|num|number))?"
_USUAL_NAMES = {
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
_FLAGS = ("start", "terminated", "truncated", "done")


class Marks:
    """Finds the column that plays each role, by its usual name unless it is `given`.

    Attributes:
        columns: the name of each role's column, where there is one.
    """

    def __init__(self, table: CsvTable, given: dict[str, str | None], taken: list[str]) -> None:
        self._table = table
        self.columns: dict[str, str] = {}
        for role, pattern in _USUAL_NAMES.items():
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
                self.columns[role] = names[0]
        self._flags = {role: np.nan_to_num(self.numbers(role)) != 0 for role in _FLAGS}

    def numbers(self, role: str) -> np.ndarray:
        """A role's column; zeros if there is none."""
        return self._table.numbers(self.columns[role]) if role in self.columns else np.zeros(len(self._table.lines))

    def ending(self, rows: np.ndarray) -> tuple[bool, bool]:
        """Whether the episode in these rows terminated, and whether it was truncated."""
        terminated, truncated, done = (self._flags[role][rows].any() for role in ("terminated", "truncated", "done"))
        return terminated or (done and not truncated), truncated

    def episode_rows(self, has_action: np.ndarray) -> list[np.ndarray]:
        """Each episode's rows, in the order that they began. There are none if nothing marks episodes."""
        steps, flags = self.numbers("step"), self._flags
        if not self.columns.keys() & {"episode", *_FLAGS} and (np.diff(steps) >= 0).all():
            return []
        ended = flags["terminated"] | flags["truncated"] | flags["done"]
        episodes = []
        for rows in self._groups():
            if len(set(steps[rows])) == len(rows):
                rows = rows[np.argsort(steps[rows])]
            begins = (ended[rows[:-1]] & has_action[rows[1:]]) | flags["start"][rows[1:]]
            if "step" in self.columns:
                begins |= np.diff(steps[rows]) <= 0
            episodes += np.split(rows, np.flatnonzero(begins) + 1)
        return sorted(episodes, key=min)

    def _groups(self) -> list[np.ndarray]:
        """The rows that share an episode's and an env's name. A batch of envs logs its episodes in turns."""
        names = [self._table.cells[self.columns[role]] for role in ("episode", "env") if role in self.columns]
        rows_by_key: dict[tuple[str, ...], list[int]] = {}
        key = ("",) * len(names)
        for row in range(len(self._table.lines)):
            key = tuple(column[row] or above for column, above in zip(names, key))  # a merged cell is saved once
            rows_by_key.setdefault(key, []).append(row)
        groups = [np.array(rows) for rows in rows_by_key.values()]
        stretches = [stretch for rows in groups for stretch in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)]
        take_turns = len(stretches) > len(self._table.lines) / 2
        # Otherwise a name that comes again is from a second log, which was put under the first.
        return groups if take_turns or self.columns.keys() & {"step", "env"} else stretches


def _counts(values: np.ndarray) -> bool:
    """Whether these are whole numbers with few gaps between them, as steps are."""
    return bool(np.isfinite(values).all() and (values % 1 == 0).all() and np.ptp(values) < 2 * len(values))
