"""A dataset as a file: its two tables, column by column."""

from typing import Any

import numpy as np

from imitation_envs.data.dataset import NO_LANE, Dataset
from imitation_envs.spaces.actions import Actions
from imitation_envs.storage.archive import Arrays, FilePath, read_archive, reading, write_archive
from imitation_envs.storage.spaces import spaces_from_json, spaces_to_json

_BLOCK = 1 << 16  # rows that are checked at a time


def save_dataset(dataset: Dataset, path: FilePath) -> None:
    tables = {"ends": dataset.all_ends(), "steps": dataset.steps}
    arrays = {f"{name}/{key}": column for name, table in tables.items() for key, column in table.rows().items()}
    write_archive(path, "dataset", describe(dataset), arrays)


def load_dataset(path: FilePath) -> Dataset:
    manifest, arrays = read_archive(path, "dataset")
    with reading(path, "dataset"):
        dataset = blank(manifest)
        for name, table in {"steps": dataset.steps, "ends": dataset.ends}.items():
            table.adopt(_columns(name, table.rows(), arrays))
        check_tables(dataset)
    return dataset


def describe(dataset: Dataset) -> dict[str, Any]:
    """All but the tables, as JSON."""
    return spaces_to_json(dataset) | {"guessed_spaces": dataset._guessed, "lanes": int(dataset.lanes)}


def blank(manifest: dict[str, Any]) -> Dataset:
    """Undo `describe`, with empty tables."""
    dataset = Dataset(*spaces_from_json(manifest))
    dataset._guessed, dataset.lanes = bool(manifest["guessed_spaces"]), int(manifest["lanes"])
    return dataset


def _columns(table: str, empty: Arrays, arrays: Arrays) -> Arrays:
    columns = {name: arrays[f"{table}/{name}"] for name in empty}
    size = max(map(len, columns.values()))
    for name, column in columns.items():
        shape, dtype = (size, *empty[name].shape[1:]), empty[name].dtype
        if column.shape != shape or column.dtype != dtype:
            raise ValueError(f"{table}/{name} is {column.dtype} of shape {column.shape}, not {dtype} of shape {shape}")
    return {name: np.ascontiguousarray(column) for name, column in columns.items()}


def check_tables(dataset: Dataset) -> None:
    """Refuse labels that are no actions, and episodes that do not add up."""
    steps, actions = dataset.steps, Actions(dataset.action_space)
    if not 0 <= dataset.lanes < 1 << 30:
        raise ValueError(f"it claims {dataset.lanes:,} lanes")
    for start in range(0, steps.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        labelled = slice(None) if steps["labelled"][block].all() else steps["labelled"][block]
        labels, weights = (steps[name][block][labelled] for name in ("expert_action", "weight"))
        actions.check_many(labels, len(labels), "its labels include")
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError("it has weights that are negative or not finite")
    if steps["lane"].min(initial=NO_LANE) < NO_LANE or steps["lane"].max(initial=NO_LANE) >= dataset.lanes:
        raise ValueError(f"it has steps outside its {dataset.lanes} lanes")
    ends = dataset.ends["row"]
    if (
        ((ends < 0) | (ends >= steps.size)).any()
        or len(np.unique(ends)) != len(ends)
        or (steps["lane"][ends] == NO_LANE).any()
    ):
        raise ValueError("the ends of its episodes do not match its steps")
