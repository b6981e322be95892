"""Finding out whether a user's function can reach a live env, by following what it refers to. None of it is run."""

import asyncio
import dis
import enum
import gc
import logging
import sys
import threading
import types
from collections.abc import Iterator

import gymnasium as gym

from imitation_envs.adapters.layers import AnyEnv, layers
from imitation_envs.common.libraries import library_of

# These lead to everything in the process.
_HUBS = (asyncio.AbstractEventLoop, logging.Logger, threading.Thread, types.FrameType)
_NO_SIMULATORS = (gym.Space, gym.envs.registration.EnvSpec, enum.Enum, tuple, type)


def env_objects(env: AnyEnv) -> list[object]:
    """An env's layers, and those of its sub-envs in this process."""
    stack = layers(env)
    sub_envs = [] if isinstance(env, gym.Env) else vars(stack[-1]).get("envs", [])
    return stack + [layer for sub_env in sub_envs if isinstance(sub_env, gym.Env) for layer in layers(sub_env)]


def simulators_of(env: AnyEnv) -> list[object]:
    """The objects in which an env may keep its state, such as MuJoCo's `data`. Plain data and arrays do not count."""
    held = [value for layer in env_objects(env) for value in vars(layer).values()]
    return [value for value in held if _may_be_a_simulator(value)]


def _may_be_a_simulator(value: object) -> bool:
    if callable(value) or isinstance(value, _NO_SIMULATORS):
        return False
    library = library_of(type(value))
    return library not in sys.stdlib_module_names and library not in ("numpy", "torch")


def first_reached(start: object, targets: list[object]) -> object | None:
    """One of the targets that `start` refers to, by way of closures, globals, attributes and containers."""
    wanted, seen, waiting = set(map(id, targets)), {id(start)}, [start]
    for value in waiting:  # which grows meanwhile
        if id(value) in wanted:
            return value
        for part in _referents(value):
            if id(part) not in seen and (gc.is_tracked(part) or id(part) in wanted):
                seen.add(id(part))
                waiting.append(part)
    return None


def _referents(value: object) -> list[object]:
    kind = type(value)  # `isinstance` would run the code of a proxy
    if kind is types.FunctionType:
        return _function_referents(value)  # type: ignore[arg-type]
    if issubclass(kind, type):
        return [] if library_of(value) else [*vars(value).values(), *value.__bases__]  # type: ignore[attr-defined]
    if issubclass(kind, (types.ModuleType, *_HUBS)):
        return []
    return gc.get_referents(value)


def _function_referents(function: types.FunctionType) -> list[object]:
    """Its closure and defaults; and if the user wrote it, the globals that it reads, in their other modules too."""
    referents: list[object] = [function.__closure__, function.__defaults__, function.__kwdefaults__]
    if library_of(function):
        return referents
    instructions = list(_instructions(function.__code__))
    global_names = {one.argval for one in instructions if one.opname == "LOAD_GLOBAL"}
    attribute_names = {one.argval for one in instructions if one.opname == "LOAD_ATTR"}
    read = [function.__globals__.get(name) for name in global_names]
    for module in read:
        if type(module) is types.ModuleType and not library_of(module):
            referents += [vars(module).get(name) for name in attribute_names]
    return referents + read


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)
