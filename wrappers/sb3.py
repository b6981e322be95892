"""The DAgger wrapper for an SB3 `VecEnv`."""

from typing import Any

from imitation_envs.common.lazy import require

require("stable_baselines3", "sb3")

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from imitation_envs.data.dataset import Dataset
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.mixin import INFO_KEYS, DAggerMixin, info_values


class SB3DAggerWrapper(DAggerMixin, VecEnvWrapper):
    """`DAggerWrapper` for an SB3 `VecEnv`. Under `VecNormalize`, the expert and the dataset get raw observations."""

    def __init__(
        self,
        venv: VecEnv,
        expert: Any = None,
        *,
        beta: float = 0.0,
        query: StepHook | None = None,
        dataset: Dataset | None = None,
    ) -> None:
        self._attach("sb3", venv, expert, beta, query, dataset)
        VecEnvWrapper.__init__(self, venv)
        self._next_seed: int | None = None

    def seed(self, seed: int | None = None) -> Any:
        seeds = self.venv.seed(seed)
        self._next_seed = seeds[0]
        return seeds

    def reset(self) -> Any:
        seed, self._next_seed = self._next_seed, None
        self.labeller.cut(self._adapter.everyone)
        return self._adapter.reset(seed)

    def step_async(self, actions: np.ndarray) -> None:
        self._step = self._label(actions)
        self.venv.step_async(self._step.executed_action.copy())

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = self.labeller.play(self._step, self._adapter.wait)
        labels, executed, acted, queried = info_values(self._step)
        rows = zip(labels.copy(), executed.copy(), acted.tolist(), queried.tolist())
        return obs, rewards, dones, [info | dict(zip(INFO_KEYS, row)) for info, row in zip(infos, rows)]
