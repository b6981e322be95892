"""Playing a policy on a batch of sub-envs, each with a memory of its own."""

import copy

import numpy as np

from imitation_envs.data.finite import made_finite
from imitation_envs.learning.policy import Inputs, Policy, State, restart_rows
from imitation_envs.spaces.types import Batch


class PolicyPlayer:
    """Keeps a policy's memory between steps, and begins each episode for it."""

    def __init__(self, policy: Policy, num_envs: int) -> None:
        self.policy = with_explicit_state(policy)
        self.state = self._initial = self.policy.initial_state(num_envs)
        self.remembers = bool(self.state)  # if so, it must see every step, whoever drives

    def act(self, inputs: Inputs) -> np.ndarray:
        """The packed actions for one step. Without a memory, the inputs may be those of some sub-envs only."""
        if self.remembers and not inputs.steps.all():
            self.state = restart_rows(self.state, self._initial, inputs.episode_start)
        inputs.observations = made_finite(self.policy.observation_space, inputs.observations, self.policy.accepts_nan)
        actions, self.state = self.policy.step(inputs, self.state)
        return self.policy.actions.pack(actions)


def with_explicit_state(policy: Policy) -> Policy:
    """The policy, or a stand-in whose state holds the memory that the policy keeps to itself."""
    keeps_a_memory = type(policy).reset is not Policy.reset and type(policy).step is Policy.step
    return _Copies(policy) if keeps_a_memory else policy


def has_memory(policy: Policy) -> bool:
    """Whether the policy's actions depend on earlier observations."""
    return bool(with_explicit_state(policy).initial_state(1))


def copy_rows(state: State, rows: np.ndarray) -> State:
    """The memories of some sub-envs, to play on from without disturbing them."""
    parts = tuple(part[rows] for part in state)
    for part in parts:
        if part.dtype == object:
            part[:] = [copy.deepcopy(policy) for policy in part]
    return parts


class _Copies(Policy):
    """A policy that clears its memory in `reset`. Its state is a copy of it for each sub-env."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy.observation_space, policy.action_space)
        self._policy = policy
        self.accepts_nan = policy.accepts_nan

    def initial_state(self, num_envs: int) -> State:
        copies = [self._policy] if num_envs == 1 else [copy.deepcopy(self._policy) for _ in range(num_envs)]
        return (np.array(copies, object),)

    def act(self, observations: Batch) -> Batch:
        return self._policy.act(observations)

    def step(self, inputs: Inputs, state: State) -> tuple[Batch, State]:
        actions = []
        for row, policy in enumerate(state[0]):
            if inputs.steps[row] == 0:
                policy.reset()
            action, _ = policy.step(inputs.take(np.array([row])), ())
            actions.append(self.actions.pack(action))
        return self.actions.unpack(np.concatenate(actions)), state
