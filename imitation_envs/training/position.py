"""Where a labeller stands between two steps: enough to go on exactly, if the env is one of our games."""

from imitation_envs.storage.archive import Arrays, prefixed, section
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import Labeller

type Position = Arrays
"""The env adapter's state, and each hook's. It is empty where there is no going back, and episodes begin anew."""


def has_positions(labeller: Labeller) -> bool:
    """Whether the labeller can go back exactly. An expert's memory cannot be saved."""
    return labeller.adapter.restores_exactly and not labeller.expert_adapter.remembers


def take_position(labeller: Labeller, hooks: list[StepHook]) -> Position:
    """Where the labeller and these hooks stand."""
    if not has_positions(labeller) or labeller.adapter.obs is None:
        return {}
    position = labeller.adapter.state_dict()
    for index, hook in enumerate(hooks):
        position |= prefixed(f"rule{index}.", hook.state_dict())
    return position


def restore_hooks(hooks: list[StepHook], position: Position) -> None:
    """Give prepared hooks what they remembered at this position."""
    for index, hook in enumerate(hooks):
        if state := section(f"rule{index}.", position):
            hook.load_state_dict(state)
