"""Turning what `--expert` and `--policy` name into something that chooses actions."""

import hashlib
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

import imitation_envs
from imitation_envs import experts
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.metadata import read_metadata
from imitation_envs.cli import sb3_files, user_code
from imitation_envs.cli.folders import POLICY, remembered
from imitation_envs.cli.options import SOURCES
from imitation_envs.experts.base import AnyExpert
from imitation_envs.learning.policy import Policy
from imitation_envs.storage.archive import read_archive

ORACLE = "oracle"


def has_oracle(env: gym.Env) -> bool:
    """Whether the env brings an expert of its own."""
    return bool(read_metadata(env)["oracle"])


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

    @property
    def is_sb3_file(self) -> bool:
        """Whether it names the file of an SB3 model."""
        return self.source != ORACLE and sb3_files.is_model(Path(self.source))

    def described(self) -> dict[str, Any]:
        """What a run's folder records of it. How it is called changes no label, and is left out."""
        described = {"--expert": self.source, "--skill": self.skill, "expert file": self._file_digest()}
        return described | ({"--distil": True} if self.distil else {})

    def load(self, env: gym.Env | None) -> AnyExpert:
        """It, in a form that the wrappers and `evaluate` take. An oracle needs the env."""
        actor = self._find(env)
        calls = {"concurrency": self.concurrency, "retries": self.retries}
        calls = {name: count for name, count in calls.items() if count is not None}
        if calls:
            actor = _as_remote(actor, calls)
        return experts.with_probabilities(actor) if self.distil else actor

    def _find(self, env: gym.Env | None) -> AnyExpert:
        source, is_sb3 = self.source, self.is_sb3_file
        if self.skill != 1 and source != ORACLE:
            raise ValueError(f"--skill is the oracle's, and does not apply to {source}")
        if self.vec_normalize and not is_sb3:
            raise ValueError(f"--vec-normalize goes with an SB3 file, which {source} is not")
        if source == ORACLE:
            if env is None or not has_oracle(env):
                raise ValueError("this env has no oracle: name a file or a module:function with --policy or --expert")
            return experts.make_expert(env, skill=self.skill).unbound
        if is_sb3:
            if not self.trust:
                raise ValueError(f"{source} is an SB3 file, a pickle that runs code as it loads: add --trust if you do")
            env_space = None if env is None else adapt_env(env).raw_space
            return sb3_files.load_model(Path(source), self.vec_normalize, env_space)
        if user_code.is_named(source):
            found = user_code.find(source)
            return found() if isinstance(found, type) else found
        return _load_saved_policy(source, self.trust)

    def _file_digest(self) -> str | None:
        """A digest of the files that `load` reads, if any."""
        if self.source == ORACLE or not Path(self.source).exists():
            return None
        digest = hashlib.sha256(self.vec_normalize.read_bytes() if self.vec_normalize else b"")
        with zipfile.ZipFile(_policy_file(self.source)) as archive:  # its members, as a zip also holds its date
            digest.update(repr([member.CRC for member in archive.infolist()]).encode())
        return digest.hexdigest()[:8]


def _as_remote(expert: AnyExpert, calls: dict[str, Any]) -> AnyExpert:
    """With these keywords of `remote`, in place of any that it has."""
    if isinstance(expert, experts.batched):
        return experts.batched(_as_remote(expert.function, calls))
    if isinstance(expert, experts.remote):
        own: dict[str, Any] = {"concurrency": expert.concurrency, "retries": expert.retries, "timeout": expert.timeout}
        return experts.remote(expert.function, **own | calls)
    if not callable(expert) or hasattr(expert, "predict"):
        raise ValueError(f"--concurrency and --retries are for a function, and not for a {type(expert).__name__}")
    return experts.remote(expert, **calls)


def _load_saved_policy(source: str, trust: bool) -> Policy:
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
