"""Arguments that several commands share, and reading the values that people type."""

import ast
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

SOURCES = "oracle (the env's own), module:function, a run's folder, a policy file, or an SB3 file with --trust"

Env = Annotated[str, Argument(metavar="ENV", help="A Gymnasium id, or module:id. Ours need no namespace.")]
EnvSettings = Annotated[
    list[str] | None, Argument(metavar="KEY=VALUE", help="The env's arguments, such as obs_size=19,25.")
]
Policy = Annotated[str, Option(metavar="SOURCE", help=f"Who plays: {SOURCES}.")]
Skill = Annotated[float, Option(min=0, max=1, help="Below 1, the oracle has a systematic flaw.")]
VecNormalize = Annotated[Path | None, Option(help="An SB3 file's VecNormalize statistics. A pickle: it runs code.")]
Trust = Annotated[bool, Option("--trust", help="Load an SB3 file. Those are pickles, and run code as they load.")]
Seed = Annotated[int, Option(min=0, max=2**31, help="Fixes every random choice.")]
Keys = Annotated[
    list[str] | None,
    Option("--key", metavar="KEY=ACTION", help="Bind a key, as in left=0, left+space=3 or none=1. Repeat it."),
]
Fps = Annotated[int | None, Option(min=1, max=1000, help="Steps a second. By default, a pace that suits the env.")]
StepsPerRound = Annotated[int, Option(min=1, help="The learner is fitted again after this many.")]
TestEpisodes = Annotated[int | None, Option(min=0, help="To test the result on. By default 20, or every word.")]
Demonstrations = Annotated[
    str | None,
    Option(metavar="SOURCE", help="Labels to start from: a run's folder, a dataset file, an .npz or a Minari id."),
]
RunFolder = Annotated[
    Path | None, Option(file_okay=False, help="The run's folder. By default one in runs/, named by the settings.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def value_of(text: str) -> Any:
    """A Python literal, such as 3, 19,25 or false; anything else is a string."""
    words = {"true": True, "false": False, "none": None, "null": None}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except ValueError, TypeError, SyntaxError, MemoryError, RecursionError:
        return text


def settings_of(pairs: list[str] | None) -> dict[str, Any]:
    settings = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not (key and equals):
            raise ValueError(f"expected KEY=VALUE with no spaces round the =, not {pair!r}")
        if key in settings:
            raise ValueError(f"{key} is given twice: keep one")
        settings[key] = value_of(text)
    return settings


def check_choice(option: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise ValueError(f"{option} must be one of {', '.join(choices)}, not {value!r}")
