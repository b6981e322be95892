"""Turning what `--expert` and `--policy` name into something that chooses actions."""

import hashlib
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

import imitation_envs
from imitation_envs.cli import sb3_files, user_code
from imitation_envs.cli.folders import POLICY, remembered
from imitation_envs.cli.options import SOURCES
from imitation_envs.experts import make_expert
from imitation_envs.learning.policy import Policy
from imitation_envs.storage.archive import read_archive

ORACLE = "oracle"


def has_oracle(env: gym.Env) -> bool:
    """Whether the env brings an expert of its own."""
    return bool(env.unwrapped.metadata.get("oracle"))


@dataclass(frozen=True)
class ActorChoice:
    """An expert or a policy as the user named it."""

    source: str = ORACLE
    skill: float = 1.0
    vec_normalize: Path | None = None
    trust: bool = False
    distil: bool = False
    concurrency: int | None = None
    retries: int | None = None

    def described(self) -> dict[str, Any]:
        """What a run's folder records of it. How it is called changes no label, and is left out."""
        described = {"--expert": self.source, "--skill": self.skill, "expert file": self._file_digest()}
        return described | ({"--distil": True} if self.distil else {})

    def load(self, env: gym.Env) -> Any:
        """It, in a form that the wrappers and `evaluate` take: any kind of expert."""
        return self._find(env)

    def _find(self, env: gym.Env) -> Any:
        source, path = self.source, Path(self.source)
        is_sb3 = source != ORACLE and sb3_files.is_model(path)
        if self.skill != 1 and source != ORACLE:
            raise ValueError(f"--skill is the oracle's, and does not apply to {source}")
        if self.vec_normalize and not is_sb3:
            raise ValueError(f"--vec-normalize goes with an SB3 file, which {source} is not")
        if source == ORACLE:
            if not has_oracle(env):
                raise ValueError("this env has no oracle: name a file or a module:function with --policy or --expert")
            return make_expert(env, skill=self.skill).unbound
        if is_sb3:
            if not self.trust:
                raise ValueError(f"{source} is an SB3 file, a pickle that runs code as it loads: add --trust if you do")
            return sb3_files.load_model(path, self.vec_normalize)
        if user_code.is_named(source):
            found = user_code.find(source)
            return found() if isinstance(found, type) else found
        return load_saved_policy(source, self.trust)

    def _file_digest(self) -> str | None:
        """A digest of the files that `load` reads, if any."""
        if self.source == ORACLE or not Path(self.source).exists():
            return None
        digest = hashlib.sha256(self.vec_normalize.read_bytes() if self.vec_normalize else b"")
        with zipfile.ZipFile(_policy_file(self.source)) as archive:  # its members, as a zip also holds its date
            digest.update(repr([member.CRC for member in archive.infolist()]).encode())
        return digest.hexdigest()[:8]


def load_saved_policy(source: str, trust: bool) -> Policy:
    """The policy in a file or a run's folder. With `trust`, the classes that it names are imported."""
    if source == "keyboard":
        raise ValueError("to be the expert yourself, run: imitation-envs play ENV --learner NAME")
    if source.endswith(".py"):
        raise ValueError(f"name a function in {source}, as {source.removesuffix('.py')}:NAME")
    if not Path(source).exists():
        if Path(source + ".zip").exists():
            raise ValueError(f"there is no file {source}, but there is {source}.zip")
        raise ValueError(f"there is no file {source}. Name one of: {SOURCES}")
    file = _policy_file(source)
    if not file.exists():
        raise ValueError(f"{source} is a folder with no {POLICY}: name the folder of a finished run, or a file")
    names = names_to_trust(file) if trust else []
    if names:
        user_code.search_first(Path.cwd())
        learner = remembered(file, "--learner")
        if learner and user_code.is_named(learner):  # its classes may lie in a file that is not on the search path
            user_code.module_of(learner)
    return imitation_envs.load_policy(file, trusted=names)


def names_to_trust(file: Path) -> list[str]:
    """The user's own classes and functions that a policy file needs."""
    manifest, _ = read_archive(file, "policy")
    return manifest.get("needs_trust", [])


def _policy_file(source: str) -> Path:
    return Path(source, POLICY) if Path(source).is_dir() else Path(source)
