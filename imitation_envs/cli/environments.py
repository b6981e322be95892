"""Making the env that a command names."""

import inspect
import os
import pkgutil
import sys
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from imitation_envs.cli.options import settings_of


def our_envs() -> dict[str, gym.envs.registration.EnvSpec]:
    """By their ids less the namespace."""
    return {key.partition("/")[2]: spec for key, spec in gym.registry.items() if spec.namespace == "imitation_envs"}


def search_current_folder() -> None:
    """Let `module:name` be found where the user stands, as `python` would."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())


@dataclass
class EnvChoice:
    id: str
    settings: dict[str, Any]
    typed: tuple[str, ...] = ()  # both, as the user gave them

    @classmethod
    def parse(cls, name: str, pairs: list[str] | None) -> EnvChoice:
        if os.path.isfile(name):
            raise ValueError(f"{name} is a file: name the env first, and give a file to --policy or --expert")
        settings = settings_of(pairs)
        if "render_mode" in settings:
            raise ValueError("leave out render_mode: `watch` and `play` show an env")
        ours = {alias.lower(): spec.id for short, spec in our_envs().items() for alias in (short, spec.name)}
        ours["kart"] = ours["kartracing"]
        if ":" in name:
            search_current_folder()
        return cls(name if name in gym.registry else ours.get(name.lower(), name), settings, (name, *(pairs or ())))

    def described(self) -> dict[str, Any]:
        return {"env": self.id, "list of env arguments": sorted(self.settings.items())}

    def held_out(self) -> EnvChoice:
        """The same env on its test split, if it is one of ours and has one."""
        if not self.is_ours or self.settings.get("split", "train") != "train":
            return self
        with self.make() as env:
            game = pkgutil.resolve_name(env.spec.kwargs["game"])
        if "split" not in inspect.signature(game).parameters:
            return self
        typed = [word for word in self.typed if not word.startswith("split=")]
        return EnvChoice(self.id, self.settings | {"split": "test"}, (*typed, "split=test"))

    @property
    def is_ours(self) -> bool:
        return self.id.rpartition(":")[2].startswith("imitation_envs/")

    @property
    def name(self) -> str:
        """The id less any module and namespace."""
        return self.id.rpartition(":")[2].rpartition("/")[2]

    def make(self, num_envs: int = 1, **more: Any) -> Any:
        try:
            if num_envs == 1:
                return gym.make(self.id, **self.settings, **more)
            # Other people's native vector envs may take other arguments, or play by other rules.
            mode = None if self.is_ours else "sync"
            return gym.make_vec(self.id, num_envs, mode, **self.settings, **more)
        except (gym.error.NameNotFound, gym.error.NamespaceNotFound) as error:
            raise ValueError(f"{error} Ours are {', '.join(our_envs())}; name your own as module:id") from error
        except TypeError as error:
            raise TypeError(f"cannot make {self.name}: {str(error).partition(' was raised from')[0]}") from error

    def make_visible(self) -> gym.Env:
        env = self.make(render_mode="rgb_array")
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise ValueError(f'{self.name} cannot be shown: it has no "rgb_array" render mode')
        return env
