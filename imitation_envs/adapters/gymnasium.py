"""The only module that touches Gymnasium's private names."""

from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.spaces.types import Flags

SPEC_ATTRIBUTES = ("spec", "_cached_spec", "_saved_kwargs")
"""The attributes in which an env or a wrapper keeps how it was made. They never change as it plays."""


def time_limit(layer: object) -> int | None:
    """The limit on an episode's steps that a `TimeLimit`, or an env with such an attribute, enforces."""
    return vars(layer).get("_max_episode_steps") or vars(layer).get("max_episode_steps")


def set_elapsed_steps(wrapper: Any, steps: int) -> None:
    """Tell a `TimeLimit` how many steps its episode has had."""
    wrapper._elapsed_steps = steps


def set_pending_resets(env: gym.vector.SyncVectorEnv, pending: Flags) -> None:
    """Tell a `SyncVectorEnv` which sub-envs have ended, and so are reset by its next step."""
    env._autoreset_envs = pending


def generator_of(env: object) -> np.random.Generator | None:
    """An unwrapped env's generator. Unlike reading `np_random`, this makes none where there is none yet."""
    return getattr(env, "_np_random", None)


def set_generator(env: Any, generator: np.random.Generator | None) -> None:
    """Put back what `generator_of` gave. Unlike setting `np_random`, this keeps the env's record of its seed."""
    env._np_random = generator
