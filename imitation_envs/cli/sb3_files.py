"""Loading the file of any SB3 or sb3-contrib model, to act with. These files are pickles, and run code as they load."""

import importlib
import pickle
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeIs

import gymnasium as gym

from imitation_envs.adapters.sb3_internals import attach_vec_normalize
from imitation_envs.cli.environments import SpacesOnly
from imitation_envs.common.lazy import require
from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.nested import leaves

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.vec_env import VecEnv, VecNormalize

# What only training needs. Left out, it takes no memory, needs no env, and cannot fail to load on another Python.
_FOR_TRAINING: dict[str, Any] = {
    "buffer_size": 1,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": {},
    "learning_rate": 0.0,
    "lr_schedule": None,
    "exploration_schedule": None,
    "clip_range": 0.0,
    "clip_range_vf": None,
    "seed": None,
}


def is_model(path: Path) -> bool:
    """Whether an SB3 model's `save` wrote this file."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "policy.pth" in archive.namelist()


def is_loaded_model(value: object) -> TypeIs[BaseAlgorithm]:
    """Whether this is a model of SB3's or sb3-contrib's."""
    return hasattr(value, "policy_kwargs")


def policy_of(model: BaseAlgorithm, observation_space: gym.Space, action_space: gym.Space) -> Policy:
    """A copy of the model's actor, as a policy of ours."""
    from imitation_envs.learning.sb3.learner import SB3Learner

    return SB3Learner(model).snapshot(observation_space, action_space)


def load_model(path: Path, statistics: Path | None, env_space: gym.Space | None) -> BaseAlgorithm:
    """The model, with what its file does not hold: any `VecNormalize` statistics, and any stack of the env's frames."""
    require("stable_baselines3", "sb3")
    from stable_baselines3.common.save_util import load_from_zip_file

    attributes, _, _ = load_from_zip_file(path, custom_objects=_FOR_TRAINING, device="cpu")
    if not isinstance((attributes or {}).get("policy_class"), type):
        raise ValueError(f"{path} is damaged, or its policy's class cannot be imported here")
    assert attributes is not None
    model = _algorithm_for(attributes["policy_class"]).load(path, device="cpu", custom_objects=_FOR_TRAINING)
    if statistics:
        attach_vec_normalize(model, _load_statistics(statistics))
    if env_space is not None:
        model.env = _frame_stack(model, env_space)
    return model


def _algorithm_for(policy_class: type) -> type[BaseAlgorithm]:
    """The file does not name its algorithm. Any that has the same kind of policy acts the same: PPO serves for A2C."""
    for ancestor in policy_class.__mro__:
        package = ancestor.__module__.partition(".")[0]
        if package in ("stable_baselines3", "sb3_contrib"):
            library = importlib.import_module(package)
            for name in ("PPO", "TD3", *library.__all__):
                algorithm: Any = getattr(library, name, None)
                if ancestor in getattr(algorithm, "policy_aliases", {}).values():
                    return algorithm
    raise ValueError(f"no algorithm of SB3's has a {policy_class.__name__}: load the model in a module, and name that")


def _load_statistics(path: Path) -> VecNormalize:
    from stable_baselines3.common.vec_env import VecNormalize

    try:
        statistics = pickle.loads(path.read_bytes())
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"{path} is not a file that VecNormalize.save wrote: {error}") from error
    if not isinstance(statistics, VecNormalize):
        raise ValueError(f"{path} holds a {type(statistics).__name__}, and not the statistics of a VecNormalize")
    statistics.set_venv(_vec_env_of(statistics.observation_space, statistics.action_space))
    return statistics


def _frame_stack(model: BaseAlgorithm, env_space: gym.Space) -> VecEnv | None:
    """The `VecFrameStack` that turns the env's observations into the model's, if there is one."""
    from stable_baselines3.common.vec_env import VecFrameStack

    spaces = leaves(env_space) + leaves(model.observation_space)
    if type(env_space) is not type(model.observation_space) or not all(type(leaf) is gym.spaces.Box for leaf in spaces):
        return None
    frames, remainder = divmod(gym.spaces.flatdim(model.observation_space), gym.spaces.flatdim(env_space))
    if frames < 2 or remainder:
        return None
    stack = VecFrameStack(_vec_env_of(env_space, model.action_space), frames)
    return stack if _bounds(stack.observation_space) == _bounds(model.observation_space) else None


def _bounds(space: gym.Space) -> list[float]:
    """A space's upper bounds, in an order that does not depend on where an image has its channels."""
    return sorted(bound for leaf in leaves(space) for bound in leaf.high.ravel().tolist())


def _vec_env_of(observation_space: gym.Space, action_space: gym.Space) -> VecEnv:
    """SB3's wrappers need an env to wrap, though this one is never stepped."""
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([lambda: SpacesOnly(observation_space, action_space)])
