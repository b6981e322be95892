"""The one step loop, which serves collection, evaluation, roll-outs and viewing; and who may drive it."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.experts.adapters.base import ExpertAdapter
from imitation_envs.learning.player import PolicyPlayer
from imitation_envs.learning.policy import Inputs, Policy, State

type Driver = Callable[[], np.ndarray]
"""Gives the packed actions for the step that its env is at."""


class Playable(Protocol):
    """A batch of sub-envs, such as an `EnvAdapter`."""

    def step(self, actions: np.ndarray, /) -> Any:
        """Play one action in each sub-env."""

    def reset_ended(self) -> None:
        """Begin new episodes where they have just ended, unless the env does that itself."""


def play(env: Playable, driver: Driver) -> Iterator[Any]:
    """Step an env that has been reset, for as long as the caller goes on. It yields what each `env.step` returned.

    The caller sees an episode's end before the next begins. The drivers below start each episode with a fresh memory.
    """
    while True:
        yield env.step(driver())
        env.reset_ended()


class PolicyDriver:
    """A policy chooses, with a memory for each sub-env; or chance does, if there is no policy."""

    def __init__(self, policy: Policy | None, adapter: EnvAdapter, state: State = ()) -> None:
        self._adapter = adapter
        self._player = None if policy is None else PolicyPlayer(policy, adapter.num_envs)
        if self._player and state:
            self._player.state = state

    @property
    def state(self) -> State:
        """The policy's memory."""
        return self._player.state if self._player else ()

    def __call__(self) -> np.ndarray:
        adapter = self._adapter
        if self._player is None:
            return adapter.actions.random(adapter.num_envs, adapter.rng, adapter.mask)
        actions = self._player.act(Inputs(adapter.obs, adapter.steps, adapter.rng, adapter.mask))
        return np.array(actions, adapter.actions.dtype).reshape(adapter.action_shape)


class ExpertDriver:
    """Any kind of expert chooses. It is asked only about the sub-envs in `playing`."""

    def __init__(self, expert_adapter: ExpertAdapter) -> None:
        self._expert_adapter = expert_adapter
        adapter = expert_adapter.adapter
        self._blank = adapter.actions.blank(adapter.num_envs)
        self.playing = adapter.everyone

    def propose(self) -> np.ndarray:
        """The expert's actions. If others are played in the end, the caller tells the expert adapter of those."""
        adapter, actions = self._expert_adapter.adapter, self._blank.copy()
        if adapter.mask is not None:  # for the sub-envs that are not asked about
            actions = adapter.actions.obey(actions, adapter.mask)
        self._expert_adapter.label(self.playing & adapter.live, actions, adapter.nobody.copy())
        return actions

    def __call__(self) -> np.ndarray:
        actions = self.propose()
        self._expert_adapter.observe(actions)
        return actions
