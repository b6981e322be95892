"""Turning what the user names into an expert, a policy or a dataset."""

import hashlib
import pickle
import pkgutil
import re
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

import imitation_envs
from imitation_envs.cli.environments import search_current_folder
from imitation_envs.cli.folders import CHECKPOINT, POLICY
from imitation_envs.cli.options import SOURCES
from imitation_envs.common.lazy import require
from imitation_envs.data.dataset import Dataset
from imitation_envs.experts import make_expert
from imitation_envs.experts.adapters.models import surely_normalised

_IMPORTABLE = re.compile(r"[\w.]+:[\w.]+")


def has_oracle(env: gym.Env) -> bool:
    return bool(env.unwrapped.metadata.get("oracle"))


def load_actor(source: str, env: gym.Env, skill: float, statistics: Path | None, trust: bool) -> Any:
    """Whoever chooses the actions, in a form that the wrappers and `evaluate` take."""
    is_sb3 = source != "oracle" and "policy.pth" in _members(Path(source))
    if skill != 1 and source != "oracle":
        raise ValueError(f"--skill is the oracle's, and does not apply to {source}")
    if statistics and not is_sb3:
        raise ValueError(f"--vec-normalize goes with an SB3 file, which {source} is not")
    if source == "oracle":
        if not has_oracle(env):
            raise ValueError("this env has no oracle: name a file or a module:function with --policy or --expert")
        return make_expert(env, skill=skill).unbound
    if source == "keyboard":
        raise ValueError("to be the expert yourself, run: imitation-envs play ENV --learner NAME")
    if is_sb3:
        if not trust:
            raise ValueError(f"{source} is an SB3 file, a pickle that runs code as it loads: add --trust if you do")
        return _sb3_policy(Path(source), statistics, env)
    if source.endswith(".py"):
        raise ValueError(f"name a function in {source}, as {Path(source).stem}:NAME")
    if Path(source).exists():
        return imitation_envs.load_policy(_policy_file(source))
    if _IMPORTABLE.fullmatch(source):
        return _imported(source)
    if Path(source + ".zip").exists():
        raise ValueError(f"there is no file {source}, but there is {source}.zip")
    raise ValueError(f"there is no file {source}. Name one of: {SOURCES}")


def _policy_file(source: str) -> Path:
    return Path(source, POLICY) if Path(source).is_dir() else Path(source)


def file_digest(source: str, statistics: Path | None) -> str | None:
    """Of the files that `load_actor` has read, if any."""
    if source == "oracle" or not Path(source).exists():
        return None
    digest = hashlib.sha256(statistics.read_bytes() if statistics else b"")
    with zipfile.ZipFile(_policy_file(source)) as archive:  # its members, as a zip also holds when it was written
        digest.update(repr([member.CRC for member in archive.infolist()]).encode())
    return digest.hexdigest()[:8]


def module_digest(source: str) -> str | None:
    """Of the file that a `module:name` was imported from; None for any other name."""
    module = sys.modules.get(source.partition(":")[0].removesuffix(".py")) if ":" in source else None
    file = getattr(module, "__file__", None)
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if file else None


def _members(path: Path) -> list[str]:
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        return archive.namelist()


def _imported(source: str) -> Any:
    search_current_folder()
    module, _, name = source.partition(":")
    module = module.removesuffix(".py")
    try:
        found = pkgutil.resolve_name(f"{module}:{name}")
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise ValueError(f"there is no module {module}: run this from the folder that holds {module}.py") from None
    except AttributeError as error:
        if error.name != name:
            raise
        raise ValueError(f"the module {module} defines no {name}") from None
    return found() if isinstance(found, type) else found


def _sb3_policy(path: Path, statistics: Path | None, env: gym.Env) -> Any:
    """The file does not name its algorithm, so only the policy is rebuilt, which is all that an expert needs."""
    require("stable_baselines3", "sb3")
    from stable_baselines3.common.save_util import load_from_zip_file

    data: Any
    data, weights, _ = load_from_zip_file(path, device="cpu")
    if data["action_space"] != env.action_space:
        raise ValueError(f"{path} is for actions in {data['action_space']}, but the env takes {env.action_space}")
    on_policy = "gae_lambda" in data
    keywords = data["policy_kwargs"] | ({"use_sde": data["use_sde"]} if on_policy and data["use_sde"] else {})
    policy = data["policy_class"](data["observation_space"], data["action_space"], lambda _: 0.0, **keywords)
    policy.load_state_dict(weights["policy"])
    if statistics:
        saved = vars(pickle.loads(statistics.read_bytes()))
        policy._vec_normalize_env = SimpleNamespace(**saved)
    elif surely_normalised(data, not on_policy, env.observation_space):
        raise ValueError(f"{path} was trained under VecNormalize: give its statistics with --vec-normalize FILE")
    return policy


def load_demonstrations(source: str | None, env: gym.Env) -> tuple[Dataset | None, str | None]:
    """The dataset, and words that tell it from any other."""
    if source is None:
        return None, None
    dataset = _dataset(source)
    if not len(dataset):
        raise ValueError(f"{source} holds no labels")
    dataset.adopt_spaces(env)
    digest = hashlib.sha256()
    for column in dataset.steps.rows().values():
        digest.update(np.ascontiguousarray(column).data)
    return dataset, f"{len(dataset):,} labels with digest {digest.hexdigest()[:8]}"


def _dataset(source: str) -> Dataset:
    """A run's folder, our dataset file or checkpoint, an .npz of arrays, or the id of a local Minari dataset."""
    path = Path(source, CHECKPOINT) if Path(source, CHECKPOINT).is_dir() else Path(source)
    if not path.exists():
        if not re.fullmatch(r"[-\w/]+-v\d+", source):
            raise ValueError(f"there is no file or folder {source}, and a Minari id would end in a version, as -v0")
        return Dataset.from_minari(source)
    members = _members(path)
    if not members or not all(member.endswith(".npy") for member in members):
        return Dataset.load(path)
    with np.load(path, allow_pickle=False) as arrays:
        if not {"observations", "actions"} <= set(arrays):
            raise ValueError(f"{source} must hold arrays named observations and actions, not {list(arrays)}")
        return Dataset.from_arrays(arrays["observations"], arrays["actions"])
