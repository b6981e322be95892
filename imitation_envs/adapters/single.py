"""A Gymnasium env as a batch of one."""

from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.base import EnvAdapter, Options, Seed, options_of_each
from imitation_envs.adapters.infos import as_numpy, tensors_to_numpy
from imitation_envs.adapters.masks import INFO_KEY
from imitation_envs.adapters.vector import twin_of
from imitation_envs.spaces.types import Action, Observation

_WHOLE_NUMBERS = frozenset({int, np.int64})


class SingleAdapter(EnvAdapter):
    """The `EnvAdapter` of a `gym.Env`. Its `reward`, `terminated` and `truncated` are plain values."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env, 1, env.observation_space, env.action_space)
        self._is_discrete = isinstance(env.action_space, gym.spaces.Discrete)
        self._packed_choices: dict[Any, np.ndarray] = {}

    def reset(self, seed: Seed = None, options: Options = None) -> tuple[Observation, dict[str, Any]]:
        """Begin an episode, and return its observation and info."""
        observation, info = self.env.reset(seed=seed, options=options)
        if self.obs is None:
            self._notice_tensors(observation)
        self.obs = self.expert_obs = self.raw_batcher.one(observation)
        self.live, self.began = self.everyone, np.array([self.clock])
        if seed is not None:
            self._begin(self.everyone, seed)
        if self._is_plain and INFO_KEY not in info:
            return observation, info
        return self._apply_views_and_mask(observation, info), info

    def reset_each(self, seed: int | None, options: dict[str, np.ndarray] | None) -> Any:
        """Begin an episode with the first value of each option."""
        return self.reset(seed, options_of_each(options)[0] if options else None)

    def step(self, actions: np.ndarray) -> Any:
        """Play a packed batch of one action."""
        return self.play(self.action_of(actions))

    def read_action(self, action: Action) -> np.ndarray:
        """`read_actions` for one action. Each `Discrete` choice is packed only once, since arrays may be shared."""
        if not (self._is_discrete and type(action) in _WHOLE_NUMBERS):
            return self.read_actions(action)
        packed = self._packed_choices.get(action)
        if packed is None:
            packed = self._packed_choices[action] = self.read_actions(action)
        return packed

    def action_of(self, actions: np.ndarray) -> Action:
        """A packed batch of one as the env takes it."""
        if self._is_plain and not self.actions.nested:  # `Actions.one`, spelt out because it runs twice a step
            return actions.item() if self._is_discrete else actions[0, ...].copy()
        action = self.actions.one(actions, 0)
        return action if self._make_tensors is None else self._make_tensors(action)

    def play(self, action: Action) -> Any:
        """`step`, with an action that is as the env takes it."""
        result = observation, self.reward, self.terminated, self.truncated, info = self.env.step(action)
        self.obs = self.expert_obs = self.next_obs = self.raw_batcher.one(observation)
        self.clock += 1
        self.ended = None
        if self.terminated or self.truncated:
            self.ended, self.live = self.live, self.nobody
        if self._is_plain and INFO_KEY not in info:
            return result
        if self.uses_tensors:
            self.reward = as_numpy(self.reward).item()
            self.terminated, self.truncated = bool(self.terminated), bool(self.truncated)
        observation = self._apply_views_and_mask(observation, info)
        self.next_obs = self.obs
        return observation, *result[1:]

    def _apply_views_and_mask(self, observation: Observation, info: dict[str, Any]) -> Observation:
        """Returns the learner's view of the new observation, as the env would give it."""
        self.show(self.obs)
        if self._masks.has_method:
            self._set_mask(self._masks.ask(self.live))
        elif INFO_KEY in info or self._mask is not None:
            self._set_mask(self._masks.of_batch(info.get(INFO_KEY) if self.live[0] else None))
        return observation if self.views[0] is None else self.to_env(self.batcher.row(self.obs, 0))

    def info(self, result: Any, env_index: int) -> dict[Any, Any]:
        """The step's info, with any tensors in NumPy."""
        return tensors_to_numpy(result[4]) if self.uses_tensors else result[4]

    def reset_ended(self) -> None:
        """Begin a new episode if the latest step ended one."""
        if self.ended is not None:
            self.reset()

    def twin(self, num_envs: int) -> EnvAdapter | None:
        """A native batch, if the env is one of our games."""
        return twin_of(self, num_envs)
