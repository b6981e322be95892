"""Copying users' functions, classes and objects, for another process or for a roll-out. Files never go through it.

cloudpickle alone fails on an annotation that names a `TYPE_CHECKING` import, and on Python 3.15's `lazy import`.
"""

import annotationlib
import importlib
import io
import sys
import types
import typing
from pickle import loads
from typing import Any, NoReturn

import cloudpickle

__all__ = ["Pickler", "dumps", "loads"]

_LazyImport = getattr(types, "LazyImportType", ())  # new in Python 3.15


class Pickler(cloudpickle.Pickler):
    """cloudpickle's pickler, for code with lazy annotations and lazy imports too."""

    def reducer_override(self, value: Any) -> Any:
        """How to rebuild a value, as cloudpickle has it, but with annotations as text where they cannot be sent."""
        if isinstance(value, types.FunctionType):
            try:
                return super().reducer_override(value)
            except Exception:  # cloudpickle evaluates annotations, which may raise anything
                return super().reducer_override(_with_text_annotations(value))
        if isinstance(value, annotationlib.ForwardRef):  # a dataclass field's, which holds all its module's globals
            return annotationlib.ForwardRef, (value.__forward_arg__,)
        if isinstance(value, typing.TypeAliasType) and value.__module__ == "__main__":
            return annotationlib.ForwardRef, (value.__name__,)
        if isinstance(value, _LazyImport):
            name = repr(value).split("'")[1]  # it has no attribute that tells
            return _declare_lazy, (_resolved(value), [name])
        if isinstance(value, types.ModuleType):
            submodules = [name for name in getattr(sys, "lazy_modules", ()) if name.startswith(value.__name__ + ".")]
            if submodules:
                return _import_package, (value.__name__, sorted(submodules))
        return super().reducer_override(value)


def dumps(value: object) -> bytes:
    """Pickle a value, with the code of any function or class that the reader could not import."""
    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


def _with_text_annotations(function: types.FunctionType) -> types.FunctionType:
    copy = types.FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
        function.__kwdefaults__,
    )
    for name in ("__qualname__", "__module__", "__doc__", "__dict__"):
        setattr(copy, name, getattr(function, name))
    copy.__annotations__ = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)
    return copy


class _FailedImport:
    """Stands for a lazy import that fails. As in the original, only code that uses it raises."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return _FailedImport, (self._message,)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise ImportError(self._message)

    __getattr__ = __call__


def _resolved(lazy_import: Any) -> object:
    try:
        return lazy_import.resolve()
    except ImportError as error:
        return _FailedImport(str(error))


def _declare_lazy(value: object, names: list[str]) -> object:
    """Return the value, having told this process that the named submodules load on first use."""
    for name in names:
        exec(f"lazy import {name}", {})
    return value


def _import_package(name: str, lazy_submodules: list[str]) -> object:
    return _declare_lazy(importlib.import_module(name), lazy_submodules)
