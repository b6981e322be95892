"""Telling the user's own code from that of libraries."""

import inspect
import sys
from pathlib import PurePath


def library_of(value: object) -> str | None:
    """The installed package that defines a module, a function or a class. None if it is the user's own code."""
    if inspect.isfunction(value):
        module = value.__globals__.get("__name__", "")
    else:
        module = value.__name__ if inspect.ismodule(value) else value.__module__
    package = str(module).partition(".")[0]
    if package == "imitation_envs" or package in sys.stdlib_module_names:
        return package
    folders = PurePath(getattr(sys.modules.get(package), "__file__", None) or "").parts
    return package if package != "__main__" and {"site-packages", "dist-packages"} & set(folders) else None
