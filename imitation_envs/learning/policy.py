"""A trained policy: raw observations in, valid actions out."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike

from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import Batcher, count, take
from imitation_envs.spaces.types import Action, Batch, Flags, Observation

type State = tuple[np.ndarray, ...]
"""A policy's memory: arrays with a row for each sub-env. It is empty if the policy has none."""


@dataclass(slots=True)
class Inputs:
    """All that a policy may use in one step of a batch of sub-envs."""

    observations: Batch
    steps: np.ndarray  # how many steps each row's episode has had
    rng: np.random.Generator
    mask: np.ndarray | None = None  # which actions each row allows

    @property
    def episode_start(self) -> Flags:
        """The rows whose episode has just begun."""
        return self.steps == 0

    def take(self, rows: np.ndarray) -> Inputs:
        """The inputs of some rows."""
        mask = None if self.mask is None else self.mask[rows]
        return Inputs(take(self.observations, rows), self.steps[rows], self.rng, mask)


class Policy(ABC):
    """Chooses actions from raw observations. Subclass it and write `act` to bring a model of your own.

    If yours has a memory, either clear that in `reset`, or keep it explicit with `initial_state` and `step`. Both ways,
    each sub-env has its own memory in `learn` and `evaluate`, and begins each episode afresh.
    """

    accepts_nan = False  # if not, `learn` and `evaluate` give it 0 in place of NaN

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.actions = Actions(action_space)
        self._batcher = Batcher(observation_space)
        self._rng = np.random.default_rng(0)
        self._step = 0
        self._episode_state: State | None = None  # of `policy(obs)`

    @abstractmethod
    def act(self, observations: Batch) -> Batch:
        """One action in the space for each of a batch of observations."""

    def scores(self, observations: Batch) -> np.ndarray | None:
        """A row for each observation, if the model has such: values for a Box, else a score for each choice."""
        return None

    def initial_state(self, num_envs: int) -> State:
        """The memory with which each of this many sub-envs begins an episode."""
        return ()

    def step(self, inputs: Inputs, state: State) -> tuple[Batch, State]:
        """The actions for one step, and the memory after it. The caller resets the memory between episodes."""
        actions = self.act(inputs.observations)
        if inputs.mask is not None:
            actions = self._best_allowed(actions, inputs.observations, inputs.mask)
        return actions, state

    def _best_allowed(self, actions: Batch, observations: Batch, mask: np.ndarray) -> Batch:
        chosen = np.array(self.actions.pack(actions), self.actions.dtype).reshape(len(mask), *self.actions.shape)
        forbidden = ~self.actions.allowed(chosen, mask)
        if not forbidden.any():
            return actions
        scores = self.scores(observations)
        if scores is not None:
            chosen[forbidden] = self.actions.pack(self.actions.from_scores(scores, mask))[forbidden]
        return self.actions.unpack(self.actions.obey(chosen, mask))

    def reset(self, seed: int | None = None) -> None:
        """Begin an episode for `policy(obs)`. Only a policy that depends on the past or on chance needs this."""
        self._step = 0
        self._episode_state = None
        if seed is not None:
            self._rng = np.random.default_rng(seed)

    def __call__(self, obs: Observation, mask: ArrayLike | None = None) -> Action:
        """The action for one observation, among those that the mask allows. A memory goes on from the last call."""
        try:
            batch = self._batcher.one(obs)
        except (TypeError, ValueError) as error:
            if isinstance(obs, tuple) and isinstance(obs[-1], dict):
                raise ValueError("this is what reset() or step() returned: pass the observation alone") from error
            raise
        if mask is None and type(self).step is Policy.step:  # the usual case, in which each microsecond shows
            actions: Any = self.act(batch)
        else:
            inputs = Inputs(batch, np.array([self._step]), self._rng, self._mask_of(mask, 1))
            actions, self._episode_state = self.step(inputs, self._episode_state or self.initial_state(1))
        self._step += 1
        if self.actions.nested:
            return self.actions.one(self.actions.pack(actions), 0)
        return actions[0] if self.actions.shape or self.actions.continuous else actions.item()

    def predict(
        self,
        observation: Observation | Batch,
        state: State | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Action | Batch, State]:
        """As in SB3: the action for one observation or the actions for a batch, and a state to pass back in.

        Args:
            observation: one raw observation, or a batch.
            state: what the last call returned. The policy itself keeps nothing.
            episode_start: True for each row whose episode has just begun.
            deterministic: taken for SB3's sake. A policy always plays its best action.
            action_masks: True for each action that is allowed, as in sb3-contrib.
        """
        is_one = self._batcher.is_one(observation)
        batch = self._batcher.one(observation) if is_one else self._batcher.many(observation)
        rows = count(self.observation_space, batch)
        initial = (np.zeros(rows, int), *self.initial_state(rows))
        if state is None:
            state = initial
        elif episode_start is not None:
            state = restart_rows(state, initial, np.broadcast_to(episode_start, rows))
        steps, memory = state[0], state[1:]
        actions, memory = self.step(Inputs(batch, steps, self._rng, self._mask_of(action_masks, rows)), memory)
        return take(actions, 0) if is_one else actions, (steps + 1, *memory)

    def _mask_of(self, given: ArrayLike | None, rows: int) -> np.ndarray | None:
        if given is None:
            return None
        mask = self.actions.read_mask(given, rows)
        if not self.actions.allows_any(mask).all():
            raise ValueError("the mask allows no action")
        return mask

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, at exactly this path, that `imitation_envs.load_policy` reads."""
        from imitation_envs.learning.policy_writer import save_policy

        save_policy(self, path, base=Policy)

    def export(self, path: str | os.PathLike[str], *, masked: bool = False) -> None:
        """Write one ONNX file, from raw `obs` to `actions` at any batch size. It needs the `onnx` extra.

        A memory is pairs of `NAME_in` and `NAME_out`, which are zeros at an episode's start. With `masked`, the file
        also takes an `action_mask`.
        """
        from imitation_envs.learning.export.onnx import export_policy

        export_policy(self, path, masked=masked)


class RecurrentPolicy(Policy):
    """A policy that scores the actions from an observation and its memory. Write `initial_state` and `advance`."""

    @abstractmethod
    def initial_state(self, num_envs: int) -> State:
        """The memory with which each of this many sub-envs begins an episode."""

    @abstractmethod
    def advance(self, observations: Batch, state: State) -> tuple[np.ndarray, State]:
        """The scores for one step, and the memory after it."""

    def step(self, inputs: Inputs, state: State) -> tuple[Batch, State]:
        """The best allowed actions, and the memory after them."""
        scores, state = self.advance(inputs.observations, state)
        return self.actions.from_scores(scores, inputs.mask), state

    def act(self, observations: Batch) -> Batch:
        """The actions if each observation were the first of an episode."""
        rows = count(self.observation_space, observations)
        scores, _ = self.advance(observations, self.initial_state(rows))
        return self.actions.from_scores(scores)


def restart_rows(state: State, initial: State, where: np.ndarray) -> State:
    """The state, with these rows as they are in the initial one."""
    return tuple(np.where(where, first.T, now.T).T for now, first in zip(state, initial))
