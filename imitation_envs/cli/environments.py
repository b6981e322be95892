"""Making the env that a command names."""

import functools
import os
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from imitation_envs.cli import user_code
from imitation_envs.cli.values import content_of, defaults_of, settings_of

_TAKE_CONTENT = ("level", "track")  # the settings of our games that a file's name may stand for
_SUFFIXES = (".txt", ".json", ".npy", ".csv")


def our_envs() -> dict[str, EnvSpec]:
    """Our specs, by their ids less the namespace."""
    return {key.partition("/")[2]: spec for key, spec in gym.registry.items() if spec.namespace == "imitation_envs"}


def _full_id(name: str) -> str:
    """Ours need no namespace, version or capitals."""
    ours = {alias.lower(): spec.id for short, spec in our_envs().items() for alias in (short, spec.name)}
    ours["kart"] = ours["kartracing"]
    return name if name in gym.registry else ours.get(name.lower(), name)


class SpacesOnly(gym.Env):
    """An env that cannot be played, for whoever needs one only to read its spaces."""

    def __init__(self, observation_space: gym.Space, action_space: gym.Space) -> None:
        self.observation_space = observation_space
        self.action_space = action_space


@dataclass
class EnvChoice:
    """An env as the user named it, which can be made any number of times."""

    id: str  # a Gymnasium id, `module:id`, or `module:name` of a function or class that makes the env
    settings: dict[str, Any]
    typed: tuple[str, ...] = ()  # both, as the user gave them

    @classmethod
    def parse(cls, name: str, pairs: list[str] | None) -> EnvChoice:
        """From a command's ENV and KEY=VALUE arguments."""
        if os.path.isfile(name) and cls.is_a_path(name):
            mend = f", as {name}:ID if the file registers one" if name.endswith(".py") else ""
            raise ValueError(f"{name} is a file: name the env first{mend}, and give a file to --policy or --expert")
        choice = cls(_full_id(name), {}, (name, *(pairs or ())))
        settings = choice.settings = settings_of(pairs, choice.defaults())
        if "render_mode" in settings:
            raise ValueError("leave out render_mode: `watch` and `play` show an env")
        for key in _TAKE_CONTENT if choice.is_ours else ():
            value = settings.get(key)
            if isinstance(value, str) and (os.path.isfile(value) or value.lower().endswith(_SUFFIXES)):
                settings[key] = content_of(Path(value))
        return choice

    @staticmethod
    def is_a_path(name: str) -> bool:
        """Whether this names a file or a folder, and no registered env."""
        return os.path.exists(name) and _full_id(name) not in gym.registry

    @property
    def is_ours(self) -> bool:
        """Whether it is one of the built-in games."""
        return self.id.rpartition(":")[2].startswith("imitation_envs/")

    @property
    def name(self) -> str:
        """The id less any module and namespace."""
        return self.id.rpartition(":")[2].rpartition("/")[2]

    @property
    def makes_batches(self) -> bool:
        """Whether the env plays a batch by itself, and takes its size as `num_envs`."""
        return not self.is_ours and "num_envs" in self.defaults()

    def defaults(self) -> dict[str, Any]:
        """The settings that the env takes, with their defaults, as far as its signature tells."""
        source, spec = self._source(), self._spec()
        if spec is None:
            return defaults_of(source, with_required=True) if callable(source) else {}
        maker: Any = spec.kwargs["game"] if self.is_ours else spec.entry_point or spec.vector_entry_point
        maker = pkgutil.resolve_name(maker) if isinstance(maker, str) else maker
        return defaults_of(maker, with_required=True) | spec.kwargs

    def described(self) -> dict[str, Any]:
        """What a run's folder records of the env."""
        return {"env": self.id, "list of env arguments": sorted(self.settings.items())}

    def held_out(self) -> EnvChoice:
        """The same env on its test split, if it is one of ours and has one."""
        if not self.is_ours or "split" not in self.defaults() or self.settings.get("split", "train") != "train":
            return self
        typed = [word for word in self.typed if not word.startswith("split=")]
        return replace(self, settings=self.settings | {"split": "test"}, typed=(*typed, "split=test"))

    def make(self, num_envs: int = 1, **more: Any) -> gym.Env:
        """The env, or a vector env of `num_envs` of them. `more` adds to the user's settings."""
        try:
            return self._make(num_envs, self.settings | more)
        except (gym.error.NameNotFound, gym.error.NamespaceNotFound) as error:
            raise ValueError(f"{error} Ours are {', '.join(our_envs())}; name your own as module:id") from error
        except Exception as error:
            for key, value in self.settings.items():
                if isinstance(value, str) and os.path.isfile(value):
                    error.add_note(f"To pass the file's content and not its name, write {key}=@{value}")
            if not isinstance(error, TypeError):
                raise
            message = str(error).partition(" was raised from")[0]  # Gymnasium adds every setting
            if "render_mode" in more and "'render_mode'" in message:
                raise ValueError(f"{self.name} cannot be shown: it must take the argument render_mode") from error
            refusal = TypeError(f"cannot make {self.name}: {message}")
            refusal.__notes__ = getattr(error, "__notes__", [])
            raise refusal from error

    def make_visible(self) -> gym.Env:
        """The env, with `render()` giving frames."""
        env = self.make(render_mode="rgb_array")
        if "rgb_array" not in env.metadata.get("render_modes", ()) and env.render_mode != "rgb_array":
            raise ValueError(f'{self.name} cannot be shown: it has no "rgb_array" render mode')
        return env

    def _make(self, num_envs: int, settings: dict[str, Any]) -> Any:
        source, spec = self._source(), self._spec()
        if self.makes_batches:
            if num_envs > 1 or self.defaults()["num_envs"] is None:
                settings = {"num_envs": num_envs} | settings
            num_envs = 1
        if callable(source):
            make_one = functools.partial(source, **settings)
            return make_one() if num_envs == 1 else gym.vector.SyncVectorEnv([make_one] * num_envs)
        if spec is not None and spec.entry_point is None:  # it is registered as a vector env only
            return gym.make_vec(source, **settings)
        if num_envs == 1:
            return gym.make(source, **settings)
        # Other people's native vector envs may take other arguments, or play by other rules.
        return gym.make_vec(source, num_envs, None if self.is_ours else "sync", **settings)

    def _spec(self) -> EnvSpec | None:
        """What Gymnasium has registered under the id; with no version given, the newest."""
        source = self._source()
        specs = [spec for spec in gym.registry.values() if source in (spec.id, spec.id.rpartition("-v")[0])]
        return max(specs, key=lambda spec: spec.version or 0, default=None)

    def _source(self) -> str | Callable[..., Any]:
        """The id to look up in Gymnasium's registry, or the user's own function or class."""
        if not user_code.is_named(self.id):
            return self.id
        name = self.id.rpartition(":")[2]
        maker = getattr(user_code.module_of(self.id), name, None)
        is_registered = any(name in (spec.id, spec.name) for spec in gym.registry.values())
        return maker if callable(maker) and not is_registered else name
