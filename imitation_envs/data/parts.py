"""A checkpoint folder's numbered parts. Each holds the rows added since the one before, and the run's state then."""

from pathlib import Path
from typing import Any

import numpy as np

from imitation_envs.data.dataset import Dataset
from imitation_envs.storage.archive import read_archive, write_archive
from imitation_envs.storage.spaces import space_from_json, space_to_json

Part = tuple[dict[str, Any], dict[str, np.ndarray]]


def part_path(folder: Path, number: int) -> Path:
    return folder / f"part-{number:06}.zip"


def count_parts(folder: Path) -> int:
    return len(list(folder.glob("part-*.zip")))


def prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def section(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Undo `prefixed`."""
    return {name.removeprefix(prefix + "."): array for name, array in arrays.items() if name.startswith(prefix + ".")}


def write_part(folder: Path, number: int, dataset: Dataset, saved: tuple[int, int], part: Part) -> None:
    """Add the rows of the two tables past the `saved` counts, and the episodes that are still open."""
    manifest, arrays = part
    manifest = manifest | {"lanes": dataset.lanes, "after": list(saved)}
    manifest |= {name: space_to_json(getattr(dataset, name)) for name in ("observation_space", "action_space")}
    arrays = arrays | prefixed("steps", dataset.steps.rows(saved[0])) | prefixed("ends", dataset.ends.rows(saved[1]))
    write_archive(
        part_path(folder, number), "checkpoint", manifest, arrays | prefixed("open", dataset.open_ends().rows())
    )


def read_part(folder: Path, number: int, dataset: Dataset | None) -> tuple[Dataset, Part]:
    """Add a part's rows to the dataset that the earlier parts made."""
    path = part_path(folder, number)
    try:
        manifest, arrays = read_archive(path, "checkpoint")
        if dataset is None:
            dataset = Dataset(*(space_from_json(manifest[name]) for name in ("observation_space", "action_space")))
        if manifest["after"] != [dataset.steps.size, dataset.ends.size]:
            raise ValueError(f"{path} does not follow the part before it")
        for table, rows in [(dataset.steps, section("steps", arrays)), (dataset.ends, section("ends", arrays))]:
            table.append(rows, len(rows["observation_0"]))
        dataset.lanes = int(manifest["lanes"])
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        mend = f"The {number} parts before it are whole: to go on from there, move it and any later ones away"
        cause = error if isinstance(error, ValueError) else f"{path} is missing or damaged ({error!r})"
        raise ValueError(f"{cause}. {mend}" if number and "newer" not in str(cause) else str(cause)) from error
    return dataset, (manifest, arrays)


def load_folder(folder: Path) -> Dataset:
    """Every label that a run has stored, also while it is going on."""
    if not (parts := count_parts(folder)):
        raise ValueError(f"{folder} is a folder, and holds no checkpoint")
    dataset: Any = None
    for number in range(parts):
        dataset, (_, arrays) = read_part(folder, number, dataset)
    still_open = section("open", arrays)
    dataset.ends.append(still_open, len(still_open["row"]))
    return dataset
