"""Writing a file whole or not at all, and keeping a folder to one run."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the path's place once it is complete. Until then, what was there stays."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with writing(path):
            with open(partial, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, path)
        sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name this file in any error of the disk."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"could not write the file ({error.strerror or error})", str(path)) from error


def sync_folder(folder: Path) -> None:
    """Make the folder's new names outlast a power cut, where the system can: Windows and some mounts cannot."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def held(lock_file: Path) -> contextlib.AbstractContextManager[object]:
    """Lock a run's folder, or refuse. The lock goes with the context, or with the process."""
    import filelock

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout:
        raise RuntimeError(f"{lock_file.parent} is in use by a run that is still going") from None
