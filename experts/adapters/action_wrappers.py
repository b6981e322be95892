"""Carrying an action from the unwrapped env's space out through the wrappers round it."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import vector

from imitation_envs.adapters.subenvs import layers

# These leave the meaning of an action that is in the inner space as it is.
_HARMLESS = (gym.wrappers.ClipAction, vector.ClipAction, gym.wrappers.StickyAction)


def _action_space(env: Any) -> Any:
    return env.single_action_space if isinstance(env, gym.vector.VectorEnv) else env.action_space


class Outward:
    """Maps actions of the innermost env to those of the outermost wrapper that have the same effect."""

    def __init__(self, env: Any) -> None:
        stack = layers(env)
        self._lines: list[tuple[np.ndarray, np.ndarray]] = []  # inner = offset + slope * outer; inside first
        for layer, inner in reversed(list(zip(stack, stack[1:]))):  # noqa: RUF007
            if isinstance(layer, gym.wrappers.RescaleAction | vector.RescaleAction):
                single: Any = vars(layer).get("wrapper", layer)
                offset, at_one = (single.func(np.full(single.action_space.shape, x)) for x in (0.0, 1.0))
                self._lines.append((offset, at_one - offset))
            elif not isinstance(layer, _HARMLESS) and (
                isinstance(layer, gym.ActionWrapper | gym.vector.VectorActionWrapper)
                or _action_space(layer) != _action_space(inner)
            ):
                raise ValueError(
                    f"the expert answers in the unwrapped env's action space, but {type(layer).__name__} changes "
                    "what actions mean and cannot be inverted. Put that wrapper outside the DAgger wrapper, or "
                    "pass an Expert subclass or a function of the observation that answers in the outer space"
                )

    def __call__(self, actions: Any) -> Any:
        for offset, slope in self._lines if actions is not None else ():
            actions = (np.asarray(actions) - offset) / slope
        return actions
