"""An SB3 `VecEnv` as an `EnvAdapter`."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from imitation_envs.adapters.base import EnvAdapter, Options, Seed, options_of_each
from imitation_envs.adapters.idling import stepping_first
from imitation_envs.adapters.layers import layers
from imitation_envs.adapters.masks import INFO_KEY
from imitation_envs.adapters.sb3_normalize import FINAL_KEY, RawObservations
from imitation_envs.adapters.vector import twin_of
from imitation_envs.spaces.flags import any_set
from imitation_envs.spaces.nested import take
from imitation_envs.spaces.types import Action, Flags


class SB3Adapter(EnvAdapter):
    """The `EnvAdapter` of a `VecEnv`. Under `VecNormalize`, its observations and rewards are the raw ones.

    With `learner_obs`, `reset` and `step` also return a view of raw observations: the statistics do not fit it.

    Attributes:
        vec_normalize: the env's `VecNormalize`, or None.
    """

    def __init__(self, env: VecEnv) -> None:
        # As for SB3 itself, the first layer that is no wrapper is the end.
        stack = layers(env)
        depth = next(depth for depth, layer in enumerate(stack) if not isinstance(layer, VecEnvWrapper))
        normalizers = [layer for layer in stack if isinstance(layer, VecNormalize)]
        visible = [layer for layer in normalizers if layer in stack[:depth]]
        scaler = next((layer for layer in reversed(visible) if layer.norm_obs), None)
        self.vec_normalize = scaler or next(iter(visible), None)
        self._innermost_normalizer = normalizers[-1] if normalizers else None
        self._raw = RawObservations(env, scaler) if scaler else None
        self._base = next(layer for layer in reversed(stack) if isinstance(layer, VecEnv))
        super().__init__(env, env.num_envs, self._raw.space if self._raw else env.observation_space, env.action_space)

    def reset(self, seed: Seed = None, options: Options | list[dict[str, Any]] = None) -> Any:
        """Reset every sub-env, and return the observations."""
        if seed is not None:
            self.env.seed(seed)
        if options:
            self.env.set_options(options)
        observations = self.env.reset()
        self.show(self.raw_batcher.many(self._raw.after_reset() if self._raw else observations))
        self.ended = None
        self._begin(self.everyone, seed)
        self._read_mask(self._base.reset_infos)
        return observations if self.views[0] is None else take(self.obs, slice(None))

    def reset_each(self, seed: int | None, options: dict[str, np.ndarray] | None) -> Any:
        """Reset every sub-env, with its own value of each option."""
        return self.reset(seed, options_of_each(options))

    def actions_of(self, actions: np.ndarray) -> np.ndarray | list[Action]:
        """A copy of a packed batch as a `VecEnv` takes it, which for a nested space is a list."""
        if not self.actions.nested:
            return actions.copy()
        return [self.actions.one(actions, env_index) for env_index in range(self.num_envs)]

    def step(self, actions: np.ndarray) -> Any:
        """Play packed actions, and return the env's four results."""
        self.env.step_async(self.actions_of(actions))
        if self._stepped == self.num_envs:
            return self.wait()
        with stepping_first(self.env, self._stepped):
            return self.wait()

    def wait(self) -> Any:
        """Finish a step that `step_async` began."""
        previous = self.obs
        if self._raw is None:
            result = raw, reward, dones, infos = self.env.step_wait()
            finals = infos
        else:
            with self._raw.listening():
                result = _, reward, dones, infos = self.env.step_wait()
            raw, finals = self._raw.after_step(dones)
        self.show(self.raw_batcher.many(raw))
        self.next_obs = self.obs
        self.reward = np.array(self._innermost_normalizer.old_reward if self._innermost_normalizer else reward)
        self.clock += 1
        ended = np.array(dones, bool)
        self.terminated, self.truncated, self.ended = self.nobody, self.nobody, None
        if any_set(ended):
            self._end_episodes(ended, infos, finals, previous)
            infos = [new if done else old for old, new, done in zip(infos, self._base.reset_infos, dones)]
        self._read_mask(infos)
        return result if self.views[0] is None else self._as_returned(result)

    def _end_episodes(self, ended: Flags, infos: Sequence[dict], finals: Sequence[dict], previous: Any) -> None:
        self.ended = ended
        self.truncated = ended & [bool(info.get("TimeLimit.truncated")) for info in infos]
        self.terminated = ended & ~self.truncated
        last: list[Any] = [finals[env_index].get(FINAL_KEY) for env_index in np.flatnonzero(ended).tolist()]
        is_told = all(observation is not None for observation in last)
        self._restarted(ended, self.raw_batcher.stack(last) if is_told else None, previous)

    def _read_mask(self, infos: Sequence[dict[str, Any]]) -> None:
        """Update the mask, given the info that came with each sub-env's present observation."""
        infos = infos[: self._stepped]
        if self._masks.has_method:
            self._set_mask(self._masks.ask(self.live[: self._stepped]))
        elif self._mask is not None or any(INFO_KEY in info for info in infos):
            self._set_mask(self._masks.of_rows(enumerate(info.get(INFO_KEY) for info in infos)))

    def _as_returned(self, result: Any) -> Any:
        """A step's result in the learner's view."""
        _, rewards, dones, infos = result
        infos = list(infos)
        for env_index in np.flatnonzero(dones).tolist():
            infos[env_index] = infos[env_index] | {FINAL_KEY: self.batcher.row(self.next_obs, env_index)}
        return take(self.obs, slice(None)), rewards, dones, infos

    def info(self, result: Any, env_index: int) -> dict[Any, Any]:
        """One sub-env's info, without the flag that SB3 adds for a time limit."""
        return {key: value for key, value in result[3][env_index].items() if key != "TimeLimit.truncated"}

    def twin(self, num_envs: int) -> EnvAdapter | None:
        """A separate native batch, if the env is one of our games."""
        return twin_of(self, num_envs)

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Keep any `VecNormalize` as it is meanwhile, too."""
        with super().frozen(), contextlib.ExitStack() as undo:
            for layer in layers(self.env):
                if isinstance(layer, VecNormalize):
                    undo.callback(setattr, layer, "training", layer.training)
                    layer.training = False
            yield
