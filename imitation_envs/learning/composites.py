"""Policies made of other policies."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike

from imitation_envs.learning.player import with_explicit_state
from imitation_envs.learning.policy import Inputs, Policy, State
from imitation_envs.learning.policy_kinds import Part
from imitation_envs.spaces.compatibility import check_spaces
from imitation_envs.spaces.nested import count
from imitation_envs.spaces.types import Batch


class Composite(Policy):
    """One of its `members` acts in each step. Its memory is theirs, one after another."""

    def __init__(self, members: Sequence[Policy]) -> None:
        super().__init__(members[0].observation_space, members[0].action_space)
        self.members = list(members)
        self.accepts_nan = all(member.accepts_nan for member in members)
        self._players = [with_explicit_state(member) for member in members]
        self._state_edges = np.cumsum([0, *(len(player.initial_state(1)) for player in self._players)]).tolist()

    @abstractmethod
    def choose(self, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Which member acts in each row."""

    def initial_state(self, num_envs: int) -> State:
        """The members' initial memories."""
        return tuple(part for player in self._players for part in player.initial_state(num_envs))

    def act(self, observations: Batch) -> Batch:
        """The actions at the step that `policy(obs)` has counted to, with fresh memories."""
        rows = count(self.observation_space, observations)
        actions, _ = self.step(Inputs(observations, np.full(rows, self._step), self._rng), self.initial_state(rows))
        return actions

    def step(self, inputs: Inputs, state: State) -> tuple[Batch, State]:
        """The chosen members' actions. Members with a memory see every step, whether they act or not."""
        chosen = self.choose(inputs.steps, inputs.rng)
        if len(chosen) == 1 and not state:
            return self._players[chosen[0]].step(inputs, ())
        actions = self.actions.blank(len(chosen))
        next_state: State = ()
        for number in range(len(self._players)) if state else np.unique(chosen):
            player, acts = self._players[number], chosen == number
            memory = state[self._state_edges[number] : self._state_edges[number + 1]]
            if memory:
                proposed, memory = player.step(inputs, memory)
                actions[acts] = self.actions.pack(proposed)[acts]
                next_state += memory
            elif acts.any():
                proposed, _ = player.step(inputs.take(acts), ())
                actions[acts] = self.actions.pack(proposed)
        return self.actions.unpack(actions), next_state


class MixturePolicy(Composite):
    """Draws a member anew at every step, with probabilities `weights`."""

    def __init__(self, members: Sequence[Policy], weights: ArrayLike) -> None:
        super().__init__(members)
        self.weights = np.asarray(weights, float)
        if self.weights.shape != (len(members),):
            raise ValueError(f"a mixture of {len(members)} members cannot have weights of shape {self.weights.shape}")
        self._edges = np.cumsum(self.weights)[:-1]

    def choose(self, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A draw for each row."""
        return self._edges.searchsorted(rng.random(len(steps)), "right")


class StepwisePolicy(Composite):
    """A member for each `block` of steps; the last serves all later steps too.

    `policy(obs)` counts its calls, so call `policy.reset()` as each episode begins. `predict` counts in its state.
    """

    def __init__(self, members: Sequence[Policy], block: int) -> None:
        super().__init__(members)
        if block < 1:
            raise ValueError(f"a block must have 1 step or more, not {block}")
        self.block = int(block)

    def choose(self, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The member of each row's block."""
        return np.minimum(steps // self.block, len(self.members) - 1)


def members_of(policy: Policy | None) -> list[Policy]:
    """The members of a mixture or a per-step policy; none for any other."""
    return policy.members if isinstance(policy, Composite) else []


def describe(policy: MixturePolicy | StepwisePolicy) -> dict[str, object]:
    """What a file holds of the policy."""
    if isinstance(policy, MixturePolicy):
        return {"members": policy.members, "weights": policy.weights}
    return {"members": policy.members, "block": policy.block}


def build(part: Part, observation_space: Space, action_space: Space) -> Composite:
    """Undo `describe`."""
    members = part("members")
    for member in members:
        check_spaces("member", member, members[0])
    try:
        weights = part("weights")
    except KeyError:
        return StepwisePolicy(members, part("block"))
    return MixturePolicy(members, weights)
