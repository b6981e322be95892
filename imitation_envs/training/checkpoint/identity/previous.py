"""Describing a run in plain values, so that a checkpoint can tell whether a call is the same one again."""

import copy
import functools
import hashlib
import inspect
import numbers
import re
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space

from imitation_envs.adapters.subenvs import in_each, layers
from imitation_envs.experts.adapters.base import PolicyAdapter
from imitation_envs.experts.adapters.models import EstimatorAdapter

_PLAIN = (str, bool, numbers.Real, type(None))


def _digest(*parts: Any) -> str:
    return hashlib.sha256(
        b"".join(part if isinstance(part, bytes) else repr(part).encode() for part in parts)
    ).hexdigest()[:8]


def describe(value: Any, depth: int = 0) -> str:
    """A value's settings as text that is the same in every process. What changes as a run goes on is left out."""
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, np.ndarray):
        return f"array {_digest(value.tobytes())}"
    if isinstance(value, type) or depth > 16:
        return getattr(value, "__name__", type(value).__name__)
    if isinstance(value, list | tuple):
        return f"[{', '.join(describe(item, depth + 1) for item in value)}]"
    if isinstance(value, dict):
        return ", ".join(f"{key}={describe(item, depth + 1)}" for key, item in sorted(value.items(), key=str))
    if isinstance(value, functools.partial):
        return f"partial{describe([value.func, value.args, value.keywords], depth + 1)}"
    if inspect.ismethod(value):
        return value.__qualname__
    if inspect.isfunction(value):
        return f"{_function(value)}({describe(inspect.getclosurevars(value).nonlocals, depth + 1)})"
    if hasattr(value, "policy_kwargs"):  # an SB3 model
        settings = {"policy": value.policy_class} | value.policy_kwargs
    elif hasattr(value, "get_params"):
        settings = value.get_params(deep=False)
    else:  # the arguments that it keeps under their own names
        names = inspect.signature(type(value).__init__).parameters
        settings = {name: item for name, item in getattr(value, "__dict__", {}).items() if name in names}
        settings = {name: item for name, item in settings.items() if not isinstance(item, list | dict | set)}
    return f"{type(value).__name__}({describe(settings, depth + 1)})"


def _code(function: Any) -> str:
    code = function.__code__
    return _digest(code.co_code, code.co_names, [one for one in code.co_consts if isinstance(one, _PLAIN)])


def _function(function: Any) -> str:
    """A named function may be mended between two calls. A lambda is known by its code alone."""
    return f"lambda {_code(function)}" if function.__name__ == "<lambda>" else function.__name__


def classes_in(value: Any, depth: int = 0) -> list[Any]:
    """What a learner is built of. The user has just passed these classes and functions, so they may be loaded."""
    if isinstance(value, type) or inspect.isfunction(value):
        return [value]
    if isinstance(value, _PLAIN) or depth > 10:
        return []
    if hasattr(value, "policy_kwargs"):
        parts = [value.policy_class, value.policy_kwargs]
    elif isinstance(value, list | tuple):
        parts = list(value)
    else:
        named = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        parts = [part for name, part in named.items() if not str(name).startswith("_")]
    return [type(value), *(found for part in parts for found in classes_in(part, depth + 1))]


def describe_algorithm(play_round: Any) -> str:
    name = play_round.__qualname__.split(".")[0].removeprefix("run_")
    return f"{name}({describe(inspect.getclosurevars(play_round).nonlocals)})"


def describe_expert(expert: Any) -> str:
    expert = getattr(expert, "function", expert)
    if inspect.isfunction(expert):
        return _function(expert)
    if isinstance(expert, functools.partial):
        return f"{describe_expert(expert.func)} given {describe([expert.args, expert.keywords])}"
    if inspect.ismethod(expert):
        return expert.__qualname__
    if hasattr(expert, "policy_kwargs"):
        weights = [parameter.numpy(force=True).tobytes() for parameter in expert.policy.parameters()]
        return f"{type(expert).__name__} with weights {_digest(*weights)}"
    if hasattr(expert, "skill"):
        return f"{type(expert).__name__}(skill={expert.skill!r})"
    return type(expert).__name__


def describe_teacher(expert_adapter: Any) -> str:
    """A fitted model is known by what it answers on some observations."""
    if not isinstance(expert_adapter, PolicyAdapter | EstimatorAdapter):
        return describe_expert(expert_adapter.expert)
    if isinstance(expert_adapter, EstimatorAdapter) and not hasattr(expert_adapter.expert, "n_features_in_"):
        return type(expert_adapter.expert).__name__  # anything with `predict`, whose calls may be costly
    space = batch_space(copy.deepcopy(expert_adapter.adapter.observation_space), 64)
    space.seed(0)
    if isinstance(expert_adapter, EstimatorAdapter):
        answers = expert_adapter.predict(space.sample())
    else:
        answers = expert_adapter.expert.decide(space.sample(), 0, np.random.default_rng(0))
    return f"a model that answers {_digest(np.round(answers, 2).tolist())}"


def expert_version(expert: Any) -> str:
    """What `describe_expert` lets change, so that a function can be mended: its code, and its gains and tables."""
    expert = getattr(expert, "function", expert)
    if not inspect.isfunction(expert):
        return ""
    found = inspect.getclosurevars(expert)
    held = {**found.globals, **found.nonlocals}
    return _digest(
        _code(expert), describe({name: one for name, one in held.items() if isinstance(one, float | np.ndarray)})
    )


def _layer(layer: Any) -> str:
    arguments = vars(layer).get("_saved_kwargs")  # as Gymnasium's wrappers record them
    return type(layer).__name__ + (f"({describe(arguments)})" if arguments else "")


def describe_env(env: Any) -> str:
    """Its wrappers, and its id and arguments where it has them."""
    stack = layers(env)
    names = [_layer(layer) for layer in stack if not re.match("Record|Passive|Order", type(layer).__name__)]
    if sub_envs := in_each(env, describe_env):
        return " > ".join([*names, sub_envs[0]])
    if (spec := vars(stack[-1]).get("spec")) is None:
        return " > ".join(names)
    arguments = {key: value for key, value in spec.kwargs.items() if key not in ("render_mode", "game")}
    return " > ".join([*names, f"{spec.id}({describe(arguments)}), limit {spec.max_episode_steps}"])


def describe_run(loop: Any, play_round: Any) -> dict[str, str]:
    """All that must stay the same for a run to go on. `rounds` and `max_labels` may grow."""
    adapter, options = loop.adapter, loop.options
    settings = {"steps_per_round": loop.steps_per_round, "num_envs": adapter.num_envs}
    settings |= {"workers": len(loop.collector.tallies), "learner": loop.learner, "query": loop.labeller.query}
    settings |= {"seed": options.get("seed"), "eval_episodes": options.get("eval_episodes")}
    return {
        "env": describe_env(adapter.env),
        "spaces": f"{adapter.observation_space} and {adapter.action_space}",
        "expert": describe_teacher(loop.labeller.expert_adapter),
        "algorithm": describe_algorithm(play_round),
    } | {name: describe(value) for name, value in settings.items()}
