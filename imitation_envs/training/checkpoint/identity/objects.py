"""Looking into any Python value without running its code: whose it is, what it holds, and what it was given."""

import annotationlib
import contextlib
import enum
import functools
import inspect
import logging
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.common.libraries import library_of
from imitation_envs.learning.policy import Policy
from imitation_envs.training.checkpoint.identity.source import digest

MISSING = inspect.Parameter.empty
_LONGEST_TEXT = 80  # characters that a message may show of one value
_DEEPEST = 10  # objects within objects


def is_a(value: object, class_name: str) -> bool:
    """`isinstance` by a class's name, which needs no import of its library."""
    return any(kind.__name__ == class_name for kind in type(value).__mro__)


def is_env(value: object) -> bool:
    """Whether it is an env of any kind."""
    return isinstance(value, gym.Env | gym.vector.VectorEnv) or is_a(value, "VecEnv")


def is_network(value: object) -> bool:
    """Whether it is a torch module."""
    return is_a(value, "Module") and hasattr(type(value), "named_modules")


def attributes_of(value: object) -> dict[str, Any]:
    """What an object holds, in slots too."""
    attributes = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        slots = vars(kind).get("__slots__", ())
        attributes |= {name: getattr(value, name) for name in slots if name[:2] != "__" and hasattr(value, name)}
    return attributes


def parameters_of(kind: Any) -> dict[str, Any]:
    """The parameters of a class, and of the bases that it hands keywords on to, each with its default."""
    defaults: dict[str, Any] = {}
    for base in kind.__mro__:
        if inspect.isfunction(vars(base).get("__init__")):
            # The annotations may name what was never imported.
            signature = inspect.signature(base.__init__, annotation_format=annotationlib.Format.FORWARDREF)
            parameters = list(signature.parameters.values())[1:]
            defaults = {one.name: one.default for one in parameters if one.kind != one.VAR_KEYWORD} | defaults
            if not any(one.kind == one.VAR_KEYWORD for one in parameters):
                break
    return defaults


def as_text(value: Any) -> str | None:
    """Plain data as text that is the same in every process and release. None for anything else."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, enum.Enum):
        text = value.name
    elif isinstance(value, str | bytes | int | float | complex | range | slice | None):
        text = repr(value)
    elif isinstance(value, os.PathLike | np.dtype):
        text = repr(str(value))
    elif isinstance(value, type | types.ModuleType | np.ufunc):
        text = value.__name__
    elif isinstance(value, list | tuple | set | frozenset):
        items = [text for text in map(as_text, value) if text is not None]
        if len(items) < len(value):
            return None
        text = f"[{', '.join(sorted(items) if isinstance(value, set | frozenset) else items)}]"
    elif isinstance(value, np.ndarray) or is_a(value, "NDFrame") or is_a(value, "Tensor"):
        return _array_as_text(value)
    else:
        return None
    return text if len(text) <= _LONGEST_TEXT else f"<data {digest(text)}>"


def _array_as_text(value: Any) -> str | None:
    array = np.asarray(value.detach().cpu().double() if hasattr(value, "detach") else value)
    if array.dtype.names:  # the padding between fields holds anything
        return as_text([array[name] for name in array.dtype.names])
    if array.size <= 8 or array.dtype == object:
        return as_text(array.tolist()) or f"<array {array.shape}>"
    return f"<array {digest(array.tobytes())}>"


def has_weights(value: object) -> bool:
    """Whether its class, or a base of the user's class, comes from a library that may keep arrays in it."""
    libraries = {library_of(kind) for kind in type(value).__mro__} - {None, *sys.stdlib_module_names}
    return bool(libraries if library_of(type(value)) else libraries - {"imitation_envs"})


def weights_of(model: Any) -> str:
    """A digest of the arrays inside a library's object, such as a fitted model."""
    return digest("".join(_weights(model, {}, _DEEPEST)))


def _weights(value: Any, seen: dict[int, object], depth: int) -> Iterator[str]:
    is_no_model = is_env(value) or isinstance(value, np.random.Generator | np.random.RandomState | logging.Logger)
    is_no_weight = isinstance(value, str | int | np.integer | None) or type(value) is float  # counts, seeds and times
    if is_no_weight or is_no_model or id(value) in seen or not depth:
        return
    seen[id(value)] = value
    if isinstance(value, bytearray):
        yield digest(bytes(value))
    elif not isinstance(value, list | tuple) and getattr(value, "dtype", None) != np.dtype(object) and as_text(value):
        yield str(as_text(value))
    else:
        for part in _parts_with_weights(value):
            yield from _weights(part, seen, depth - 1)


def _parts_with_weights(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | np.ndarray):
        return list(value.flat if isinstance(value, np.ndarray) else value)
    if is_a(value, "BaseAlgorithm"):
        return [value.policy]
    if is_network(value):
        return list(value.state_dict().values())
    if isinstance(value, Policy):
        return [part for name, part in vars(value).items() if name != "_episode_state"]
    with contextlib.suppress(Exception):  # whatever holds a file or a connection refuses, each in its own way
        state = value if isinstance(value, dict) else value.__getstate__()
        return [state[key] for key in sorted(state, key=str)] if isinstance(state, dict) else []
    return []


def classes_in(value: Any, depth: int = _DEEPEST) -> list[Any]:
    """What a learner is built of. The user has just passed these classes and functions, so they may be loaded."""
    if isinstance(value, type | np.ufunc) or inspect.isfunction(value) or inspect.isbuiltin(value):
        return [value]
    if isinstance(value, str | int | float | None) or not depth:
        return []
    if is_a(value, "BaseAlgorithm"):
        parts = [value.policy_class, value.policy_kwargs]
    elif isinstance(value, functools.partial):
        parts = [value.func, value.args, value.keywords]
    elif isinstance(value, list | tuple):
        parts = list(value)
    else:
        named = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        parts = [part for name, part in named.items() if not str(name).startswith("_")]
        parts += value.children() if is_network(value) else []
    return [type(value), *(found for part in parts for found in classes_in(part, depth - 1))]
