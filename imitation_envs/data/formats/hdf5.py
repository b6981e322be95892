"""HDF5 files: D4RL's flat arrays, and robomimic's group for each episode."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from imitation_envs.common.lazy import require
from imitation_envs.data.formats.choosing import Choice, NamedArrays
from imitation_envs.data.formats.episodes import Recording
from imitation_envs.data.formats.limits import check_size
from imitation_envs.data.formats.robomimic import demo_names, read_demo
from imitation_envs.data.formats.steps import read_steps

if TYPE_CHECKING:
    import h5py


def read_hdf5(
    path: Path,
    *,
    observations: Choice | None = None,
    actions: Choice | None = None,
    max_episode_steps: int | None = None,
    split: str | None = None,
) -> Iterator[Recording]:
    """Its groups tell whose file it is."""
    require("h5py", "data")
    import h5py

    with h5py.File(path, "r") as file:
        arrays = _arrays_in(file, path.stat().st_size)
        if demos := demo_names(arrays, split):
            for name in demos:
                yield read_demo(arrays.group(f"data/{name}"), observations, actions)
        else:
            yield from read_steps(
                arrays, observations=observations, actions=actions, max_episode_steps=max_episode_steps
            )


def _arrays_in(file: h5py.File, file_size: int) -> NamedArrays:
    """Links to other files are not followed."""
    import h5py

    names: dict[str, None] = {}  # a set that keeps its order
    bytes_read = 0

    def note(name: str, link: object) -> None:
        if isinstance(link, h5py.HardLink) and isinstance(file[name], h5py.Dataset):
            names[name] = None

    def read(name: str) -> np.ndarray:
        nonlocal bytes_read
        stored = file[name]
        if stored.external or stored.is_virtual:
            raise ValueError(f"its {name} lie in other files, which are not read")
        check_size(f"its array {name}", stored.nbytes, stored.id.get_storage_size())
        bytes_read += stored.nbytes
        check_size("it", bytes_read, file_size)
        return np.asarray(stored[()])

    file.visititems_links(note)
    return NamedArrays(names, read)
