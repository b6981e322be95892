"""What an env says of itself."""

from typing import Any

from imitation_envs.adapters.gymnasium import time_limit
from imitation_envs.adapters.layers import AnyEnv, find_attribute, layers
from imitation_envs.adapters.normalizers import reward_scalers
from imitation_envs.adapters.subenvs import in_each


def read_metadata(env: AnyEnv) -> dict[str, Any]:
    """`EnvAdapter.metadata`. The first sub-env speaks for a vector env that has such."""
    of_sub_envs = in_each(env, read_metadata)
    if of_sub_envs:
        return of_sub_envs[0]
    stack = layers(env)
    stated = getattr(stack[-1], "metadata", {})
    limits = [*map(time_limit, stack), stated.get("max_steps")]
    limits.append(find_attribute(env, "max_episode_length"))  # Isaac Lab's name
    metadata = {name: stated.get(name) for name in ("oracle", "metrics", "ratios", "episodes")}
    metadata["scales_rewards"] = bool(reward_scalers(env))
    metadata["max_steps"] = min((int(limit) for limit in limits if limit and 0 < limit < float("inf")), default=None)
    return metadata
