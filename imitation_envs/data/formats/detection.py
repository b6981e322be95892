"""Telling by its content which tool wrote a file or a folder, and reading it."""

import contextlib
import inspect
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from imitation_envs.data.formats.choosing import Choices
from imitation_envs.data.formats.csv import read_csv
from imitation_envs.data.formats.episodes import dataset_of
from imitation_envs.data.formats.hdf5 import read_hdf5
from imitation_envs.data.formats.imitation import arrow_folders, read_imitation_folder
from imitation_envs.data.formats.lerobot import INFO, read_lerobot
from imitation_envs.data.formats.npz import read_npz
from imitation_envs.data.tables import Tables
from imitation_envs.storage.archive import reading

type Reader = Callable[..., Any]
"""A generator of recordings, given a path and its format's keywords."""

_LONGEST_CAUSE = 600  # characters. A library may quote a great deal of a damaged file
_ZIP, _HDF5 = b"PK", b"\x89HDF"
# How files begin that cannot be read, and what to say of each.
_REFUSED = {
    pickle.PROTO: "it is a pickle, which could run code: load it yourself if you trust it, and use Dataset.from_arrays",
    b"\x93NUMPY": "it holds one array: save observations and actions together with numpy.savez",
    b"PAR1": "it is one Parquet file: name the LeRobot dataset's folder, or read it and use Dataset.from_arrays",
    b"\xff\xff\xff\xff": "it is one Arrow file: name the folder that it is in",
    b"\x1f\x8b": "it is compressed with gzip: unpack it",
}


def find_reader(path: Path) -> Reader | None:
    """The reader for another tool's file or folder. None for one of ours, or for one that only ours could be."""
    if path.is_dir():
        if (path / INFO).is_file():
            return read_lerobot
        return read_imitation_folder if arrow_folders(path) else None
    with open(path, "rb") as file:
        start = file.read(8)
    with reading(path, "dataset"):
        if not start:
            raise ValueError("it is empty, or was cut short")
        if start.startswith(_ZIP) and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                names = archive.namelist()
            if "[Content_Types].xml" in names:
                raise ValueError("it is a spreadsheet or another Office file: save it as CSV")
            return read_npz if all(name.endswith(".npy") for name in names) else None
        for prefix, reason in _REFUSED.items():
            if start.startswith(prefix):
                raise ValueError(reason)
    if start.startswith(_ZIP + b"\x03\x04") or len(start) < 4:
        return None  # it is cut short
    return read_hdf5 if start.startswith(_HDF5) else read_csv


def load_with[Loaded: Tables](reader: Reader, path: Path, kind: type[Loaded], keywords: Choices) -> Loaded:
    """Whatever is wrong with the content becomes a `ValueError` of one line that names the file."""
    known = list(inspect.signature(reader).parameters)[1:]
    for name in keywords:
        if name not in known:
            raise TypeError(f"{path} takes no keyword {name}; its format takes {', '.join(known) or 'none'}")
    try:
        with reading(path, "dataset"), contextlib.closing(reader(path, **keywords)) as recordings:
            return dataset_of(recordings, kind)
    except MemoryError:
        raise ValueError(f"cannot load {path} as a dataset: it claims more than fits in memory") from None
    except ValueError as error:
        line = str(error).replace("\n", " ")[: len(str(path)) + _LONGEST_CAUSE]
        raise ValueError(line) from error.__cause__
