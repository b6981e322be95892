"""Asking an expert about stored observations, with no env."""

from collections.abc import Iterator
from typing import cast

import numpy as np
from gymnasium import Space

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.data.relabelling import Answers
from imitation_envs.experts.adapters.base import FunctionAdapter
from imitation_envs.experts.adapters.kinds import adapt_expert, unwrap
from imitation_envs.experts.adapters.remote import RemoteAdapter
from imitation_envs.experts.base import AnyExpert, Expert, Oracle, privileged
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import Batcher, count, take
from imitation_envs.spaces.types import Batch, Flags

_BLOCK = 1024  # rows that the expert is asked about at a time
_CALLS_IN_TURN = 8  # in a small block


class _StoredRows:
    """Stands in for an `EnvAdapter`, with a row in the place of each sub-env."""

    def __init__(self, observation_space: Space, action_space: Space, env: EnvAdapter | None) -> None:
        self._env = env
        self.observation_space = self.expert_space = self.raw_space = observation_space
        self.expert_batcher = Batcher(observation_space)
        self.action_space, self.actions = action_space, Actions(action_space)
        self.rng = np.random.default_rng(0)
        self.num_envs = 1
        self.has_views = False

    def load(self, observations: Batch, mask: Flags | None, steps: np.ndarray) -> None:
        self.obs = self.expert_obs = observations
        self.mask, self.steps = mask, steps

    def to_env(self, batch: Batch) -> Batch:
        if self._env is None:
            return batch
        if self._env.obs is None:  # only its first observation shows whether an env speaks tensors
            self._env.reset(0)
        return self._env.to_env(batch)


class StoredLabeller:
    """Labels stored observations, block after block. The expert gets them as NumPy, or as the `env` would give them.

    `in_small_blocks` is for a caller that saves the answers of a slow function as they come.

    Raises:
        TypeError: if the expert reads the env, of which a dataset keeps nothing.
    """

    def __init__(
        self,
        expert: AnyExpert,
        observation_space: Space,
        action_space: Space,
        env: EnvAdapter | None = None,
        in_small_blocks: bool = False,
    ) -> None:
        inner, _, _ = unwrap(expert)
        if inner is None or isinstance(inner, Oracle | privileged | Expert):
            raise TypeError(
                f"{'an oracle' if inner is None else type(inner).__name__} needs the env itself, so it cannot label "
                "stored observations: pass a function of the observation, or a model"
            )
        self._rows = _StoredRows(observation_space, action_space, env)
        self._expert = adapt_expert(expert, cast(EnvAdapter, self._rows))
        self.remembers = self._expert.remembers
        self._block = 1 if self.remembers else _BLOCK
        if in_small_blocks and isinstance(self._expert, FunctionAdapter | RemoteAdapter):
            self._block = _CALLS_IN_TURN * getattr(self._expert.expert, "concurrency", 1)

    def label(
        self, observations: Batch, masks: Flags | None = None, steps: np.ndarray | None = None
    ) -> Iterator[Answers]:
        """The expert's answers, for some rows at a time. Those that came before an error are given first.

        Args:
            observations: a batch of the expert's view.
            masks: each row's action mask, if there are any.
            steps: each row's step in its episode. An expert that `remembers` needs them, with every episode's
                rows in order and none left out. It goes on from the block before.
        """
        size = count(self._rows.expert_space, observations)
        if steps is None and self.remembers:
            raise TypeError("this expert has a memory, so it can label only whole episodes, step by step")
        steps = np.zeros(size, int) if steps is None else np.asarray(steps)
        for first in range(0, size, self._block):
            rows = np.arange(first, min(first + self._block, size))
            self._rows.load(take(observations, rows), None if masks is None else masks[rows], steps[rows])
            labels, answered = self._rows.actions.blank(len(rows)), np.zeros(len(rows), bool)
            try:
                self._expert.label(np.ones(len(rows), bool), labels, answered)
            except BaseException:
                yield self._answers(rows, labels, answered)
                raise
            yield self._answers(rows, labels, answered)

    def _answers(self, rows: np.ndarray, labels: np.ndarray, answered: Flags) -> Answers:
        weights, probabilities = self._expert.weights, self._expert.probabilities
        return Answers(
            rows[answered],
            labels[answered],
            None if weights is None else weights[answered],
            None if probabilities is None else probabilities[answered],
        )
