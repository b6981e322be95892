"""Describing an env: its wrappers, its id, and the settings of each."""

from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from imitation_envs.adapters.layers import is_game, layers
from imitation_envs.adapters.subenvs import in_each
from imitation_envs.training.checkpoint.identity.description import Description, all_entries, describe

# Wrappers that only watch.
WATCHERS = {"HumanRendering", "Monitor", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"}
WATCHERS |= {"RecordVideo", "RenderCollection", "VecMonitor", "VecVideoRecorder"}
NO_SETTINGS = {"render_mode", "game", "vectorization_mode", "num_envs"}


def describe_env(env: Any) -> Description:
    """Its entry "layers" names the wrappers from the outside in, then the env, and last its id if it has one."""
    stack = [layer for layer in layers(env) if type(layer).__name__ not in WATCHERS]
    names = [type(layer).__name__ for layer in stack]
    values = {}
    for name, layer in zip(names, stack):
        while name in values:  # the same wrapper again
            name += "'"
        values[name] = layer

    sub_envs = in_each(env, describe_env)
    spec = None if sub_envs else vars(stack[-1]).get("spec")
    if spec and is_game(stack[-1]):  # its keywords say all, and its insides may change with our releases
        del values[names[-1]]
    description = describe(values)
    if spec:
        names.append(spec.id)
        registered = _keywords(gym.registry[spec.id]) if spec.id in gym.registry else {}
        for path, text in _keywords(spec).items():
            description["defaults" if text == registered.get(path) else "named"][path] = text
    if sub_envs:
        names.append(sub_envs[0]["named"]["layers"])
        _add_sub_envs(description, sub_envs)
    description["named"].pop("layers", None)
    description["named"] = {"layers": " > ".join(names)} | description["named"]
    return description


def _keywords(spec: EnvSpec) -> dict[str, str]:
    keywords = {f"{spec.id}.{key}": value for key, value in spec.kwargs.items() if key not in NO_SETTINGS}
    return all_entries(describe(keywords))


def _add_sub_envs(description: Description, sub_envs: list[Description]) -> None:
    """The first one whole, and of each other one what differs from that."""
    first = sub_envs[0]
    for kind in ("named", "defaults", "details", "releases"):
        description[kind] |= first[kind]
    usual = all_entries(first)
    for index, sub_env in enumerate(sub_envs[1:], 1):
        for path, text in all_entries(sub_env).items():
            if text != usual.get(path):
                description["named"][f"{path} in sub-env {index}"] = text
