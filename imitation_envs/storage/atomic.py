"""Writing a file whole or not at all, and keeping a folder to one run."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the path's place once it is complete. Until then, what was there stays."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, f"could not write the file ({error.strerror or error})", str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def held(lock_file: Path) -> contextlib.AbstractContextManager[Any]:
    """Lock a run's folder, or refuse. The lock goes with the context, or with the process."""
    import filelock

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout:
        raise RuntimeError(f"{lock_file.parent} is in use by a run that is still going") from None
