"""A trained policy: raw observations in, valid actions out."""

import os
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import Batcher, count


class Policy(ABC):
    """Subclass it and write `act` to bring a model of your own."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.actions = Actions(action_space)
        self._batcher = Batcher(observation_space)
        self._rng = np.random.default_rng(0)
        self._step = 0

    @abstractmethod
    def act(self, observations: Any) -> np.ndarray:
        """One action in the space for each of a batch of observations."""

    def decide(self, observations: Any, steps: Any, rng: np.random.Generator) -> np.ndarray:
        """`act`, given each row's step in its episode and random numbers, for policies that need those."""
        return self.act(observations)

    def scores(self, observations: Any) -> np.ndarray | None:
        """The outputs that `actions.from_scores` decodes, if the model has such."""
        return None

    def reset(self, seed: int | None = None) -> None:
        """Begin an episode. Only a policy that depends on the step or on chance needs this."""
        self._step = 0
        if seed is not None:
            self._rng = np.random.default_rng(seed)

    def __call__(self, obs: Any) -> Any:
        """The action for one observation."""
        try:
            batch = self._batcher.one(obs)
        except (TypeError, ValueError) as error:
            if isinstance(obs, tuple) and isinstance(obs[-1], dict):
                raise ValueError("this is what reset() or step() returned: pass the observation alone") from error
            raise
        action = self.decide(batch, self._step, self._rng)
        self._step += 1
        return action[0] if self.actions.shape or self.actions.continuous else action.item()

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, Any]:
        """As in SB3: the action for one observation or the actions for a batch, and a state to pass back in."""
        one = self._batcher.is_one(observation)
        batch = self._batcher.one(observation) if one else self._batcher.many(observation)
        steps = np.zeros(count(self.observation_space, batch), int) if state is None else state[0]
        if episode_start is not None:
            steps = np.where(episode_start, 0, steps)
        actions = self.decide(batch, steps, self._rng)
        return actions[0] if one else actions, (steps + 1,)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, at exactly this path, that `imitation_envs.load_policy` reads."""
        from imitation_envs.learning.policy_files import save_policy

        save_policy(self, path)
