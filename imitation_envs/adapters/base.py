"""Any kind of env as a batch of slots, so that labelling and evaluating are each written once."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from imitation_envs.adapters.subenvs import in_each, is_game, layers
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import Batcher, split

_CHECKS = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker, gym.wrappers.TimeLimit)
_REWARD_SCALERS = (gym.wrappers.NormalizeReward, gym.wrappers.vector.NormalizeReward)


def _facts(env: Any) -> dict[str, Any]:
    """What an env says of itself in its metadata, with its time limit from wherever that is stated."""
    stack = layers(env)
    metadata = getattr(stack[-1], "metadata", {})
    limits = [vars(layer).get(name) for layer in stack for name in ("_max_episode_steps", "max_episode_steps")]
    facts = {name: metadata.get(name) for name in ("oracle", "metrics", "ratios", "episodes")}
    facts["scales_rewards"] = any(isinstance(layer, _REWARD_SCALERS) for layer in stack)
    return facts | {"max_steps": min(filter(None, [*limits, metadata.get("max_steps")]), default=None)}


def _hold_reward_scale(hold: bool, env: Any) -> None:
    for layer in layers(env):
        if isinstance(layer, _REWARD_SCALERS):
            before = vars(layer).setdefault("_imitation_envs_before", [])
            before += [layer.update_running_mean] * hold
            layer.update_running_mean = not hold and before.pop()


class EnvAdapter(ABC):
    """Steps an env and keeps track of it. Its arrays are replaced, never written to, so they may be kept."""

    obs: Any = None  # the raw observations that the next actions are chosen from
    live: np.ndarray  # the slots whose next action will be played; the others wait for a reset
    # The latest step:
    reward: Any
    terminated: Any
    truncated: Any
    ended: np.ndarray | None = None  # None when no episode ended
    next_obs: Any  # the observations that it led to, before any reset

    def __init__(self, env: Any, num_envs: int, observation_space: Any, action_space: Any) -> None:
        self.env = env
        self.num_envs = num_envs
        self.observation_space = observation_space
        self.action_space = action_space
        self.actions = Actions(action_space)
        self.action_shape = (num_envs, *self.actions.shape)
        self.batcher = Batcher(observation_space)
        self.everyone, self.nobody = np.ones(num_envs, bool), np.zeros(num_envs, bool)
        self.live = self.nobody
        self.rng = np.random.default_rng()  # for mixing and for mixtures: never the env's own
        self.clock = 0
        self.began = np.zeros(num_envs, int)

    @property
    def steps(self) -> np.ndarray:
        """How many steps each slot's episode has had."""
        return self.clock - self.began

    @functools.cached_property
    def metadata(self) -> dict[str, Any]:
        """The env's `oracle`, `metrics`, `ratios`, `episodes` and `max_steps`; None for what it does not state."""
        return (in_each(self.env, _facts) or [_facts(self.env)])[0]

    @abstractmethod
    def reset(self, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """Reset, and return what the env returned."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Any:
        """Step, and return what the env returned."""

    @abstractmethod
    def info(self, result: Any, slot: int) -> dict[str, Any]:
        """One slot's info for the step that returned `result`."""

    def reset_ended(self) -> None:  # noqa: B027
        """After a step, reset the slots that have ended and that the env will not reset."""

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Keep any running normaliser as it is meanwhile, so that returns can be compared."""

        def hold(on: bool) -> None:
            _hold_reward_scale(on, self.env)
            if self.metadata["scales_rewards"]:
                in_each(self.env, functools.partial(_hold_reward_scale, on))

        hold(True)
        try:
            yield
        finally:
            hold(False)

    def twin(self, num_envs: int) -> EnvAdapter | None:
        """A separate native batch that plays the very same episodes, where the env is one of our games."""
        *wrappers, base = (layer for layer in layers(self.env) if type(layer).__name__ != "GameVecEnv")
        if is_game(base) and all(type(layer) in _CHECKS for layer in wrappers):
            twin = VectorAdapter(base.batched(num_envs))
            twin.metadata = self.metadata
            return twin
        return None

    def _begin(self, where: np.ndarray, seed: Any) -> None:
        self.live = self.live | where
        self.began = np.where(where, self.clock, self.began)
        if seeds := [int(one) for one in np.ravel(seed) if one is not None]:
            self.rng = np.random.default_rng(np.random.SeedSequence(seeds, spawn_key=(1,)))

    def _restarted(self, ended: np.ndarray, finals: list[Any]) -> None:
        """Account for slots that the env reset within the step, given their last observations."""
        self.next_obs = self.batcher.many(self.obs)
        for slot, final in zip(np.flatnonzero(ended), finals):
            for part, value in zip(split(self.observation_space, self.next_obs), split(self.observation_space, final)):
                part[slot] = value
        self.began = np.where(ended, self.clock, self.began)


class SingleAdapter(EnvAdapter):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env, 1, env.observation_space, env.action_space)
        self._whole_number = isinstance(env.action_space, gym.spaces.Discrete)

    def reset(self, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        result = self.env.reset(seed=seed, options=options)
        self.obs = self.batcher.one(result[0])
        self.live, self.began = self.everyone, np.array([self.clock])
        if seed is not None:
            self._begin(self.everyone, seed)
        return result

    def step(self, actions: np.ndarray) -> Any:
        return self.play(self.action_of(actions))

    def action_of(self, actions: np.ndarray) -> Any:
        """A batch of one as the env takes it. Some envs look a discrete action up, so that is a plain int."""
        return actions.item() if self._whole_number else actions[0, ...].copy()

    def play(self, action: Any) -> Any:
        result = observation, self.reward, self.terminated, self.truncated, _ = self.env.step(action)
        self.obs = self.next_obs = self.batcher.one(observation)
        self.clock += 1
        self.ended = None
        if self.terminated or self.truncated:
            self.ended, self.live = self.live, self.nobody
        return result

    def info(self, result: Any, slot: int) -> dict[str, Any]:
        return result[4]

    def reset_ended(self) -> None:
        if self.ended is not None:
            self.reset()


class VectorAdapter(EnvAdapter):
    def __init__(self, env: gym.vector.VectorEnv) -> None:
        super().__init__(env, env.num_envs, env.single_observation_space, env.single_action_space)
        if any(isinstance(layer, gym.wrappers.vector.DictInfoToList) for layer in layers(env)):
            raise TypeError(
                "infos must be a dict: put DictInfoToList outside the DAgger wrapper, and evaluate without it"
            )
        stated = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(stated or AutoresetMode.NEXT_STEP)

    def reset(self, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        where = self.resets(options)
        base = self.env.unwrapped
        if self._mode is AutoresetMode.NEXT_STEP and vars(base).get("shared_memory") is False:
            # This kind of AsyncVectorEnv keeps a pending autoreset across a reset, and drops an action for it.
            for _ in range(100):
                if self.obs is not None and where.all() and not self.live.all():
                    self.step(self.actions.blank(self.num_envs))
        result = self.env.reset(seed=seed, options=options and dict(options))  # Gymnasium pops the mask
        self.obs, self.ended = self.batcher.many(result[0]), None
        self._begin(where, seed)
        return result

    def resets(self, options: dict[str, Any] | None) -> np.ndarray:
        """The slots that a reset with these options starts anew."""
        return np.array((options or {}).get("reset_mask", self.everyone))

    def check_running(self) -> None:
        if self._mode is AutoresetMode.DISABLED and not self.live.all():
            raise gym.error.ResetNeeded(f"envs {np.flatnonzero(~self.live)} need a reset() before step()")

    def step(self, actions: np.ndarray) -> Any:
        result = observations, reward, terminated, truncated, info = self.env.step(actions.copy())
        self.obs = self.next_obs = self.batcher.many(observations)
        self.reward, self.terminated, self.truncated = np.array(reward), np.array(terminated), np.array(truncated)
        self.clock += 1
        ended = np.logical_or(terminated, truncated)
        self.ended = ended if np.count_nonzero(ended) else None
        if self._mode is not AutoresetMode.SAME_STEP:
            self.began = np.where(self.live, self.began, self.clock)
            self.live = ~ended
        elif self.ended is not None:
            self._restarted(ended, info["final_obs"][ended])
        return result

    def info(self, result: Any, slot: int) -> dict[str, Any]:
        info = result[4]
        if "final_info" in info and info["_final_info"][slot]:
            info = info["final_info"]
        return {
            key: column[slot]
            for key, column in info.items()
            if isinstance(column, np.ndarray) and key[0] != "_" and info.get("_" + key, self.everyone)[slot]
        }

    def reset_ended(self) -> None:
        if self._mode is AutoresetMode.DISABLED and self.ended is not None:
            self.reset(options={"reset_mask": self.ended})
