"""Public names that are imported on first use, which keeps start-up quick."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any


def lazy_names(package: str, modules: dict[str, str]) -> tuple[Callable[[str], Any], list[str]]:
    """A package's `__getattr__` and `__all__`, from the submodule that holds each name."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return find, list(modules)


def require(module: str, extra: str) -> None:
    """Say in one line what to install when an optional dependency is missing."""
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(
            f"this needs {module}: reinstall imitation-envs with the {extra} extra, as in pip install '.[{extra}]'",
            name=module,
        )
