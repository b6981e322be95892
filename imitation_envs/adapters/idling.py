"""Stepping only the first sub-envs of a `SyncVectorEnv` or a `DummyVecEnv`, under any wrappers.

The others stand still: they repeat their observation, earn nothing and never end.
"""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from imitation_envs.adapters.layers import AnyEnv, layers
from imitation_envs.spaces.nested import join, split
from imitation_envs.spaces.types import Batch


def can_idle(env: AnyEnv) -> bool:
    """Whether some of an env's sub-envs can be left out of a step. A subclass may step in another way."""
    kind = type(layers(env)[-1])
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")  # whoever has a VecEnv has imported it
    return kind is gym.vector.SyncVectorEnv or (sb3 is not None and kind is sb3.DummyVecEnv)


@contextlib.contextmanager
def stepping_first(env: AnyEnv, count: int) -> Iterator[None]:
    """Meanwhile, an env that `can_idle` steps only so many sub-envs."""
    base = layers(env)[-1]
    name, step = ("step", _step_sync) if isinstance(base, gym.vector.SyncVectorEnv) else ("step_wait", _step_dummy)
    setattr(base, name, functools.partial(step, base, count))
    try:
        yield
    finally:
        vars(base).pop(name, None)


def _step_sync(base: gym.vector.SyncVectorEnv, count: int, actions: Batch) -> tuple[Any, ...]:
    space, everyone = base.single_action_space, base.envs
    first_actions = join(space, [part[:count] for part in split(space, actions)])
    base.envs = everyone[:count]
    try:
        observations, rewards, terminated, truncated, info = type(base).step(base, first_actions)
    finally:
        base.envs = everyone
    rewards[count:] = terminated[count:] = truncated[count:] = 0
    return observations, rewards, terminated, truncated, info


def _step_dummy(base: Any, count: int) -> tuple[Any, ...]:
    num_envs, idle_infos = base.num_envs, base.buf_infos[count:]
    base.num_envs, base.buf_infos = count, base.buf_infos[:count]
    try:
        observations, rewards, dones, infos = type(base).step_wait(base)
    finally:
        base.num_envs, base.buf_infos = num_envs, base.buf_infos + idle_infos
    rewards[count:] = dones[count:] = 0
    return observations, rewards, dones, infos + [{} for _ in idle_infos]
