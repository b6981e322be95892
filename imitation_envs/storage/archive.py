"""The container under every saved file: an uncompressed zip of a JSON manifest and NumPy arrays."""

import contextlib
import json
import math
import os
import struct
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from imitation_envs.storage.atomic import replacing
from imitation_envs.storage.spaces import MOST_NUMBERS

VERSION = 2
type FilePath = str | os.PathLike[str]
type Arrays = dict[str, np.ndarray]

_MANIFEST = "manifest.json"
_FORMAT = "imitation-envs "
_BLOCK = 1 << 20  # bytes that are read at a time
_MAPPED_FROM = 1 << 27  # bytes of an array that may stay on disk


class NewerFormat(ValueError):
    """A file was written by a later release."""


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays under longer names, so that several groups can share a file."""
    return {prefix + name: array for name, array in arrays.items()}


def section(prefix: str, arrays: Arrays) -> Arrays:
    """Undo `prefixed`."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def write_archive(
    path: FilePath, kind: str, manifest: dict[str, Any], arrays: Mapping[str, np.ndarray | list[np.ndarray]]
) -> None:
    """Write the file whole or not at all. The same content gives the same bytes. A list is the blocks of one array."""
    text = json.dumps(header(kind, manifest))
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                if isinstance(array, list):
                    _write_blocks(member, array)
                else:
                    npy.write_array(member, array, allow_pickle=False)


def _write_blocks(member: IO[bytes], blocks: list[np.ndarray]) -> None:
    shape = (sum(map(len, blocks)), *blocks[0].shape[1:])
    description = {"descr": npy.dtype_to_descr(blocks[0].dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(member, description)
    for block in blocks:
        member.write(np.ascontiguousarray(block).reshape(-1).view(np.uint8).data)


def read_archive(path: FilePath, kind: str, *, map_large: bool = False) -> tuple[dict[str, Any], Arrays]:
    """What `write_archive` was given, with the format's `version` in the manifest.

    Together the arrays are no larger than the file. With `map_large`, very large ones are read-only maps of it.
    """
    with _opened(path, kind) as (file, archive, content):
        arrays = {}
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            if map_large and member.file_size >= _MAPPED_FROM:
                arrays[name] = _map_array(archive, member, file)
            elif member.filename != _MANIFEST:
                arrays[name] = _read_array(archive, member)
        return content, arrays


def read_content(path: FilePath, kind: str) -> dict[str, Any]:
    """The manifest alone, as `read_archive` gives it."""
    with _opened(path, kind) as (_, _, content):
        return content


@contextlib.contextmanager
def _opened(path: FilePath, kind: str) -> Iterator[tuple[IO[bytes], zipfile.ZipFile, dict[str, Any]]]:
    with open(Path(path).expanduser(), "rb") as file, reading(path, kind):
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
            yield file, archive, {"version": manifest["version"]} | manifest["content"]


@contextlib.contextmanager
def reading(source: object, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong with a file's content into one ValueError that names the file."""
    try:
        yield
    except ModuleNotFoundError, MemoryError:
        raise
    except Exception as error:
        reason = (
            error if type(error) in (ValueError, NewerFormat) else f"it is damaged ({type(error).__name__}: {error})"
        )
        raise ValueError(f"cannot load {source} as a {kind}: {reason}") from error


def header(kind: str, content: dict[str, Any]) -> dict[str, Any]:
    """A manifest with this content, in today's format."""
    return {"format": _FORMAT + kind, "version": VERSION, "content": content}


def check_format(manifest: dict[str, Any], kind: str) -> None:
    """Raise unless this release can read the manifest as a file of this kind."""
    found = str(manifest.get("format"))
    if not found.startswith(_FORMAT):
        raise ValueError("it was not saved by imitation-envs")
    if found != _FORMAT + kind:
        raise ValueError(f"it holds a {found.removeprefix(_FORMAT)}")
    if manifest["version"] > VERSION:
        raise NewerFormat(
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


def _map_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, file: IO[bytes]) -> np.ndarray:
    with archive.open(member) as stream:
        shape, fortran, dtype = _array_header(stream, member.file_size)
        array_header = stream.tell()
        while stream.read(_BLOCK):  # at its end, zipfile compares the checksum
            pass
    file.seek(member.header_offset)
    local_header = struct.Struct("<26xHH")  # it ends in the lengths of the name and the extra field that follow it
    start = member.header_offset + local_header.size + sum(local_header.unpack(file.read(local_header.size)))
    return np.memmap(file, dtype, "r", start + array_header, shape, "F" if fortran else "C")
