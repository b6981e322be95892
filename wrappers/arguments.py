"""The wrappers' arguments: checking the env, and recording the others in an env's spec."""

import copy
import inspect
import pkgutil
from typing import Any, Self

import gymnasium as gym

from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.layers import AnyEnv, kind_of
from imitation_envs.adapters.views import ViewArgument
from imitation_envs.adapters.warm_up import fill_blank_normalizers
from imitation_envs.experts.base import Expert
from imitation_envs.wrappers.hooks import StepHook

_WRAPPERS = {"single": "DAggerWrapper", "vector": "VectorDAggerWrapper", "sb3": "SB3DAggerWrapper"}
_MARK = "recorded "  # begins the text of a `Recorded`


def adapter_for(kind: str, env: AnyEnv, learner_obs: ViewArgument, expert_obs: ViewArgument) -> Any:
    """The adapter of the env that the wrapper for this kind of env was given, if it is the right wrapper."""
    found = kind_of(env)
    if found != kind and not (kind == "single" and isinstance(env, gym.Env)):
        mend = f"use {_WRAPPERS[found]}" if found else "pass an env, such as gym.make(...) returns"
        raise TypeError(f"{_WRAPPERS[kind]} cannot wrap {env!r}: {mend}")
    fill_blank_normalizers(env)
    return adapt_env(env, learner_obs, expert_obs)


class Recorded(str):
    """An argument in an env's spec, where it is its name, and holds its `value`.

    Gymnasium compares specs, writes them as JSON and copies them freely. An expert may be large, or hold a lock.
    """

    value: Any

    def __new__(cls, value: Any = None) -> Self:
        if inspect.isfunction(value):
            name = f"function {value.__module__}:{value.__qualname__}"
        else:
            name = f"{type(value).__qualname__} object"
        recorded = super().__new__(cls, _MARK + name)
        recorded.value = value
        return recorded

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Recorded, (self.value,)


def record(value: Any) -> Any:
    """An argument as an env's spec keeps it."""
    if isinstance(value, StepHook):
        return Recorded(copy.deepcopy(value))  # as it is now, before it has learnt anything
    keys = value if isinstance(value, list) else [value]
    is_plain = all(key is None or isinstance(key, str | int) for key in keys)
    return value if is_plain else Recorded(value)


def restore(value: Any) -> Any:
    """Undo `record`, also for a function's name from a spec that was JSON. Any other value stays as it is."""
    if isinstance(value, Recorded):
        has_memory = isinstance(value.value, Expert | StepHook)
        return copy.deepcopy(value.value) if has_memory else value.value
    if not (isinstance(value, str) and value.startswith(_MARK)):
        return value
    kind, _, name = value.removeprefix(_MARK).partition(" ")
    if kind != "function" or "<" in name:
        raise ValueError(f"a spec in JSON cannot hold the wrapper's {value}: make the env without it, and wrap it anew")
    return pkgutil.resolve_name(name)
