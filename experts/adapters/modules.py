"""A bare torch module as an expert."""

import numpy as np

from imitation_envs.experts.adapters.base import PolicyAdapter
from imitation_envs.experts.base import Answer
from imitation_envs.learning.policy import Policy, RecurrentPolicy, State
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import join
from imitation_envs.spaces.types import Batch


class _KeepsScores(RecurrentPolicy):
    """A policy with or without a memory, whose latest scores can be read."""

    latest_scores: np.ndarray

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy.observation_space, policy.action_space)
        self.policy = policy

    def initial_state(self, num_envs: int) -> State:
        return self.policy.initial_state(num_envs)

    def advance(self, observations: Batch, state: State) -> tuple[np.ndarray, State]:
        if isinstance(self.policy, RecurrentPolicy):
            self.latest_scores, state = self.policy.advance(observations, state)
        else:
            self.latest_scores = np.asarray(self.policy.scores(observations))
        return self.latest_scores, state


class ModuleAdapter(PolicyAdapter):
    """Runs a copy of the module on the module's device. It outputs a `Box`'s values, or logits for choices."""

    def _policy(self) -> Policy:
        from imitation_envs.learning.torch.policy import module_policy

        self.has_probabilities = not self.adapter.actions.continuous
        frozen = module_policy(self.expert, self.observation_space, self.action_space)
        self.expert = frozen.module  # so that workers and roll-outs get these weights too
        self._module = _KeepsScores(frozen)
        return self._module

    def unchanging_parts(self) -> list[object]:
        """Our copy of the module, and the policy that holds it."""
        return [self.expert, self._module.policy]

    def answer(self, env_indices: np.ndarray) -> object:
        """The best allowed choices, and a `Box`'s values as they came, so that any clipping is counted."""
        actions, mask = self.adapter.actions, self.adapter.mask
        chosen = np.asarray(super().answer(env_indices))
        if not len(env_indices):
            return chosen
        scores = self._module.latest_scores[env_indices] if self.remembers else self._module.latest_scores
        if np.isnan(scores).any():
            raise ValueError(f"{self.who} with NaN in the module's output, which gives no action in {actions.space}")
        if mask is not None:
            scores = scores + actions.mask_bias(mask[env_indices])
        blocks = actions.split_scores(scores)
        parts = actions.split(chosen)
        for index, part in enumerate(actions.parts):
            if part.in_box.all() and not part.whole.any():
                parts[index] = blocks[index].reshape(parts[index].shape)
        answer = join(actions.space, parts)
        if self.wants_probabilities:
            return Answer(answer, join(actions.space, map(_probabilities, actions.parts, blocks)))
        return answer


def _probabilities(leaf: Actions, logits: np.ndarray) -> np.ndarray | None:
    from scipy.special import expit, softmax

    if leaf.continuous:
        return None
    return expit(logits) if leaf.binary else np.hstack([softmax(group, axis=1) for group in leaf.groups(logits)])
