"""The list of commands, and running one."""

import functools
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from imitation_envs.cli import errors
from imitation_envs.cli.compare import compare
from imitation_envs.cli.demo import demo
from imitation_envs.cli.evaluate import evaluate
from imitation_envs.cli.export import export
from imitation_envs.cli.listing import list_all
from imitation_envs.cli.output import OutputClosed, tell
from imitation_envs.cli.play import play
from imitation_envs.cli.reproduce import reproduce
from imitation_envs.cli.train import train
from imitation_envs.cli.values import expand_home
from imitation_envs.cli.watch import watch

_COMMANDS = {
    "demo": demo,
    "list": list_all,
    "train": train,
    "evaluate": evaluate,
    "watch": watch,
    "compare": compare,
    "export": export,
    "play": play,
    "reproduce": reproduce,
}
_INTERRUPTED = 130  # the status that shells give Ctrl-C

app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)


@app.callback()
def _overview(
    context: typer.Context, debug: Annotated[bool, typer.Option("--debug", help="Show an error's traceback.")] = False
) -> None:
    """DAgger for any Gymnasium env. Start with: imitation-envs demo"""
    context.obj["debug"] = debug


def run(arguments: Sequence[str] | None) -> int:
    """Run a command and return its exit status. An error becomes one line on stderr."""
    words = [expand_home(word) for word in (sys.argv[1:] if arguments is None else arguments)]
    switches = {"debug": False}
    command = typer.main.get_command(app)
    with warnings.catch_warnings():
        tell_once = functools.cache(tell)  # an env that is made twice warns twice
        warnings.showwarning = lambda message, *where, **more: tell_once(f"Warning: {message}")
        warnings.filterwarnings("ignore", module="sklearn")  # on convergence, which the scores tell better
        warnings.filterwarnings("ignore", "A worker stopped")  # joblib renews one that has grown, between jobs
        try:
            # Calling `app` itself would swallow an expert's EOFError or BrokenPipeError.
            with command.make_context("imitation-envs", words or ["--help"], obj=switches) as context:
                command.invoke(context)
        except typer.Exit as stop:
            return stop.exit_code
        except KeyboardInterrupt:
            return _INTERRUPTED
        except OutputClosed:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails to flush it at exit
            return 1
        except (Exception, SystemExit) as error:
            if switches["debug"]:
                raise
            tell(f"Error: {errors.describe(error)}")
            return getattr(error, "exit_code", 1)
    return 0
