"""Turning `--learner-obs` and `--expert-obs` into the views that the wrappers take."""

import functools
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.kinds import adapt_env, kind_of
from imitation_envs.cli import user_code
from imitation_envs.cli.folders import remembered
from imitation_envs.wrappers import DAggerWrapper, VectorDAggerWrapper

_ENTRY = r"(-?\d+|(-?\d+)?:(-?\d+)?)"
_ENTRIES = re.compile(rf"{_ENTRY}(,{_ENTRY})*")


@dataclass(frozen=True)
class Views:
    """What the learner and the expert see, as it was typed. None is the whole observation."""

    learner: str | None = None
    expert: str | None = None

    @classmethod
    def for_policy(cls, policy: str, learner: str | None, expert: str | None, trust: bool) -> Views:
        """With the view of the run that wrote `policy`, unless another is given."""
        if learner is None and Path(policy).exists():
            learner = remembered(Path(policy), "--learner-obs")
            if learner and _is_function(learner) and not trust:
                mend = f"add --learner-obs {shlex.quote(learner)}, or --trust"
                raise ValueError(f"{policy} sees the env through a function, which is code to run: {mend}")
        return cls(learner, expert)

    def described(self) -> dict[str, str]:
        """The options that were given."""
        both = {"--learner-obs": self.learner, "--expert-obs": self.expert}
        return {option: text for option, text in both.items() if text is not None}

    def keywords(self, env: gym.Env) -> dict[str, Any]:
        """The wrappers' `learner_obs` and `expert_obs`, as far as they were given."""
        space = getattr(env, "single_observation_space", env.observation_space)
        return {
            option.removeprefix("--").replace("-", "_"): _view(option, text, space)
            for option, text in self.described().items()
        }

    def adapt(self, env: gym.Env) -> EnvAdapter:
        """An adapter of the env, whose `observation_space` is the learner's view."""
        return adapt_env(env, **self.keywords(env))

    def wrap(self, env: Any, expert: Any, **keywords: Any) -> DAggerWrapper | VectorDAggerWrapper:
        """The env in the DAgger wrapper for its kind."""
        wrapper: Any = DAggerWrapper if kind_of(env) == "single" else VectorDAggerWrapper
        return wrapper(env, expert, **self.keywords(env), **keywords)


def _is_function(text: str) -> bool:
    return user_code.is_named(text) and not _ENTRIES.fullmatch(text)


def _view(option: str, text: str, space: gym.Space) -> Any:
    """A key, a list of keys, or a function of one observation."""
    if isinstance(space, spaces.Dict) and text in space.spaces:
        return text
    if _is_function(text):
        return user_code.find(text)
    if isinstance(space, spaces.Dict):
        keys = [key.strip() for key in text.strip("[]").split(",") if key.strip()]
        return keys if "," in text or text.startswith("[") else text
    entries = text.strip("[]").replace(" ", "")
    if not (_ENTRIES.fullmatch(entries) and space.shape):
        raise ValueError(
            f"{option} must be entries, as 0,2 or 0:5, or module:function, not {text!r}: the env's observations "
            f"are in {space}, which has no keys"
        )
    return functools.partial(take_entries, index=_index(option, entries, space.shape[-1]))


def _index(option: str, entries: str, size: int) -> tuple[int, ...]:
    """The positions that `0,2,5:8` names."""
    index: list[int] = []
    for entry in entries.split(","):
        bounds = [int(bound) if bound else None for bound in entry.split(":")]
        chosen = range(size)[slice(*bounds)] if ":" in entry else [int(entry)]
        if not chosen or not -size <= chosen[0] < size:
            raise ValueError(f"{option} names {entry}, but the observation's entries are 0 to {size - 1}")
        index += chosen
    return tuple(index)


def take_entries(observation: np.ndarray, index: tuple[int, ...]) -> np.ndarray:
    """Some entries of an observation, along its last axis."""
    return observation[..., list(index)]
