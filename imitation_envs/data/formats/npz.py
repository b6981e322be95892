"""NumPy's `.npz`, as `imitation`, Stable-Baselines and users write it. Pickled members are never read."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.lib import format as npy

from imitation_envs.data.formats.choosing import Choice, NamedArrays
from imitation_envs.data.formats.episodes import Recording
from imitation_envs.data.formats.images import read_images
from imitation_envs.data.formats.imitation import read_imitation_arrays
from imitation_envs.data.formats.limits import check_size, file_in
from imitation_envs.data.formats.steps import read_steps


def read_npz(
    path: Path,
    *,
    observations: Choice | None = None,
    actions: Choice | None = None,
    max_episode_steps: int | None = None,
) -> Iterator[Recording]:
    """The names of its arrays tell whose file it is."""
    with zipfile.ZipFile(path) as archive:
        check_size("it", sum(member.file_size for member in archive.infolist()), path.stat().st_size)

        def read(name: str) -> np.ndarray:
            array = _read_array(archive, name)
            is_stable_baselines_images = name == "obs" and array.dtype.kind == "U"
            return read_images(_image_files(path.parent, array)) if is_stable_baselines_images else array

        arrays = NamedArrays([name.removesuffix(".npy") for name in archive.namelist()], read)
        if all(name in arrays for name in ("obs", "acts", "indices")):
            yield from read_imitation_arrays(arrays)
        else:
            yield from read_steps(
                arrays, observations=observations, actions=actions, max_episode_steps=max_episode_steps
            )


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as stream:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.hasobject:
            raise ValueError(f"its {name} are pickled objects, which are never loaded: save them as arrays of numbers")
        if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"it claims {name} of shape {shape} and type {dtype} in {member.file_size:,} bytes")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def _image_files(folder: Path, stored_paths: np.ndarray) -> list[Path]:
    """The paths are from where the recording was made. The images' own folder lies beside the file."""
    return [file_in(folder, "/".join(PureWindowsPath(path).parts[-2:])) for path in stored_paths.ravel().tolist()]
