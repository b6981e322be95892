"""The DAgger wrapper for a Gymnasium vector env."""

from typing import Any

import gymnasium as gym

from imitation_envs.data.dataset import Dataset
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.mixin import INFO_KEYS, DAggerMixin, info_values


class VectorDAggerWrapper(DAggerMixin, gym.vector.VectorWrapper):
    """`DAggerWrapper` for a Gymnasium vector env: native, sync or async, in any autoreset mode."""

    def __init__(
        self,
        env: gym.vector.VectorEnv,
        expert: Any = None,
        *,
        beta: float = 0.0,
        query: StepHook | None = None,
        dataset: Dataset | None = None,
    ) -> None:
        self._attach("vector", env, expert, beta, query, dataset)
        gym.vector.VectorWrapper.__init__(self, env)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.labeller.cut(self._adapter.resets(options))
        return self._adapter.reset(seed, options)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self._adapter.check_running()
        step = self._label(actions)
        obs, reward, terminated, truncated, info = self.labeller.play(step, self._adapter.step, step.executed_action)
        info = dict(info)
        for key, values in zip(INFO_KEYS, info_values(step)):
            info[key], info["_" + key] = (
                values.copy(),
                (step.labelled if key == "expert_action" else step.live).copy(),
            )
        return obs, reward, terminated, truncated, info
