"""Loading the file of any SB3 or sb3-contrib model, to act with. These files are pickles, and run code as they load."""

import importlib
import pickle
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeIs

import gymnasium as gym

from imitation_envs.adapters.sb3_internals import attach_vec_normalize
from imitation_envs.common.lazy import require
from imitation_envs.learning.policy import Policy

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.vec_env import VecNormalize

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


def load_model(path: Path, statistics: Path | None) -> BaseAlgorithm:
    """The model, with the `VecNormalize` statistics that it was trained under, if a file of them is given."""
    require("stable_baselines3", "sb3")
    from stable_baselines3.common.save_util import load_from_zip_file

    attributes, _, _ = load_from_zip_file(path, custom_objects=_FOR_TRAINING, device="cpu")
    if not isinstance((attributes or {}).get("policy_class"), type):
        raise ValueError(f"{path} is damaged, or its policy's class cannot be imported here")
    assert attributes is not None
    model = _algorithm_for(attributes["policy_class"]).load(path, device="cpu", custom_objects=_FOR_TRAINING)
    if statistics:
        attach_vec_normalize(model, _load_statistics(statistics))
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
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    try:
        statistics = pickle.loads(path.read_bytes())
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"{path} is not a file that VecNormalize.save wrote: {error}") from error
    if not isinstance(statistics, VecNormalize):
        raise ValueError(f"{path} holds a {type(statistics).__name__}, and not the statistics of a VecNormalize")
    spaces_only: gym.Env = gym.Env()  # a VecNormalize works only round an env, but this one is never stepped
    spaces_only.observation_space = statistics.observation_space
    spaces_only.action_space = statistics.action_space
    statistics.set_venv(DummyVecEnv([lambda: spaces_only]))
    return statistics
