"""An SB3 `VecEnv` as a `EnvAdapter`. It sees through `VecNormalize`, so that stored observations never go stale."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import StackedObservations, VecEnv, VecFrameStack, unwrap_vec_normalize

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.subenvs import layers
from imitation_envs.spaces.compatibility import layout
from imitation_envs.spaces.nested import take
from imitation_envs.spaces.normalizer import Normalizer


class SB3Adapter(EnvAdapter):
    vec_normalize: Any

    def __init__(self, env: VecEnv) -> None:
        stack = layers(env)
        space: Any
        self.vec_normalize = unwrap_vec_normalize(env)
        self._scaled = self.vec_normalize is not None and self.vec_normalize.norm_obs
        self._frames: Any = None
        space = self.vec_normalize.venv.observation_space if self._scaled else env.observation_space
        for layer in reversed(stack[: stack.index(self.vec_normalize)] if self._scaled else []):
            if isinstance(layer, VecFrameStack) and self._frames is None:
                self._frames = StackedObservations(env.num_envs, layer.stacked_obs.n_stack, space)
                space = self._frames.stacked_observation_space
            elif layout(layer.observation_space) != layout(layer.venv.observation_space):
                raise ValueError(
                    f"{type(layer).__name__} changes observations outside VecNormalize, so the raw ones are "
                    "not known: put VecNormalize outside it"
                )
        super().__init__(env, env.num_envs, space, env.action_space)

    def reset(self, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self.env.seed(seed)
        if options:
            values = {key: np.broadcast_to(value, self.num_envs).tolist() for key, value in options.items()}
            self.env.set_options([dict(zip(values, each)) for each in zip(*values.values())])
        result = raw = self.env.reset()
        if self._scaled:
            raw = self.vec_normalize.old_obs
            raw = self._frames.reset(raw) if self._frames else raw
        self.obs, self.ended = self.batcher.many(raw), None
        self._begin(self.everyone, seed)
        return result

    def step(self, actions: np.ndarray) -> Any:
        self.env.step_async(actions.copy())
        return self.wait()

    def wait(self) -> Any:
        """Finish a step that `step_async` began."""
        result = raw, reward, dones, infos = self.env.step_wait()
        ended = np.array(dones, bool)
        finals = [infos[slot]["terminal_observation"] for slot in np.flatnonzero(ended)]
        if self._scaled:
            raw = self.vec_normalize.old_obs
            if self._frames:
                raw, _ = self._frames.update(raw, ended, [{"terminal_observation": take(raw, 0)} for _ in infos])
        self.obs = self.next_obs = self.batcher.many(raw)
        self.reward = np.array(self.vec_normalize.old_reward if self.vec_normalize else reward)
        self.truncated = ended & [info.get("TimeLimit.truncated", False) for info in infos]
        self.terminated = ended & ~self.truncated
        self.clock += 1
        self.ended = ended if finals else None
        if finals:
            if normalizer := Normalizer.of(self.vec_normalize, self.observation_space):
                finals = [take(normalizer(self.batcher.one(final), undo=True), 0) for final in finals]
            self._restarted(ended, finals)
        return result

    def info(self, result: Any, slot: int) -> dict[str, Any]:
        return {key: value for key, value in result[3][slot].items() if key != "TimeLimit.truncated"}

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        training = self.vec_normalize is not None and self.vec_normalize.training
        try:
            if training:
                self.vec_normalize.training = False
            with super().frozen():
                yield
        finally:
            if training:
                self.vec_normalize.training = True
