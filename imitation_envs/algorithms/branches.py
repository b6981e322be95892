"""A batch of sub-envs that plays on from saved states."""

import numpy as np

from imitation_envs.experts.adapters.base import ExpertAdapter
from imitation_envs.experts.base import Oracle
from imitation_envs.learning.policy import Inputs
from imitation_envs.spaces.clipping import Clipping
from imitation_envs.spaces.flags import all_set, any_set
from imitation_envs.spaces.types import Flags


class _Unrecorded(Clipping):
    """A roll-out's actions are no labels, so they are clipped with no count and no warning."""

    def record(self, excess: np.ndarray, example: object, space: object) -> None:
        pass


class Branch:
    """A copy of an env with its expert. Trial `i` plays candidate `i % count` in state `i // count`."""

    def __init__(self, expert_adapter: ExpertAdapter, trials: np.ndarray) -> None:
        self.expert_adapter, self.adapter = expert_adapter, expert_adapter.adapter
        expert_adapter.clipping, expert_adapter.wants_probabilities = _Unrecorded(expert_adapter.who), False
        self.trials = trials  # of each sub-env; -1 where it has none, or its episode has ended

    def inputs(self, rng: np.random.Generator) -> Inputs:
        """What a policy is given at this step."""
        return Inputs(self.adapter.obs, self.adapter.steps, rng, self.adapter.mask)

    def ask(self, where: Flags, actions: np.ndarray) -> None:
        """Write the expert's actions for these sub-envs into `actions`."""
        self.expert_adapter.label(where, actions, np.zeros(len(where), bool))

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Play, and give the trials that were running, with their rewards."""
        adapter, trials = self.adapter, self.trials
        if adapter.mask is not None:  # for the sub-envs that have no trial
            actions = adapter.actions.obey(actions, adapter.mask)
        self.expert_adapter.observe(actions)
        adapter.step(actions)
        if adapter.ended is not None:
            self.trials = np.where(adapter.ended, -1, trials)
        return trials[trials >= 0], np.ravel(adapter.reward)[trials >= 0]

    def reset_ended(self) -> None:
        """Let a batch go on although some of its episodes are over."""
        self.adapter.reset_ended()


class GameBranch(Branch):
    """State rows of one of our games, one for each trial. A row is dropped as soon as its episode ends."""

    def __init__(self, expert_adapter: ExpertAdapter, state: np.ndarray) -> None:
        super().__init__(expert_adapter, np.arange(len(state)))
        self._base = self.adapter.env
        self._load(state)

    def _load(self, state: np.ndarray) -> None:
        self._base.state, self.adapter.obs = state, None
        self.adapter.num_envs = self._base.num_envs = len(state)

    def _observe(self) -> None:
        """Observations are made only if someone looks, since drawing them can cost more than the step."""
        if self.adapter.obs is None:
            self.adapter.show(self._base.game.observe(self._base.state))
            self.adapter.began = self.adapter.clock - self._base.state["steps"]

    def inputs(self, rng: np.random.Generator) -> Inputs:
        """What a policy is given at this step."""
        self._observe()
        return super().inputs(rng)

    def ask(self, where: Flags, actions: np.ndarray) -> None:
        """An oracle needs no observation, and its answers no check."""
        game, state, expert = self._base.game, self._base.state, self.expert_adapter.expert
        if isinstance(expert, Oracle):
            actions[where] = expert.label(game, state if all_set(where) else take_rows(state, where))
        else:
            self._observe()
            super().ask(where, actions)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Play, and give the trials that were running, with their rewards."""
        state, trials = self._base.state, self.trials
        self._base.game.advance(state, actions.astype(float).reshape(len(state), -1))
        rewards = state["reward"]
        ended = state["terminated"] | state["truncated"] | (state["steps"] >= self.adapter.metadata["max_steps"])
        if any_set(ended):
            state, self.trials = take_rows(state, ~ended), trials[~ended]
        self._load(state)
        return trials, rewards

    def reset_ended(self) -> None:
        """No ended row is left."""


def take_rows(state: np.ndarray, index: np.ndarray) -> np.ndarray:
    """A game's state rows, copied as plain bytes: that is many times faster than NumPy's field after field."""
    return state.view((np.void, state.itemsize))[index].view(state.dtype)
