"""A Gymnasium vector env, or a `gym.Env` that plays a batch, as an `EnvAdapter`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from imitation_envs.adapters.base import EnvAdapter, Options, Seed, options_of_each
from imitation_envs.adapters.idling import stepping_first
from imitation_envs.adapters.infos import FINAL_OBS_KEYS, as_numpy, final_obs_key, has_row, row_of
from imitation_envs.adapters.layers import find_attribute, is_game, is_native, layers
from imitation_envs.adapters.masks import INFO_KEY
from imitation_envs.adapters.subenvs import in_each
from imitation_envs.spaces.flags import all_set, any_set
from imitation_envs.spaces.nested import take
from imitation_envs.spaces.types import Batch, Flags

_CHECKS = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker, gym.wrappers.TimeLimit)
_MOST_FLUSHING_STEPS = 100


class VectorAdapter(EnvAdapter):
    """The `EnvAdapter` of a Gymnasium vector env, in any autoreset mode."""

    def __init__(self, env: gym.vector.VectorEnv | gym.Env) -> None:
        num_envs = int(find_attribute(env, "num_envs"))
        super().__init__(env, num_envs, self._single_space(env, "observation"), self._single_space(env, "action"))
        if any(isinstance(layer, gym.wrappers.vector.DictInfoToList) for layer in layers(env)):
            raise TypeError(
                "infos must be a dict: put DictInfoToList outside the DAgger wrapper, and evaluate without it"
            )
        stated = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode_is_stated = stated is not None
        self._mode = AutoresetMode(stated or self._usual_mode())

    def _single_space(self, env: Any, kind: str) -> spaces.Space:
        """One sub-env's "observation" or "action" space."""
        return getattr(env, f"single_{kind}_space")

    def _usual_mode(self) -> AutoresetMode:
        """The autoreset mode of such an env, where it states none."""
        return AutoresetMode.NEXT_STEP

    def reset(self, seed: Seed = None, options: Options = None) -> tuple[Any, dict[str, Any]]:
        """Reset all sub-envs, or those that the options choose, and return the observations and info."""
        where = self.resets(options)
        if where.all():
            self._flush_autoresets()
        observations, info = self.env.reset(seed=seed, options=options and dict(options))  # Gymnasium pops the mask
        if self.obs is None:
            self._notice_tensors(observations)
        self.show(self.raw_batcher.many(observations))
        self.ended = None
        self._begin(where, seed)
        self._read_mask(info, where)
        return self._as_returned(observations), info

    def _flush_autoresets(self) -> None:
        """An `AsyncVectorEnv` without shared memory keeps a pending autoreset across a reset, and drops an action."""
        if self._mode is not AutoresetMode.NEXT_STEP or vars(self.env.unwrapped).get("shared_memory") is not False:
            return
        for _ in range(_MOST_FLUSHING_STEPS):
            if self.obs is None or self.live.all():
                return
            blank = self.actions.blank(self.num_envs)
            self.step(blank if self._mask is None else self.actions.obey(blank, self._mask))

    def reset_each(self, seed: int | None, options: dict[str, np.ndarray] | None) -> Any:
        """Reset every sub-env, with its own value of each option."""
        if not options or is_native(self.env):
            return self.reset(seed, options)
        self._flush_autoresets()
        in_each(self.env, _give_next_reset, options_of_each(options))
        return self.reset(seed)

    def resets(self, options: Options) -> Flags:
        """The sub-envs that a reset with these options starts anew."""
        options = options or {}
        if "env_idx" in options and is_native(self.env):  # ManiSkill's way
            return np.isin(np.arange(self.num_envs), as_numpy(options["env_idx"]))
        return as_numpy(options.get("reset_mask", self.everyone))

    def check_running(self) -> None:
        """Raise if a sub-env has ended that the env will not reset."""
        if self._mode is AutoresetMode.DISABLED and not self.live.all():
            raise gym.error.ResetNeeded(f"envs {np.flatnonzero(~self.live)} need a reset() before step()")

    def actions_of(self, actions: np.ndarray) -> Batch:
        """A copy of a packed batch as the env takes it."""
        return self.to_env(self.actions.unpack(actions.copy()))

    def step(self, actions: np.ndarray) -> Any:
        """Play packed actions, and return the env's five results."""
        previous = self.obs
        if self._stepped == self.num_envs:
            result = self.env.step(self.actions_of(actions))
        else:
            with stepping_first(self.env, self._stepped):
                result = self.env.step(self.actions_of(actions))
        observations, reward, terminated, truncated, info = result
        self.show(self.raw_batcher.many(observations))
        self.next_obs = self.obs
        if self._make_tensors is not None:
            reward, terminated, truncated = (as_numpy(column).ravel() for column in result[1:4])
        self.reward = np.array(reward)
        self.terminated, self.truncated = np.array(terminated, bool), np.array(truncated, bool)
        self.clock += 1
        ended = self.terminated | self.truncated
        self.ended = ended if any_set(ended) else None
        if self.ended is not None and not self._mode_is_stated and final_obs_key(info):
            self._mode = AutoresetMode.SAME_STEP
        if self._mode is not AutoresetMode.SAME_STEP:
            if not all_set(self.live):
                self.began = np.where(self.live, self.began, self.clock)
            self.live = ~ended
        elif self.ended is not None:
            self._restarted(ended, self._final_observations(info, ended), previous)
        if self._is_plain and INFO_KEY not in info:
            return result
        self._read_mask(info, self.everyone)
        return self._as_returned(observations), *result[1:4], self._info_as_returned(info)

    def _final_observations(self, info: dict[str, Any], ended: Flags) -> Batch | None:
        """Gymnasium gives an object for each sub-env, Isaac Lab and ManiSkill a whole batch, and some envs nothing."""
        key = final_obs_key(info)
        if key is None:
            return None
        if _holds_objects(info[key]):
            return self.raw_batcher.stack(info[key][ended])
        return take(self.raw_batcher.many(info[key]), ended)

    def _read_mask(self, info: dict[str, Any], changed: Flags) -> None:
        """Update the mask of the sub-envs that have a new observation."""
        live = self.live[: self._stepped]
        if self._masks.has_method:
            self._set_mask(self._masks.ask(live))
            return
        if INFO_KEY not in info and self._mask is None:
            return
        given, flags = info.get(INFO_KEY), info.get(f"_{INFO_KEY}")
        is_one_array = not _holds_objects(given) and not isinstance(given, dict)
        if flags is None or (is_one_array and flags.all()):
            mask = self._masks.of_batch(given)
        else:
            column = {INFO_KEY: given, f"_{INFO_KEY}": flags}
            rows = {index: row_of(column, index, self.num_envs) for index in np.flatnonzero(live).tolist()}
            mask = self._masks.of_rows((index, row.get(INFO_KEY)) for index, row in rows.items())
        if mask is not None and self._mask is not None:
            mask = np.where(changed[:, None], mask, self._mask)
        self._set_mask(mask)

    def _as_returned(self, observations: Any) -> Any:
        return observations if self.views[0] is None else self.to_env(take(self.obs, slice(None)))

    def _info_as_returned(self, info: dict[str, Any]) -> dict[str, Any]:
        """The info, with any final observations in the learner's view."""
        key = final_obs_key(info)
        if self.views[0] is None or key is None:
            return info
        if not _holds_objects(info[key]):
            return {**info, key: self.to_env(take(self.next_obs, slice(None)))}
        finals = np.full(self.num_envs, None, object)
        for env_index in np.flatnonzero(self.terminated | self.truncated).tolist():
            finals[env_index] = self.to_env(self.batcher.row(self.next_obs, env_index))
        return {**info, key: finals}

    def info(self, result: Any, env_index: int) -> dict[Any, Any]:
        """One sub-env's row of the info; at an episode's end, that of its final info."""
        info = {key: value for key, value in result[4].items() if str(key).lstrip("_") not in FINAL_OBS_KEYS}
        has_ended = self.terminated[env_index] or self.truncated[env_index]
        has_final = has_ended and has_row(info, "final_info", env_index)
        row = row_of(info, env_index, self.num_envs)
        final = row.pop("final_info", None)
        if not has_final:
            return row
        # The rest is the next episode's, but for what a RecordEpisodeStatistics round the whole batch adds.
        return {"episode": row["episode"], **final} if "episode" in row else final

    def reset_ended(self) -> None:
        """Reset the sub-envs that have ended, if the env's autoreset is off."""
        if self._mode is AutoresetMode.DISABLED and self.ended is not None:
            self.reset(options={"reset_mask": self.to_env(self.ended)})

    def twin(self, num_envs: int) -> EnvAdapter | None:
        """A separate native batch, if the env is one of our games."""
        return twin_of(self, num_envs)


def twin_of(adapter: EnvAdapter, num_envs: int) -> EnvAdapter | None:
    """`EnvAdapter.twin`, for every kind of adapter."""
    *wrappers, base = (layer for layer in layers(adapter.env) if type(layer).__name__ != "GameVecEnv")
    if not is_game(base) or not all(type(layer) in _CHECKS for layer in wrappers) or adapter.views_read_env:
        return None
    twin = VectorAdapter(base.batched(num_envs))
    twin.metadata = adapter.metadata
    twin.copy_views(adapter)
    return twin


def _holds_objects(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def _give_next_reset(sub_env: gym.Env, options: dict[str, Any]) -> None:
    """Make one sub-env's next reset use these options. Gymnasium's vector envs hand the same ones to all."""

    def reset_once(*, seed: int | None = None, **ignored: object) -> Any:
        del sub_env.reset
        return sub_env.reset(seed=seed, options=options)

    sub_env.reset = reset_once  # type: ignore[method-assign]
