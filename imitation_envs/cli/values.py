"""Reading the values that people type: `KEY=VALUE` settings, files, `~`, and names from a list."""

import ast
import contextlib
import inspect
import json
import os
import re
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_WORDS_OR_TEXT = {"yes": True, "on": True, "no": False, "off": False, "inf": np.inf, "nan": np.nan}
_ONLY_FOR_FLAGS = {"y": True, "t": True, "enabled": True, "n": False, "f": False, "disabled": False}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})*,0\d\d(,\d{3})*")  # 10,000 is one number, but 100,100 is a pair
_NOT_A_LITERAL = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)


def expand_home(argument: str) -> str:
    """Expand `~` wherever a path may begin. A shell leaves it alone in `--out=~/run`, or in quotes."""
    return re.sub(r"(?:^|(?<=[=@]))~[^=]*$", lambda path: os.path.expanduser(path[0]), argument)


def value_of(text: str, default: object = None) -> Any:
    """A number, a word such as `no` or `none`, a Python or JSON literal, or else the text itself.

    The setting's `default` tells what is expected: where that is text, `off` stays text.
    """
    words = _WORDS if isinstance(default, str) else _WORDS | _WORDS_OR_TEXT
    if isinstance(default, bool):
        words = words | _ONLY_FOR_FLAGS
    if _THOUSANDS.fullmatch(text):
        return int(text.replace(",", ""))
    if text.isdecimal() and not isinstance(default, str):  # Python's own syntax refuses 007
        return int(text)
    with contextlib.suppress(*_NOT_A_LITERAL):
        tree = ast.parse(text.strip(), mode="eval")
        is_bracketed = text.lstrip().startswith(("[", "(", "{"))
        return ast.literal_eval(_BareWords(words, others_are_text=is_bracketed).visit(tree))
    return text


class _BareWords(ast.NodeTransformer):
    """Gives words without quotes a value. A shell turns `["a","b"]` into `[a,b]`, so in brackets any word is text."""

    def __init__(self, words: Mapping[str, Any], others_are_text: bool) -> None:
        self._words = words
        self._others_are_text = others_are_text

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id.lower() in self._words:
            return ast.Constant(self._words[node.id.lower()])
        return ast.Constant(node.id) if self._others_are_text else node


def content_of(path: Path) -> Any:
    """What a .json, .npy or .csv file holds, as plain values; the text of any other file."""
    try:
        match path.suffix.lower():
            case ".json":
                return json.loads(path.read_bytes())
            case ".npy":
                return np.load(path, allow_pickle=False).tolist()
            case ".csv":
                return np.loadtxt(path, delimiter=",", encoding="utf-8-sig").tolist()
            case _:
                return path.read_text(encoding="utf-8-sig")
    except (ValueError, EOFError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def settings_of(pairs: Iterable[str] | None, defaults: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """`KEY=VALUE` words as keywords. `KEY=@FILE` gives the file's content. `defaults` tell what each key expects."""
    settings = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not (key and equals):
            raise ValueError(f"expected KEY=VALUE with no spaces round the =, not {pair!r}")
        if key in settings:
            raise ValueError(f"{key} is given twice: keep one")
        default = (defaults or {}).get(key)
        value = content_of(Path(text[1:])) if text.startswith("@") else value_of(text, default)
        if isinstance(default, bool) and value == text:  # any text would count as true
            raise ValueError(f"{key} must be yes or no, not {text!r}. To pass text, quote it twice: \"{key}='{text}'\"")
        settings[key] = value
    return settings


def defaults_of(function: Callable[..., Any], with_required: bool = False) -> dict[str, Any]:
    """The keywords of a function or class that have a default. `with_required` adds the others, as None."""
    defaults = {}
    for name, parameter in inspect.signature(function, annotation_format=Format.STRING).parameters.items():
        if parameter.default is not parameter.empty:
            defaults[name] = parameter.default
        elif with_required:
            defaults[name] = None
    return defaults


def one_of(option: str, typed: str, choices: Iterable[str]) -> str:
    """The choice that was typed, whatever its capitals, hyphens and underscores."""

    def letters(name: str) -> str:
        return re.sub("[-_]", "", name.lower())

    for choice in choices:
        if letters(choice) == letters(typed):
            return choice
    raise ValueError(f"{option} must be one of {', '.join(choices)}, not {typed!r}")
