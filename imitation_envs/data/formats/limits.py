"""What a file from elsewhere may ask of us: how much memory, and which other files."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

_MOST_COMPRESSION = 2000  # zip's and gzip's best is about 1,000 to 1
_ALWAYS_ALLOWED = 1 << 26  # bytes


def check_size(what: str, claimed: int, stored: int | None = None) -> None:
    """Refuse `claimed` bytes if the `stored` ones cannot unpack to that, or if they would fill half the memory."""
    if claimed <= _ALWAYS_ALLOWED:
        return
    if stored is not None and claimed > _MOST_COMPRESSION * stored:
        raise ValueError(f"{what} claims to hold {claimed:,} bytes, but has only {stored:,}")
    import psutil

    memory = psutil.virtual_memory().total
    if claimed > memory // 2:
        raise ValueError(
            f"{what} would take {claimed / 1e9:,.1f} GB, over half of the {memory / 1e9:,.1f} GB of memory: "
            "choose fewer keys with observations="
        )


def file_in(folder: Path, name: str) -> Path:
    """A file that another one names. It must be there, and inside the folder."""
    path = Path(os.path.abspath(folder / name))
    if not path.is_relative_to(os.path.abspath(folder)):
        raise ValueError(f"it names the file {name}, which lies outside its folder")
    if not path.is_file():
        raise ValueError(f"its file {name} is missing")
    return path


@contextlib.contextmanager
def naming(name: object) -> Iterator[None]:
    """Say which file of a folder a library could not read."""
    try:
        yield
    except Exception as error:
        if type(error) is ValueError and str(name) in str(error):
            raise
        raise ValueError(
            f"its file {name} is cut short or damaged ({str(error).strip().partition('\n')[0]})"
        ) from error
