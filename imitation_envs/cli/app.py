"""The list of commands, and what becomes of an error in one."""

import sys
import sysconfig
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import gymnasium as gym
import typer

from imitation_envs.cli.demo import demo
from imitation_envs.cli.evaluate import evaluate
from imitation_envs.cli.listing import list_all
from imitation_envs.cli.output import tell
from imitation_envs.cli.play import play
from imitation_envs.cli.reproduce import reproduce
from imitation_envs.cli.train import train
from imitation_envs.cli.watch import watch

_WORDED = (ValueError, TypeError, OSError, RuntimeError, ImportError, gym.error.Error)  # their message says it all

app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
for _command in (demo, list_all, train, evaluate, watch, play, reproduce):
    app.command(_command.__name__.removesuffix("_all"))(_command)


@app.callback()
def _overview(
    context: typer.Context, debug: Annotated[bool, typer.Option("--debug", help="Show an error's traceback.")] = False
) -> None:
    """DAgger for any Gymnasium env. Start with: imitation-envs demo"""
    context.obj["debug"] = debug


def run(arguments: Sequence[str] | None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    switches = {"debug": False}
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *where, **more: tell(f"Warning: {message}")
        warnings.filterwarnings("ignore", module="sklearn")  # on convergence, which the scores tell better
        warnings.filterwarnings("ignore", "A worker stopped")  # joblib renews one that has grown, between jobs
        try:
            return app(arguments or ["--help"], prog_name="imitation-envs", standalone_mode=False, obj=switches) or 0
        except Exception as error:
            if switches["debug"]:
                raise
            tell("Error: " + " ".join(filter(None, [_describe(error), *getattr(error, "__notes__", [])])))
            return getattr(error, "exit_code", 1)


def _describe(error: Exception) -> str:
    if hasattr(error, "format_message"):  # a mistake in the arguments
        return error.format_message()
    place = _users_line(error)
    if isinstance(error, OSError) and error.filename and not place:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, _WORDED) and not place else f"{type(error).__name__}{place}: {error}"


def _users_line(error: Exception) -> str:
    """Where the error left the user's own code, if it passed through any."""
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file, module = Path(frame.f_code.co_filename), frame.f_globals.get("__name__", "")
        if file.is_file() and not module.startswith("imitation_envs.") and not any(map(file.is_relative_to, libraries)):
            return f" in {file.name}, line {line}"
    return ""
