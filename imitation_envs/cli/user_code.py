"""Importing what the user names as `module:name` or `path/to/file.py:name`."""

import functools
import hashlib
import importlib
import importlib.util
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

_NAMED = re.compile(r"(?P<module>[\w.-]+|.+\.py|.+[/\\][\w-]+):(?P<name>[\w./-]+)")


def is_named(source: str) -> bool:
    """Whether this has the form `module:name` or `file.py:name`, and is no file's name."""
    return bool(_NAMED.fullmatch(source)) and not os.path.exists(source)


def module_of(source: str) -> ModuleType:
    """Import the module of a `module:name`. The current folder is searched first, as `python` would."""
    module = source.rpartition(":")[0]
    search_first(Path.cwd())
    if module.endswith(".py") or "/" in module or os.sep in module:
        return _import_file(Path(module.removesuffix(".py") + ".py"))
    if Path(module + ".py").is_file():
        return _import_file(Path(module + ".py"))
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):  # it is there, and imports something that is not
            raise
        raise ValueError(f"there is no module {module}: name its file, as in path/to/{module}.py:NAME") from None


def find(source: str) -> Any:
    """The object that a `module:name` stands for."""
    module, _, name = source.rpartition(":")
    imported = module_of(source)
    try:
        return functools.reduce(getattr, name.split("."), imported)
    except AttributeError as error:
        if error.name not in name.split("."):
            raise
        raise ValueError(f"the module {module} defines no {name}") from None


def file_digest(source: str) -> str | None:
    """A digest of the file that a `module:name` comes from; None for any other name."""
    file = getattr(module_of(source), "__file__", None) if is_named(source) else None
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if file else None


def search_first(folder: Path) -> None:
    """Let modules be imported from this folder."""
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _import_file(path: Path) -> ModuleType:
    """Import a file so that it finds its neighbours and its package, and so that a worker can import it too."""
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    path = Path(os.path.abspath(path))
    name, folder = path.stem, path.parent
    while (folder / "__init__.py").is_file() and folder != Path.cwd():
        name, folder = f"{folder.name}.{name}", folder.parent
    search_first(folder)
    if _imports_as(name, path):
        return importlib.import_module(name)
    return _import_under_another_name(path)


def _imports_as(name: str, path: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except ImportError, ValueError:
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == path.resolve())


def _import_under_another_name(path: Path) -> ModuleType:
    """For a file whose own name is taken, such as `random.py`. Workers are sent its code, as they cannot import it."""
    import cloudpickle

    name = re.sub(r"\W", "_", f"{path.parent.name}_{path.stem}_py")
    if getattr(sys.modules.get(name), "__file__", None) != str(path):
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        cloudpickle.register_pickle_by_value(module)
    return sys.modules[name]
