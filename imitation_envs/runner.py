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
    """A policy chooses, with a memory for each sub-env; or chance does, if there is no policy.

    With a `width`, the policy sees only so many sub-envs, from the first on. The others get any allowed action.
    """

    def __init__(self, policy: Policy | None, adapter: EnvAdapter, state: State = (), width: int | None = None) -> None:
        self._adapter = adapter
        self._width = width or adapter.num_envs
        self._idle_actions = adapter.actions.blank(adapter.num_envs - self._width)
        self._player = None if policy is None else PolicyPlayer(policy, self._width)
        if self._player and state:
            self._player.state = tuple(part[: self._width] for part in state)

    @property
    def state(self) -> State:
        """The policy's memory, with a row for every sub-env. Those that it does not see repeat the last one's."""
        if self._player is None or not self._player.remembers:
            return ()
        rows = np.minimum(np.arange(self._adapter.num_envs), self._width - 1)
        return tuple(part[rows] for part in self._player.state)

    def __call__(self) -> np.ndarray:
        adapter, mask = self._adapter, self._adapter.mask
        if self._player is None:
            return adapter.actions.random(adapter.num_envs, adapter.rng, mask)
        inputs = Inputs(adapter.obs, adapter.steps, adapter.rng, mask)
        if self._width == adapter.num_envs:
            return np.array(self._player.act(inputs), adapter.actions.dtype).reshape(adapter.action_shape)
        chosen = np.array(self._player.act(inputs.take(np.arange(self._width))), adapter.actions.dtype)
        idle = self._idle_actions if mask is None else adapter.actions.obey(self._idle_actions, mask[self._width :])
        return np.concatenate([chosen.reshape(self._width, *adapter.actions.shape), idle])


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
