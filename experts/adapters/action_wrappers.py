"""Carrying an action from the unwrapped env's space out through the wrappers round it."""

import dataclasses
import itertools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import vector

from imitation_envs.adapters.layers import AnyEnv, layers
from imitation_envs.experts.base import Answer
from imitation_envs.spaces.tensors import to_numpy

# These leave the meaning of an action that is in the inner space as it is.
_HARMLESS = (gym.wrappers.ClipAction, vector.ClipAction, gym.wrappers.StickyAction)
_RESCALERS = (gym.wrappers.RescaleAction, vector.RescaleAction)


def _action_space(env: AnyEnv) -> gym.Space:
    return env.single_action_space if isinstance(env, gym.vector.VectorEnv) else env.action_space


class OuterActions:
    """Maps actions of the innermost env to those of the outermost wrapper that have the same effect."""

    def __init__(self, env: AnyEnv) -> None:
        self.rescalings: list[tuple[np.ndarray, np.ndarray]] = []  # inner = offset + slope * outer; inside first
        for inner, layer in itertools.pairwise(reversed(layers(env))):
            transforms = isinstance(layer, gym.ActionWrapper | gym.vector.VectorActionWrapper)
            if isinstance(layer, _RESCALERS):
                single = vars(layer).get("wrapper", layer)  # the vector kind holds one of the single kind
                offset = single.func(np.zeros(single.action_space.shape))
                slope = single.func(np.ones(single.action_space.shape)) - offset
                self.rescalings.append((offset, slope))
            elif not isinstance(layer, _HARMLESS) and (transforms or _action_space(layer) != _action_space(inner)):
                raise ValueError(
                    f"the expert answers in the unwrapped env's action space, but {type(layer).__name__} changes "
                    "what actions mean and cannot be inverted. Put that wrapper outside the DAgger wrapper, or "
                    "pass an Expert subclass or a function of the observation that answers in the outer space"
                )

    def __call__(self, answer: Any) -> object:
        """The same answer, or batch of answers, in the outer space."""
        if not self.rescalings or answer is None:
            return answer
        if isinstance(answer, Answer):
            return dataclasses.replace(answer, action=self(answer.action))
        for offset, slope in self.rescalings:
            answer = (np.asarray(to_numpy(answer)) - offset) / slope
        return answer
