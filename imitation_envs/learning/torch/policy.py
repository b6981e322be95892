"""Policies that act through a torch module."""

import copy

import numpy as np
import torch
from gymnasium import Space
from torch import nn

from imitation_envs.learning.policy import Policy, RecurrentPolicy, State
from imitation_envs.learning.torch.scorer import Scorer, takes_state
from imitation_envs.learning.torch.tensors import to_tensors
from imitation_envs.spaces.nested import split
from imitation_envs.spaces.normalizer import Normalizer
from imitation_envs.spaces.types import Batch


def module_policy(module: nn.Module, observation_space: Space, action_space: Space) -> TorchBackedPolicy:
    """A copy of a bare module as a policy. It has a memory if the module is called as `module(obs, state)`."""
    scorer = Scorer(module, observation_space, action_space, takes_state(module))
    return RecurrentModulePolicy(scorer) if scorer.recurrent else ModulePolicy(scorer)


class TorchBackedPolicy(Policy):
    """Holds a copy of a module in eval mode, on the module's device. `normalizer` is applied before it."""

    def __init__(self, scorer: Scorer, normalizer: Normalizer | None = None) -> None:
        super().__init__(scorer.observation_space, scorer.actions.space)
        self.scorer = _copy(scorer).eval()
        self.normalizer = normalizer
        self.state_names = scorer.state_names
        self._device = scorer.device

    @property
    def module(self) -> nn.Module:
        """The module, with the weights that it had when the policy was made."""
        return self.scorer.module

    def as_module(self) -> nn.Module:
        """A copy on the CPU that maps `(*observation leaves, *state)` to `(scores, *state)`, without `normalizer`."""
        return _copy(self.scorer).cpu().requires_grad_(False)

    def __getstate__(self) -> dict[str, object]:
        """A worker may have no GPU."""
        return vars(self) | {"scorer": self.as_module(), "_device": torch.device("cpu")}

    def _call_module(self, observations: Batch, state: State) -> tuple[np.ndarray, State]:
        if self.normalizer:
            observations = self.normalizer(observations)
        with torch.no_grad():
            results = self.scorer(*to_tensors([*split(self.observation_space, observations), *state], self._device))
        scores, *new_state = [result.numpy(force=True) for result in results]
        return scores, tuple(new_state)


class ModulePolicy(TorchBackedPolicy):
    """A torch module with no memory, such as a CNN."""

    def scores(self, observations: Batch) -> np.ndarray:
        """The module's output: values for a Box, else a logit for each choice."""
        return self._call_module(observations, ())[0]

    def act(self, observations: Batch) -> Batch:
        """The best action for each of a batch of observations."""
        return self.actions.from_scores(self.scores(observations))


class RecurrentModulePolicy(TorchBackedPolicy, RecurrentPolicy):
    """A torch module with a memory."""

    def initial_state(self, num_envs: int) -> State:
        """Zeros, with a row for each sub-env."""
        return tuple(np.zeros((num_envs, *shape), np.float32) for shape in self.scorer.state_shapes)

    def advance(self, observations: Batch, state: State) -> tuple[np.ndarray, State]:
        """The module's output for one step, and the memory after it."""
        return self._call_module(observations, state)


def _copy(scorer: Scorer) -> Scorer:
    """A deep copy. Results that a layer keeps from its last call are detached, or they could not be copied."""
    kept = [value for layer in scorer.modules() for value in vars(layer).values() if isinstance(value, torch.Tensor)]
    return copy.deepcopy(scorer, {id(value): value.detach().clone() for value in kept if not value.is_leaf})
