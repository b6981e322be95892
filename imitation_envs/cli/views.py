"""Turning `--learner-obs` and `--expert-obs` into the views that the wrappers take."""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
from gymnasium import spaces

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.layers import kind_of
from imitation_envs.adapters.views import ViewArgument
from imitation_envs.cli import user_code
from imitation_envs.cli.folders import remembered
from imitation_envs.cli.normalizers import give_statistics, read_statistics
from imitation_envs.spaces.types import Action
from imitation_envs.wrappers import DAggerWrapper, VectorDAggerWrapper

_ENTRY = r"(-?\d+|(-?\d+)?:(-?\d+)?)"
_ENTRIES = re.compile(rf"{_ENTRY}(,{_ENTRY})*")


@dataclass(frozen=True)
class Views:
    """What the learner and the expert see, as it was typed. None is the whole observation."""

    learner: str | None = None
    expert: str | None = None

    def described(self) -> dict[str, str]:
        """The options that were given."""
        both = {"--learner-obs": self.learner, "--expert-obs": self.expert}
        return {option: text for option, text in both.items() if text is not None}

    def for_expert(self, source: str | None, trust: bool) -> Views:
        """An expert that is a run's policy sees what it saw in that run, unless it was given a view."""
        if source is None or self.expert is not None:
            return self
        return replace(self, expert=_view_in_its_run(source, "--expert-obs", trust))

    def functions(self) -> list[str]:
        """The views that are a `module:function`."""
        return list(filter(_is_function, self.described().values()))

    def keywords(self, env: gym.Env) -> dict[str, ViewArgument]:
        """The wrappers' `learner_obs` and `expert_obs`, as far as they were given."""
        space = adapt_env(env).raw_space
        return {
            option.removeprefix("--").replace("-", "_"): _view(option, text, space)
            for option, text in self.described().items()
        }

    def adapt(self, env: gym.Env) -> EnvAdapter:
        """An adapter of the env, whose `observation_space` is the learner's view."""
        return adapt_env(env, **self.keywords(env))

    def as_learner_sees(self, env: gym.Env) -> gym.Env:
        """A single env whose observations are the learner's view."""
        return env if self.learner is None else _LearnersView(self.adapt(env))

    def wrap(self, env: Any, expert: Any, **keywords: Any) -> DAggerWrapper | VectorDAggerWrapper:
        """The env in the DAgger wrapper for its kind."""
        wrapper: Any = DAggerWrapper if kind_of(env) == "single" else VectorDAggerWrapper
        return wrapper(env, expert, **self.keywords(env), **keywords)


class _LearnersView(gym.Wrapper):
    def __init__(self, adapter: EnvAdapter) -> None:
        super().__init__(cast(gym.Env, adapter.env))
        self.observation_space = adapter.observation_space
        self._adapter = adapter

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._adapter.reset(seed, options)

    def step(self, action: Action) -> Any:
        return self._adapter.step(self._adapter.read_actions(action))


def adapt_for_policy(env: gym.Env, policy: str, views: Views, trust: bool) -> EnvAdapter:
    """The env as a policy saw it in its run: through the same view, unless one is given, and normalised alike."""
    give_statistics(env, read_statistics([policy]))
    if views.learner is None:
        views = replace(views, learner=_view_in_its_run(policy, "--learner-obs", trust))
    return views.adapt(env)


def _view_in_its_run(source: str, option: str, trust: bool) -> str | None:
    """What a run's policy saw as the learner. `option` is how the user can name a view for it now."""
    view = remembered(Path(source), "--learner-obs")
    if view is not None and _is_function(view) and not trust:
        mend = f"add {option} {shlex.quote(view)}, or --trust"
        raise ValueError(f"{source} sees the env through a function, which is code to run: {mend}")
    return view


def _is_function(text: str) -> bool:
    return user_code.is_named(text) and not _ENTRIES.fullmatch(text)


def _view(option: str, text: str, space: gym.Space) -> ViewArgument:
    if isinstance(space, spaces.Dict) and text in space.spaces:
        return text
    if _is_function(text):
        return user_code.find(text)
    is_list = text.startswith("[") or "," in text or ":" in text
    words = [word.strip() for word in text.strip("[]").split(",") if word.strip()]
    if isinstance(space, spaces.Dict):
        return words if is_list else text
    if not _ENTRIES.fullmatch(",".join(words)) or not isinstance(space, spaces.Box | spaces.Tuple):
        raise ValueError(
            f"{option} must be entries, as 0,2 or 0:5, or module:function, not {text!r}: the env's observations "
            f"are in {space}, which has no keys"
        )
    size = len(space) if isinstance(space, spaces.Tuple) else space.shape[0]
    entries = [entry for word in words for entry in _entries(option, word, size)]
    return entries if is_list else entries[0]


def _entries(option: str, word: str, size: int) -> range:
    """The positions that `2`, `-1` or `5:8` names."""
    bounds = [int(bound) if bound else None for bound in word.split(":")]
    if any(bound is not None and abs(bound) > size for bound in bounds):
        bounds = [0, 0]
    elif len(bounds) == 1:
        bounds.append(int(word) + 1 or None)
    entries = range(size)[slice(*bounds)]
    if not entries:
        raise ValueError(f"{option} names {word}, but the observation's entries are 0 to {size - 1}")
    return entries
