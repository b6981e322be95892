"""Telling the user how a run is going."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def progress_bar(show: bool | None, total: int, title: str = "Rounds") -> Iterator[Callable[[float, str], None]]:
    """Gives `update(rounds_done, words)`. With `show=None` there is a bar only on a terminal or in a notebook."""
    if show is not False:
        from rich import console, progress

        screen = console.Console(stderr=True)
        show = show or screen.is_terminal or screen.is_jupyter
    if not show:
        yield lambda done, words: None
        return
    columns: Any = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    words_column = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(title, *columns, words_column, console=screen) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, words: bar.update(task, completed=done, description=words)
