"""SB3 counts every Discrete from 0. This makes a model's `predict` count from each space's `start`."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from imitation_envs.spaces.nested import join, leaves, split


class CountsFromStart:
    """A first base class for an SB3 policy."""

    counts_from_start = True
    observation_space: Space
    action_space: Space

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> tuple[np.ndarray, Any]:
        """SB3's `predict`, on observations and actions as the env has them."""
        space = self.observation_space
        parts = [np.asarray(part) - _start(leaf) for part, leaf in zip(split(space, observation), leaves(space))]
        actions, state = super().predict(join(space, parts), *args, **kwargs)  # type: ignore[misc]
        return actions + _start(self.action_space), state


def has_shifted_start(model: BaseAlgorithm) -> bool:
    """Whether any of the model's discrete observations or actions starts elsewhere than at 0."""
    return any(np.any(_start(leaf)) for leaf in (*leaves(model.observation_space), model.action_space))


def count_from_start(model: BaseAlgorithm) -> None:
    """Give the model a subclass of its policy if it needs one. SB3 saves and loads the class with the model."""
    if has_shifted_start(model) and not isinstance(model.policy, CountsFromStart):
        base = type(model.policy)
        model.policy_class = model.policy.__class__ = type(base.__name__, (CountsFromStart, base), {})


def own_class(policy: BasePolicy) -> type[BasePolicy]:
    """The class that the policy was built with."""
    return type(policy).__bases__[1] if isinstance(policy, CountsFromStart) else type(policy)


def _start(leaf: Space) -> np.ndarray | int:
    return leaf.start if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete) else 0
