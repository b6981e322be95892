"""The list of commands, and running one."""

import functools
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from imitation_envs.cli.output import OutputClosed, tell
from imitation_envs.cli.values import expand_home

_COMMANDS = {  # where each one's function is, and its line in the overview
    "demo": ("demo:demo", "See DAgger beat cloning at driving a kart from pixels."),
    "list": ("listing:list_all", "Name the built-in envs, algorithms, learners and experiments."),
    "train": ("train:train", "Train a policy to imitate an expert, and save it."),
    "evaluate": ("evaluate:evaluate", "Score a policy or an expert over whole episodes."),
    "watch": ("watch:watch", "Show a policy, an expert or a dataset: a window, GIF or MP4."),
    "compare": ("compare:compare", "Compare algorithms on equal labels, over several seeds."),
    "export": ("export:export", "Write a policy as one ONNX file, which runs without Python."),
    "play": ("play:play", "Play in a window, recording demonstrations, or teach a learner."),
    "reproduce": ("reproduce:reproduce", "Run an experiment, and write its plots and tables."),
}
_INTERRUPTED = 130  # the status that shells give Ctrl-C


def _overview(
    context: typer.Context, debug: Annotated[bool, typer.Option("--debug", help="Show an error's traceback.")] = False
) -> None:
    """DAgger for any Gymnasium env. Start with: imitation-envs demo"""
    context.obj["debug"] = debug


def _app_for(words: list[str]) -> typer.Typer:
    """Only a command that is named is imported, so that the overview comes at once."""
    help_options = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings=help_options, callback=_overview)
    for name, (place, summary) in _COMMANDS.items():
        function = pkgutil.resolve_name(f"imitation_envs.cli.{place}") if name in words else lambda: None
        app.command(name, short_help=summary)(function)
    return app


def run(arguments: Sequence[str] | None) -> int:
    """Run a command and return its exit status. An error becomes one line on stderr."""
    words = [expand_home(word) for word in (sys.argv[1:] if arguments is None else arguments)]
    switches = {"debug": False}
    command = typer.main.get_command(_app_for(words))
    with warnings.catch_warnings():
        tell_once = functools.cache(tell)  # an env that is made twice warns twice
        warnings.showwarning = lambda message, *where, **more: tell_once(f"Warning: {message}")
        warnings.filterwarnings("ignore", module="sklearn")  # on convergence, which the scores tell better
        warnings.filterwarnings("ignore", "A worker stopped")  # joblib renews one that has grown, between jobs
        try:
            # Calling the app itself would swallow an expert's EOFError or BrokenPipeError.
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
            from imitation_envs.cli.errors import describe

            tell(f"Error: {describe(error)}")
            return getattr(error, "exit_code", 1)
    return 0
