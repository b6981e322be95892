"""An error as one line, which names the cause and the place in the user's own code."""

import re
import site
import sysconfig
import traceback
from os.path import isfile
from pathlib import Path

import gymnasium as gym

import imitation_envs
from imitation_envs import experts, wrappers

_SELF_EXPLAINING = (ValueError, TypeError, OSError, RuntimeError, ImportError, gym.error.Error)
_OURS = [*imitation_envs.__path__, *experts.__path__, *wrappers.__path__]
_OPTIONS = {  # where the library's advice is Python, the option that does the same
    "VecNormalize.load": "--vec-normalize FILE",
    "with_probabilities": "--distil",
    "trusted=": "--trust",
    "learner_obs=": "--learner-obs",
    "expert_obs=": "--expert-obs",
    "expert=": "--expert",
    "Dataset.load(folder)": "--demonstrations FOLDER",
}
_FRAME = re.compile(r'File "(?P<file>[^"\n]+)", line (?P<line>\d+)(?:, in .*)?\n(?: {4}(?P<code>.*))?')


def describe(error: BaseException) -> str:
    """The error's message and notes, after its type and place if it came from the user's code or a library's."""
    notes = [note for note in getattr(error, "__notes__", []) if not _FRAME.search(note)]
    options = [option for python, option in _OPTIONS.items() if python in str(error)]
    if options:
        notes.append(f"On the command line: {', '.join(options)}")
    return " ".join([_cause(error), *(f"({note})" for note in notes)])


def _cause(error: BaseException) -> str:
    if hasattr(error, "format_message"):  # a mistake in the arguments
        return error.format_message()
    kind, message = type(error).__name__, str(error)
    # From the text, as that also has the error's causes and the traceback of a worker.
    frames = [frame for frame in _FRAME.finditer("".join(traceback.format_exception(error))) if isfile(frame["file"])]
    foreign = [frame for frame in frames if not _is_under(frame["file"], _OURS)]
    users = [frame for frame in foreign if not _is_in_library(frame["file"])]
    if not users and isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    comes_from_library = frames and frames[-1] in foreign and not isinstance(error, gym.error.Error)
    if users or comes_from_library:
        frame = (users or foreign)[-1]
        return f"{kind} in {Path(frame['file']).name}, line {frame['line']}: {message or frame['code']}"
    if not message:
        return f"{kind}. For its traceback, run imitation-envs --debug"
    return message if isinstance(error, _SELF_EXPLAINING) else f"{kind}: {message}"


def _is_in_library(file: str) -> bool:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages()]
    return "site-packages" in Path(file).parts or _is_under(file, folders)


def _is_under(file: str, folders: list[str]) -> bool:
    return any(Path(file).is_relative_to(folder) for folder in folders)
