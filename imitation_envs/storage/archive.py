"""The container under every saved file: an uncompressed zip of a JSON manifest and NumPy arrays."""

import contextlib
import json
import math
import os
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from imitation_envs.storage.atomic import replacing
from imitation_envs.storage.spaces import MOST_NUMBERS

VERSION = 1
FilePath = str | os.PathLike[str]
Arrays = dict[str, np.ndarray]

_MANIFEST = "manifest.json"
_FORMAT = "imitation-envs "
_BLOCK = 1 << 20  # bytes that are read at a time


def write_archive(path: FilePath, kind: str, manifest: dict[str, Any], arrays: Arrays) -> None:
    """Write the file whole or not at all. The same content gives the same bytes."""
    text = json.dumps(header(kind, manifest))
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def read_archive(path: FilePath, kind: str) -> tuple[dict[str, Any], Arrays]:
    """What `write_archive` was given. The arrays own their memory, and together are no larger than the file."""
    with open(path, "rb") as file, reading(path, kind):
        if not zipfile.is_zipfile(file):
            raise ValueError("it is cut short, or was not saved by imitation-envs")
        with zipfile.ZipFile(file) as archive:
            if "policy.pth" in archive.namelist():
                raise ValueError("it is a Stable-Baselines3 model, which its own class loads, as in PPO.load(path)")
            if _MANIFEST not in archive.namelist():
                raise ValueError("it was not saved by imitation-envs")
            size = os.fstat(file.fileno()).st_size
            _check_sizes([archive.getinfo(_MANIFEST)], size)
            manifest = json.loads(archive.read(_MANIFEST))
            check_format(manifest, kind)  # first, as a newer version may store the rest in another way
            _check_sizes(archive.infolist(), size)
            members = [member for member in archive.infolist() if member.filename != _MANIFEST]
            return manifest["content"], {
                member.filename.removesuffix(".npy"): _read_array(archive, member) for member in members
            }


@contextlib.contextmanager
def reading(source: object, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong with a file's content into one ValueError that names the file."""
    try:
        yield
    except ModuleNotFoundError, MemoryError:
        raise
    except Exception as error:
        reason = error if type(error) is ValueError else f"it is damaged ({type(error).__name__}: {error})"
        raise ValueError(f"cannot load {source} as a {kind}: {reason}") from error


def header(kind: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"format": _FORMAT + kind, "version": VERSION, "content": content}


def check_format(manifest: dict[str, Any], kind: str) -> None:
    found = str(manifest.get("format"))
    if not found.startswith(_FORMAT):
        raise ValueError("it was not saved by imitation-envs")
    if found != _FORMAT + kind:
        raise ValueError(f"it holds a {found.removeprefix(_FORMAT)}")
    if manifest["version"] > VERSION:
        raise ValueError(
            f"it has the newer format version {manifest['version']}, and this imitation-envs reads up to version "
            f"{VERSION}: upgrade imitation-envs"
        )


def _check_sizes(members: list[zipfile.ZipInfo], size: int) -> None:
    """Refuse a zip of `size` bytes that would unpack to more."""
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("its members are compressed, which ours never are: zip them again with zip -0")
    if (claimed := sum(member.file_size for member in members)) > size:
        raise ValueError(f"it claims to hold {claimed:,} bytes, but has only {size:,}")


def _array_header(stream: IO[bytes], size: int) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, Fortran order and dtype at the start of a .npy of `size` bytes, if they account for the rest."""
    npy.read_magic(stream)
    shape, fortran, dtype = npy.read_array_header_1_0(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded")
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes != size - stream.tell() or (nbytes == 0 and math.prod(filter(None, shape)) > MOST_NUMBERS):
        raise ValueError(f"it claims an array of shape {shape} and type {dtype} in {size:,} bytes")
    return shape, fortran, dtype


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        shape, fortran, dtype = _array_header(stream, member.file_size)
        array = np.empty(shape, dtype, "F" if fortran else "C")
        raw = array.ravel("K").view(np.uint8).data
        for start in range(0, len(raw), _BLOCK):
            raw[start : start + _BLOCK] = stream.read(_BLOCK)
    return array
