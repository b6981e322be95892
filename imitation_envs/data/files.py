"""A dataset as a file: its tables, column by column."""

from typing import Any

import numpy as np

from imitation_envs.adapters.views import ViewNames
from imitation_envs.data.migration import upgrade_description, upgrade_steps
from imitation_envs.data.tables import NO_ENV, Tables
from imitation_envs.storage.archive import FilePath, read_archive, reading, section, write_archive
from imitation_envs.storage.spaces import space_from_json, space_to_json, spaces_from_json, spaces_to_json
from imitation_envs.storage.table import Columns, Table

_BLOCK = 1 << 16  # rows that are checked at a time
_MOST_ENVS = 1 << 30


def save_dataset(dataset: Tables, path: FilePath) -> None:
    """Write the file whole or not at all. Episodes that are still going are saved as they stand."""
    tables = dataset.tables | {"ends": dataset.all_ends()}
    arrays = {f"{name}/{key}": table.blocks(key) for name, table in tables.items() for key in table.names}
    by_step = dataset.joined(with_steps=False)  # for programs that read them with numpy.load; loading ignores them
    arrays |= {f"steps/{name}": [by_step[name]] for name in ("expert_action", "labelled")}
    write_archive(path, "dataset", describe(dataset), arrays)


def load_dataset[Loaded: Tables](path: FilePath, kind: type[Loaded]) -> Loaded:
    """What `save_dataset` wrote, in any release. Very large columns stay on disk."""
    content, arrays = read_archive(path, "dataset", map_large=True)
    with reading(path, "dataset"):
        dataset = blank(content, kind)
        stored = {name: section(f"{name}/", arrays) for name in dataset.tables}
        if content["version"] == 1:
            stored["steps"], stored["labels"] = upgrade_steps(stored["steps"])
        for name, table in dataset.tables.items():
            table.adopt(checked_columns(name, table, stored[name]))
        check_tables(dataset)
    return dataset


def describe(dataset: Tables) -> dict[str, Any]:
    """All but the tables, as JSON."""
    expert_space = None if dataset.expert_space is None else space_to_json(dataset.expert_space)
    rest = {"expert_space": expert_space, "guessed_spaces": dataset.guessed, "env_count": int(dataset.env_count)}
    return spaces_to_json(dataset) | rest | {"views": dataset.views}


def blank[Loaded: Tables](content: dict[str, Any], kind: type[Loaded]) -> Loaded:
    """Undo `describe`, with empty tables. The content must also hold its format's `version`."""
    if content["version"] == 1:
        content = upgrade_description(content)
    dataset = kind(*spaces_from_json(content))
    dataset.guessed = bool(content["guessed_spaces"])
    dataset.env_count = int(content["env_count"])
    if content["expert_space"] is not None:
        views = ViewNames(*map(str, content["views"])) if content.get("views") else None
        dataset.keep_expert_view(space_from_json(content["expert_space"]), views)
    return dataset


def checked_columns(table_name: str, table: Table, columns: Columns) -> Columns:
    """Stored rows for this table, if they have all its columns in the right shapes and types."""
    size = max(map(len, columns.values()), default=0)
    checked = {}
    for name, (row_shape, dtype, default) in table.layouts.items():
        if name not in columns:
            if default is None:
                raise ValueError(f"it is damaged: {table_name}/{name} is missing")
            continue
        column, shape = columns[name], (size, *row_shape)
        if column.shape != shape or column.dtype != dtype:
            raise ValueError(
                f"{table_name}/{name} is {column.dtype} of shape {column.shape}, not {np.dtype(dtype)} of shape {shape}"
            )
        checked[name] = column if column.flags.c_contiguous else np.ascontiguousarray(column)
    return checked


def check_tables(dataset: Tables) -> None:
    """Refuse labels that are no actions, and labels or episodes that do not match the steps."""
    env_index = dataset.steps["env_index"]
    if not 0 <= dataset.env_count < _MOST_ENVS:
        raise ValueError(f"it claims {dataset.env_count:,} sub-envs")
    if env_index.min(initial=NO_ENV) < NO_ENV or env_index.max(initial=NO_ENV) >= dataset.env_count:
        raise ValueError(f"it has steps outside its {dataset.env_count} sub-envs")
    for start in range(0, dataset.labels.size, _BLOCK):
        labels = dataset.labels.rows(slice(start, start + _BLOCK))
        dataset.actions.check_many(labels["action"], len(labels["action"]), "its labels include")
        if "weight" in labels and not (np.isfinite(labels["weight"]) & (labels["weight"] >= 0)).all():
            raise ValueError("it has weights that are negative or not finite")
        if "probabilities" in labels and ((labels["probabilities"] < 0) | (labels["probabilities"] > 1)).any():
            raise ValueError("it has probabilities outside 0 to 1")
    if not _are_distinct_rows(dataset.labels["step"], dataset.steps.size):
        raise ValueError("its labels do not match its steps")
    ends = dataset.ends["row"]
    if not _are_distinct_rows(ends, dataset.steps.size) or (env_index[ends] == NO_ENV).any():
        raise ValueError("the ends of its episodes do not match its steps")


def _are_distinct_rows(rows: np.ndarray, size: int) -> bool:
    if rows.min(initial=0) < 0 or rows.max(initial=-1) >= size:
        return False
    named = np.zeros(size, bool)
    named[rows] = True
    return np.count_nonzero(named) == len(rows)
