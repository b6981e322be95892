"""A game as an SB3 `VecEnv`: one kernel call steps every env."""

import contextlib
import time
from typing import Any

from imitation_envs.common.lazy import require

require("stable_baselines3", "sb3")

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from imitation_envs.common.checks import check_count
from imitation_envs.envs.single import GameEnv
from imitation_envs.envs.vector import GameVectorEnv


def make_vec_env(
    id: str, n_envs: int = 1, seed: int | None = None, *, env_kwargs: dict[str, Any] | None = None, **kwargs: Any
) -> GameVecEnv:
    """One of our envs for SB3. It plays the episodes that SB3's own `make_vec_env` would, many times faster.

    `id` is any that `gym.make` takes. Other keywords go to the env, as do those in `env_kwargs`.
    """
    settings = (env_kwargs or {}) | kwargs
    with contextlib.closing(gym.make(id, **settings)) as single:
        if not isinstance(single.unwrapped, GameEnv):
            raise ValueError(f"{id} is not one of our envs: use stable_baselines3.common.env_util.make_vec_env")
    venv: Any = gym.make_vec(id, check_count("n_envs", n_envs), autoreset_mode=AutoresetMode.SAME_STEP, **settings)
    env = GameVecEnv(venv)
    if seed is not None:
        env.seed(check_count("seed", seed, 0))
        env.action_space.seed(int(seed))
    return env


class GameVecEnv(VecEnv):
    """All its envs are one object, `venv`, so they share their attributes. It reports episodes as `Monitor` does."""

    def __init__(self, venv: GameVectorEnv) -> None:
        self.venv = venv
        super().__init__(venv.num_envs, venv.single_observation_space, venv.single_action_space)
        self.metadata["render_fps"] = venv.metadata["render_fps"]
        self._returns = np.zeros(venv.num_envs)
        self._lengths = np.zeros(venv.num_envs, int)
        self._began = time.monotonic()

    def reset(self) -> Any:
        keys = self._options[0].keys()
        if any(each.keys() != keys for each in self._options):
            raise ValueError(f"every env must be given the same reset options, not {self._options}")
        options = {key: np.array([each[key] for each in self._options]) for key in keys}
        seeds = [seed if seed is None else int(seed) for seed in self._seeds]
        observations, info = self.venv.reset(seed=seeds, options=options)
        self.reset_infos = self._split(info)
        self._returns[:] = self._lengths[:] = 0
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, info = self.venv.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        dones = terminated | truncated
        infos = self._split(info, {"TimeLimit.truncated": truncated & ~terminated})
        for index in dones.nonzero()[0].tolist():
            infos[index] |= self._metrics(info["final_info"], index)
            infos[index]["terminal_observation"] = info["final_obs"][index]
            infos[index]["episode"] = {
                "r": round(self._returns.item(index), 6),
                "l": self._lengths.item(index),
                "t": round(time.monotonic() - self._began, 6),
            }
            self.reset_infos[index] = self._metrics(info, index)
            self._returns[index] = self._lengths[index] = 0
        return observations, rewards.astype(np.float32), dones, infos

    def _metrics(self, info: dict[str, Any], index: int) -> dict[str, Any]:
        return {name: info[name].item(index) for name in self.venv.game.metrics}

    def _split(self, info: dict[str, Any], more: dict[str, Any] | None = None) -> list[dict[str, Any]]:
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for name, column in ({name: info[name] for name in self.venv.game.metrics} | (more or {})).items():
            for each, value in zip(infos, column.tolist()):
                each[name] = value
        return infos

    def get_images(self) -> Any:
        return list(self.venv.render() or [None] * self.num_envs)

    def close(self) -> None:
        self.venv.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        owner = self if attr_name in ("observation_space", "action_space") else self.venv
        return [getattr(owner, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._check_all(indices)
        setattr(self.venv, attr_name, value)

    def env_method(self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any) -> list[Any]:
        self._check_all(indices)
        return [getattr(self.venv, method_name)(*method_args, **method_kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def _check_all(self, indices: Any) -> None:
        if sorted(self._get_indices(indices)) != list(range(self.num_envs)):
            raise ValueError(f"these envs are one object, so indices must be None, not {indices!r}")
