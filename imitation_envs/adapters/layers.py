"""What an env is made of: its wrappers, and the kind of env inside them."""

import inspect
import sys
from typing import TYPE_CHECKING, Any, Literal

import gymnasium as gym

from imitation_envs.spaces.compatibility import layout
from imitation_envs.spaces.nested import leaves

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
    if num_envs is None:
        return True
    single_space = find_attribute(env, "single_observation_space")
    if num_envs == 1:  # a wrapper may have taken the batch's axis away
        return single_space is None or layout(single_space) == layout(env.observation_space)
    # A single env may merely know how many there are of it.
    has_rows = is_batched(env.observation_space, num_envs) and is_batched(env.action_space, num_envs)
    return single_space is None and not has_rows and find_attribute(env, "device") is None


def kind_of(env: object) -> Literal["single", "vector", "sb3"] | None:
    """Which of the three env APIs this has, if any. A `gym.Env` that plays a batch counts as a vector env."""
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        return "single" if is_single(env) else "vector"
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")  # whoever has a VecEnv has imported it
    return "sb3" if sb3 and isinstance(env, sb3.VecEnv) else None


def is_batched(space: gym.Space, num_envs: int) -> bool:
    """Whether every array in a space has a row for each of so many envs."""
    return all(leaf.shape[:1] == (num_envs,) for leaf in leaves(space))


def has_subprocesses(base: object) -> bool:
    """Whether an unwrapped env is an `AsyncVectorEnv` or a `SubprocVecEnv`."""
    return isinstance(base, gym.vector.AsyncVectorEnv) or "remotes" in vars(base)


def is_native(env: AnyEnv) -> bool:
    """Whether an env plays a batch itself, with no sub-envs behind it."""
    base = layers(env)[-1]
    if isinstance(base, gym.Env):
        return not is_single(env)
    return not isinstance(vars(base).get("envs"), list | tuple) and not has_subprocesses(base)


def is_game(base: object) -> bool:
    """Whether an unwrapped env is one of ours, single or native."""
    return "game" in vars(base) and hasattr(base, "batched")


def stack_of(model: Any) -> Any:
    """The `StackedObservations` of any `VecFrameStack` in the model's own env, whose wrappers pass attributes on."""
    return getattr(getattr(model, "env", None), "stacked_obs", None)
