"""Public names that are imported on first use, which keeps start-up quick; and what a missing extra says."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from typing import Any

# A module or folder of ours with one of these names cannot be imported without that library.
_FRAMEWORKS = {"sb3": "stable_baselines3", "torch": "torch"}
# What cannot be installed on Python 3.15, and the library at fault. pyproject.toml leaves these out there.
_NO_BUILD = {"h5py": "h5py", "minari": "h5py", "onnxruntime": "onnxruntime", "ray": "ray"}


def lazy_names(
    package: str, modules: dict[str, str], submodules: Sequence[str] = ()
) -> tuple[Callable[[str], Any], list[str]]:
    """A package's `__getattr__` and `__all__`. From now on, `dir(package)` lists its public names.

    `modules` says which submodule holds each name, and `submodules` are those that are public themselves.
    A name whose extra is missing is not listed, so that `help()` and `import *` work. Using it says what to install.
    """

    def get_name(name: str) -> Any:
        if name in submodules:
            return importlib.import_module(f"{package}.{name}")
        if name in modules:
            return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    def list_names() -> list[str]:
        special = [name for name in namespace if name.startswith("__")]
        return sorted({*available, *namespace["__all__"], *special})

    available = [name for name, module in modules.items() if _can_import(module)] + list(submodules)
    namespace = vars(sys.modules[package])
    namespace["__dir__"] = list_names
    return get_name, available


def require(module: str, extra: str) -> None:
    """If an optional dependency is missing, raise a `ModuleNotFoundError` that says in one line how to get it."""
    if _is_installed(module):
        return
    advice = f"reinstall imitation-envs with the {extra} extra, as in pip install '.[{extra}]'"
    if module in _NO_BUILD and sys.version_info >= (3, 15):
        advice = f"{_NO_BUILD[module]} has no build for Python 3.15 yet, so use Python 3.14 and {advice}"
    raise ModuleNotFoundError(f"this needs {module}: {advice}", name=module)


def _is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _can_import(our_module: str) -> bool:
    return all(_is_installed(_FRAMEWORKS[part]) for part in our_module.split(".") if part in _FRAMEWORKS)
