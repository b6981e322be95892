"""Describing an env: its wrappers, its id, and the settings of each."""

from typing import Any

import gymnasium as gym

from imitation_envs.adapters.subenvs import in_each, is_game, layers
from imitation_envs.training.checkpoint.identity.description import Description, describe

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
    if spec:
        if is_game(stack[-1]):  # its keywords say all, and its insides may change with our releases
            del values[names[-1]]
        registered = gym.registry[spec.id].kwargs if spec.id in gym.registry else {}
        for key, value in spec.kwargs.items():
            if key not in NO_SETTINGS and not (key in registered and _is_equal(value, registered[key])):
                values[f"{spec.id}.{key}"] = value
        names.append(spec.id)
    description = describe(values)
    if sub_envs:
        names.append(sub_envs[0]["named"]["layers"])
        _add_sub_envs(description, sub_envs)
    description["named"].pop("layers", None)
    description["named"] = {"layers": " > ".join(names)} | description["named"]
    return description


def _is_equal(first: object, second: object) -> bool:
    return describe({"": first}) == describe({"": second})


def _add_sub_envs(description: Description, sub_envs: list[Description]) -> None:
    """The first one whole, and of each other one what differs from that."""
    first = sub_envs[0]
    for kind in ("named", "defaults", "details", "releases"):
        description[kind] |= first[kind]
    usual = first["defaults"] | first["details"] | first["named"]
    for index, sub_env in enumerate(sub_envs[1:], 1):
        for path, text in (sub_env["defaults"] | sub_env["details"] | sub_env["named"]).items():
            if text != usual.get(path):
                kind = "details" if path in sub_env["details"] else "named"
                description[kind][f"{path} in sub-env {index}"] = text
