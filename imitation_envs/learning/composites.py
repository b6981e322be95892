"""Policies made of other policies."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.nested import count, take


class Composite(Policy):
    def __init__(self, members: Sequence[Policy]) -> None:
        super().__init__(members[0].observation_space, members[0].action_space)
        self.members = list(members)

    @abstractmethod
    def choose(self, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Which member acts in each row."""

    def act(self, observations: Any) -> np.ndarray:
        return self.decide(observations, self._step, self._rng)

    def decide(self, observations: Any, steps: Any, rng: np.random.Generator) -> np.ndarray:
        rows = count(self.observation_space, observations)
        chosen = self.choose(np.full(rows, steps), rng)
        if rows == 1:
            return self.members[chosen[0]].act(observations)
        actions = np.empty((rows, *self.actions.shape), self.actions.dtype)
        for member in np.unique(chosen):
            actions[chosen == member] = self.members[member].act(take(observations, chosen == member))
        return actions


class MixturePolicy(Composite):
    """Draws a member anew at every step, with probabilities `weights`."""

    def __init__(self, members: Sequence[Policy], weights: Any) -> None:
        super().__init__(members)
        self.weights = np.asarray(weights, float)
        self._edges = np.cumsum(self.weights)[:-1]

    def choose(self, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._edges.searchsorted(rng.random(len(steps)), "right")


class StepwisePolicy(Composite):
    """A member for each `block` of steps; the last serves all later steps too.

    `policy(obs)` counts its calls, so call `policy.reset()` as each episode begins. `predict` counts in its state.
    """

    def __init__(self, members: Sequence[Policy], block: int) -> None:
        super().__init__(members)
        self.block = block

    def choose(self, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.minimum(steps // self.block, len(self.members) - 1)


def members_of(policy: Policy | None) -> list[Policy]:
    return policy.members if isinstance(policy, Composite) else []
