"""Following the names in a function's text to the values that they stand for, without running any code."""

import argparse
import contextlib
import functools
import inspect
import types
from typing import Any

from imitation_envs.common.libraries import library_of
from imitation_envs.training.checkpoint.identity.objects import MISSING, attributes_of, is_env
from imitation_envs.training.checkpoint.identity.source import Source

_LAZY_IMPORT = getattr(types, "LazyImportType", ())  # from Python 3.15


def is_users(value: object) -> bool:
    """Whether the attributes of this object, class, module or function are the user's own."""
    if isinstance(value, types.SimpleNamespace | argparse.Namespace):
        return True
    return not library_of(value if isinstance(value, type | types.ModuleType | types.FunctionType) else type(value))


def methods_of(value: object, names: tuple[str, ...]) -> list[types.FunctionType]:
    """Every definition of these methods that the user wrote; of an env, a library's too."""
    kinds = [kind for kind in type(value).__mro__ if is_env(value) or not library_of(kind)]
    found = [inspect.unwrap(vars(kind)[name]) for kind in kinds for name in names if name in vars(kind)]
    return [method for method in found if inspect.isfunction(method) and method.__code__.co_argcount]


def member_of(owner: Any, key: str | int) -> Any:
    """`owner.key` or `owner[key]`. A property comes as a method, and what lies inside a library is `MISSING`."""
    if isinstance(owner, dict):
        return dict.get(owner, key, MISSING)
    if isinstance(owner, list):
        return owner[int(key)] if key in range(len(owner)) else MISSING
    if isinstance(owner, tuple) and key in getattr(owner, "_fields", ()):
        return getattr(owner, str(key))
    if not isinstance(key, str) or not (is_users(owner) or is_env(owner)):
        return MISSING
    kind = owner if isinstance(owner, type) else type(owner)
    declared = inspect.getattr_static(kind, key, MISSING)
    match declared:
        case staticmethod() | classmethod():
            return declared.__get__(None, kind)
        case property(fget=getter) | functools.cached_property(func=getter):
            declared = getter
        case _ if key in attributes_of(owner):
            return _imported(attributes_of(owner)[key])
    if not inspect.isfunction(declared):
        return declared
    method = inspect.unwrap(declared)
    return MISSING if library_of(method) and not is_env(owner) else types.MethodType(method, owner)


def closure_of(function: types.FunctionType) -> dict[str, Any]:
    """The variables that a function keeps from the one that made it."""
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # it has no value yet
            variables[name] = cell.cell_contents
    return variables


def scope_of(function: types.FunctionType, source: Source) -> dict[str, Any]:
    """The globals, closure and default arguments that the user's function names."""
    if library_of(function):
        return {}
    names = {str(chain[0]) for chain in source.reads + source.writes} - source.local_names
    module = {name: _imported(function.__globals__[name]) for name in names if name in function.__globals__}
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ())))
    return module | closure_of(function) | defaults | (function.__kwdefaults__ or {})


def _imported(value: Any) -> Any:
    """What a `lazy import` stands for, so that a name means the same before its first use and after."""
    try:
        return value.resolve() if isinstance(value, _LAZY_IMPORT) else value
    except ImportError:
        return MISSING
