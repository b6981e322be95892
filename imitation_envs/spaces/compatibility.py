"""Whether what was made for one pair of spaces suits another."""

from typing import Any

from gymnasium import spaces

from imitation_envs.spaces.nested import ARRAY_SPACES, _children, is_image


def layout(space: Any) -> Any:
    """What two spaces must share for one's values to mean the same in the other. Box bounds may differ."""
    if isinstance(space, spaces.Box):
        return space.shape, is_image(space)
    if isinstance(space, ARRAY_SPACES):
        return space
    return [(key, layout(child)) for key, child in _children(space)]


def check_spaces(name: str, owner: Any, env: Any) -> None:
    """Refuse a policy or dataset that was made for other spaces than the env's."""
    if layout(owner.observation_space) != layout(env.observation_space):
        raise ValueError(
            f"the {name} is for observations in {owner.observation_space}, but the env gives {env.observation_space}"
        )
    if owner.action_space != env.action_space:
        raise ValueError(f"the {name} is for actions in {owner.action_space}, but the env takes {env.action_space}")
