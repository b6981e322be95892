"""Whether what was made for one pair of spaces suits another."""

from typing import Protocol

from gymnasium import spaces

from imitation_envs.spaces.nested import ARRAY_SPACES, children, is_image


class HasSpaces(Protocol):
    """An env, its adapter, a policy or a dataset."""

    @property
    def observation_space(self) -> spaces.Space:
        """The space of one observation."""

    @property
    def action_space(self) -> spaces.Space:
        """The space of one action."""


def layout(space: spaces.Space) -> object:
    """What two spaces must share for one's values to mean the same in the other.

    The bounds of a `Box` may differ, and so may the order of a `Dict`'s keys. So split a batch by the space of
    whoever will use its arrays, and never pair the leaves of two spaces by position.
    """
    if isinstance(space, spaces.Box):
        return space.shape, is_image(space)
    if isinstance(space, ARRAY_SPACES):
        return space
    return {key: layout(child) for key, child in children(space)}


def check_spaces(name: str, owner: HasSpaces, env: HasSpaces) -> None:
    """Refuse a policy or dataset that was made for other spaces than the env's."""
    if layout(owner.observation_space) != layout(env.observation_space):
        raise ValueError(
            f"the {name} is for observations in {owner.observation_space}, but the env gives {env.observation_space}"
        )
    if owner.action_space != env.action_space:
        raise ValueError(f"the {name} is for actions in {owner.action_space}, but the env takes {env.action_space}")
