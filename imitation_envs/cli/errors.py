"""An error as one line, which names the cause and the place in the user's own code."""

import re
import site
import sysconfig
import traceback
from pathlib import Path

import gymnasium as gym

import imitation_envs
from imitation_envs import experts, wrappers

_SELF_EXPLAINING = (ValueError, TypeError, OSError, RuntimeError, ImportError, gym.error.Error)
_OPTIONS = {  # where the library's advice is Python, the option that does the same
    "VecNormalize.load": "--vec-normalize FILE",
    "trusted=": "--trust",
    "learner_obs=": "--learner-obs",
    "expert_obs=": "--expert-obs",
    "expert=": "--expert",
    "Dataset.load(folder)": "--demonstrations FOLDER",
}
_FRAME = re.compile(r'File "(?P<file>[^"\n]+)", line (?P<line>\d+)(?:, in .*)?\n(?: {4}(?P<code>.*))?')


def describe(error: BaseException) -> str:
    """The error's message and notes, after its type and place if it came from the user's code."""
    words = [_cause(error), *getattr(error, "__notes__", [])]
    options = [option for python, option in _OPTIONS.items() if python in str(error)]
    if options:
        words.append(f"(On the command line: {', '.join(options)})")
    return " ".join(words)


def _cause(error: BaseException) -> str:
    if hasattr(error, "format_message"):  # a mistake in the arguments
        return error.format_message()
    kind, message = type(error).__name__, str(error)
    if frame := _users_frame(error):
        return f"{kind} in {Path(frame['file']).name}, line {frame['line']}: {message or frame['code']}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if not message:
        return f"{kind}. For its traceback, run imitation-envs --debug"
    return message if isinstance(error, _SELF_EXPLAINING) else f"{kind}: {message}"


def _users_frame(error: BaseException) -> re.Match[str] | None:
    """The last line of the user's that the error passed. It is read from text, as a worker's traceback is text."""
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    libraries += [*imitation_envs.__path__, *experts.__path__, *wrappers.__path__]
    for frame in reversed(list(_FRAME.finditer("".join(traceback.format_exception(error))))):
        file = Path(frame["file"])
        in_library = "site-packages" in file.parts or any(file.is_relative_to(library) for library in libraries)
        if file.is_file() and not in_library:
            return frame
    return None
