"""What an env is made of: its wrappers, and the kind of env inside them."""

import inspect
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from imitation_envs.spaces.compatibility import layout

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

type AnyEnv = gym.Env | gym.vector.VectorEnv | VecEnv


def layers(env: AnyEnv) -> list[Any]:
    """An env's wrappers from the outside in, and last the env itself."""
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        return [env, *layers(env.env)]
    inner = None if isinstance(env, gym.Env) else vars(env).get("venv")
    return [env] if inner is None else [env, *layers(inner)]


def find_attribute(env: AnyEnv, name: str) -> Any:
    """An attribute of the outermost layer that has it itself, or None."""
    for layer in layers(env):
        if inspect.getattr_static(layer, name, None) is not None:
            return getattr(layer, name)
    return None


def is_single(env: AnyEnv) -> bool:
    """Whether an env plays one episode at a time. Isaac Lab's and ManiSkill's are a `gym.Env`, yet play a batch."""
    if not isinstance(env, gym.Env):
        return False
    num_envs = find_attribute(env, "num_envs")
    if num_envs != 1:
        return num_envs is None
    single_space = find_attribute(env, "single_observation_space")
    return single_space is None or layout(single_space) == layout(env.observation_space)


def has_subprocesses(base: object) -> bool:
    """Whether an unwrapped env is an `AsyncVectorEnv` or a `SubprocVecEnv`."""
    return isinstance(base, gym.vector.AsyncVectorEnv) or "remotes" in vars(base)


def is_native(env: AnyEnv) -> bool:
    """Whether an env plays a batch itself, with no sub-envs behind it."""
    base = layers(env)[-1]
    if isinstance(base, gym.Env):
        return not is_single(env)
    return "envs" not in vars(base) and not has_subprocesses(base)


def is_game(base: object) -> bool:
    """Whether an unwrapped env is one of ours, single or native."""
    return "game" in vars(base) and hasattr(base, "batched")
