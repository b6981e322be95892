"""Sending a labeller's env and expert to a worker, and making sure that they arrive as they are."""

import copy
import inspect
import io
import types
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.kinds import adapt_env, kind_of
from imitation_envs.adapters.subenvs import in_each
from imitation_envs.common import pickling
from imitation_envs.experts.copying import Detached
from imitation_envs.spaces.compatibility import check_spaces
from imitation_envs.spaces.features import Features
from imitation_envs.wrappers.labeller import Labeller

_HINT = (
    "pass env_factory=, a function that makes the env there, as in env_factory=lambda: gym.make(...). "
    "If it returns a DAgger wrapper, that wrapper's expert is used"
)


class _Pickler(pickling.Pickler):
    """SB3's `VecEnv` wrappers do not survive pickling by themselves."""

    def reducer_override(self, value: Any) -> Any:
        if kind_of(value) == "sb3" and "venv" in vars(value):
            return _vec_wrapper, (type(value), vars(value) | {"class_attributes": None})
        return super().reducer_override(value)


def _vec_wrapper(kind: type, attributes: dict[str, Any]) -> Any:
    wrapper: Any = object.__new__(kind)
    vars(wrapper).update(attributes, class_attributes=dict(inspect.getmembers(kind)))
    return wrapper


def _dumps(*values: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(values)
    return file.getvalue()


def pack(labeller: Labeller, env_factory: Callable[[], Any] | None) -> bytes:
    adapter, env, expert = labeller.adapter, labeller.adapter.env, labeller.expert_adapter.expert
    wanted = types.SimpleNamespace(
        **{name: getattr(adapter, name) for name in ("observation_space", "action_space", "num_envs")}
    )
    if env_factory:
        try:
            return _dumps(env_factory, Detached(expert, env), wanted)
        except Exception:
            return _dumps(env_factory, _no_expert, wanted)
    try:
        packed = _dumps(lambda: env, expert, wanted)
    except Exception as error:
        raise ValueError(f"the env or expert cannot be sent to a worker ({error!r}): {_HINT}") from error
    labeller.cut(adapter.everyone)
    if any([_was_changed(env), *in_each(env, _was_changed)]):
        raise ValueError(f"the env was changed after it was made, and its copy in a worker would not be: {_HINT}")
    return packed


def _was_changed(env: Any) -> bool:
    """MuJoCo and Box2D envs pickle only their constructor's arguments. Whether one plays unlike its copy."""
    base: Any = env.unwrapped
    if not isinstance(base, gym.utils.EzPickle):
        return False
    slack = 0.05 if hasattr(base, "world") else 1e-3  # a Box2D world outlives a reset, and keeps a trace of its past
    return not np.allclose(_trail(base), _trail(copy.copy(base)), rtol=1e-3, atol=slack)


def _trail(env: Any) -> np.ndarray:
    adapter, trail = adapt_env(env), []
    adapter.reset(0)
    for _ in range(10):
        adapter.step(adapter.actions.random(1, adapter.rng))
        trail.append(np.append(Features(env.observation_space)(adapter.obs), adapter.reward))
        adapter.reset_ended()
    return np.array(trail)


def _no_expert(obs: Any) -> None:
    raise ValueError("the expert cannot be sent to a worker: let env_factory return the env wrapped with its expert")


def unpack(packed: bytes) -> Labeller:
    try:
        make, expert, wanted = pickling.loads(packed)
        env = make()
        expert = expert.attached(env) if isinstance(expert, Detached) else expert
        labeller = vars(env).get("labeller") or Labeller(adapt_env(env), expert, 0, None, None)
    except Exception as error:
        raise ValueError(f"the env or expert cannot be rebuilt in a worker ({error!r}): {_HINT}") from error
    check_spaces("wrapper", wanted, labeller.adapter)
    if labeller.adapter.num_envs != wanted.num_envs:
        raise ValueError(f"env_factory must make {wanted.num_envs} envs at once, as the wrapped env has")
    return labeller
