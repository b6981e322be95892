"""A game as a native Gymnasium vector env: one kernel call steps every row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from imitation_envs.common.checks import check_count
from imitation_envs.envs.base import GameBase
from imitation_envs.envs.game import Game

_INFO_TYPES = {"b": bool, "i": int, "u": int, "f": float}  # by a field's kind, what a single env reports


class GameVectorEnv(GameBase, VectorEnv):
    """What `gym.make_vec` builds. It plays the same episodes as a `SyncVectorEnv` of single envs.

    The keywords are those of `gym.make`, so `max_episode_steps=-1` adds no time limit. It has no checker to disable.
    """

    def __init__(
        self,
        game: str | Game,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        disable_env_checker: bool | None = None,
        **settings: Any,
    ) -> None:
        num_envs = check_count("num_envs", num_envs)
        super().__init__(game, num_envs, render_mode, settings)
        self.num_envs = num_envs
        unlimited = max_episode_steps in (None, -1)
        self.max_episode_steps = None if unlimited else check_count("max_episode_steps", max_episode_steps)
        self._info_types = {name: _INFO_TYPES[self.state.dtype[name].kind] for name in self.game.metrics}
        self._everyone = np.ones(num_envs, bool)
        self.metadata["autoreset_mode"] = AutoresetMode(autoreset_mode)
        self.single_observation_space = self.game.observation_space
        self.single_action_space = self.game.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def batched(self, num_envs: int) -> GameVectorEnv:
        return GameVectorEnv(self.game, num_envs, max_episode_steps=self.max_episode_steps)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        options = dict(options or {})
        where = np.array(options.pop("reset_mask", self._everyone))
        if where.shape != (self.num_envs,) or where.dtype != bool or not where.any():
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, at least one of them true, not {where!r}")
        if not (self._started or where.all()):
            raise ResetNeeded("the first reset() must cover every env")
        if isinstance(seed, int | np.integer):
            first = check_count("seed", seed, 0)
            super().reset(seed=first)
            seed = range(first, first + self.num_envs)
        if seed is not None:
            if len(seed) != self.num_envs:
                raise ValueError(f"seed must be one int or {self.num_envs} of them, not {seed!r}")
            for index, one in enumerate(seed):
                if one is not None and where[index]:
                    self._seed(index, check_count("seed", one, 0))
        self._start(where, options)
        self._overlay = None
        return self._observe(), self._info(where)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        state, mode = self.state, self.metadata["autoreset_mode"]
        waiting = state["terminated"] | state["truncated"]
        any_waiting = np.count_nonzero(waiting)
        if any_waiting and mode is AutoresetMode.DISABLED:
            raise ResetNeeded(f"envs {np.flatnonzero(waiting)} have ended: reset them with a reset_mask")
        self._advance(actions, ignored=waiting if any_waiting else None)
        if any_waiting:
            self._start(waiting)
        if self.max_episode_steps:
            state["truncated"] |= state["steps"] >= self.max_episode_steps
        reward, terminated, truncated = state["reward"].copy(), state["terminated"].copy(), state["truncated"].copy()
        final: dict[str, Any] = {}
        if mode is AutoresetMode.SAME_STEP and (ended := terminated | truncated).any():
            last = np.full(self.num_envs, None, object)
            for index, observation in zip(np.flatnonzero(ended), self.game.observe(state[ended])):
                last[index] = observation
            final = {"final_obs": last, "_final_obs": ended.copy()}
            final |= {"final_info": self._info(ended), "_final_info": ended}
            self._start(ended)
        return self._observe(), reward, terminated, truncated, self._info() | final

    def _observe(self) -> np.ndarray:
        if self.render_mode == "human":
            self._show()
        return self.game.observe(self.state)

    def _info(self, where: np.ndarray | None = None) -> dict[str, Any]:
        """Each metric with its mask. As in Gymnasium, envs that have nothing to report are masked out and read 0."""
        info: dict[str, np.ndarray] = {}
        for name, kind in self._info_types.items():
            info[name] = self.state[name].astype(kind)
            if where is not None:
                info[name][~where] = 0
            info["_" + name] = (self._everyone if where is None else where).copy()
        return info

    def render(self) -> Any:
        """One frame for each env. The window shows the first env."""
        if self.render_mode == "rgb_array":
            return tuple(self._show(index) for index in range(self.num_envs))
        return self._show()

    def close_extras(self, **kwargs: Any) -> None:
        self._close_window()
