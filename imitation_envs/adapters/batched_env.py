"""A `gym.Env` that plays a whole batch, as Isaac Lab's and ManiSkill's do, as an `EnvAdapter`."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from imitation_envs.adapters.layers import find_attribute, is_batched
from imitation_envs.adapters.vector import VectorAdapter
from imitation_envs.spaces.nested import split


class BatchedEnvAdapter(VectorAdapter):
    """It differs from a vector env in where its spaces are, and in how a sub-env begins its next episode."""

    def _single_space(self, env: Any, kind: str) -> spaces.Space:
        stated = find_attribute(env, f"single_{kind}_space")
        if stated is not None:
            return stated
        space, num_envs = getattr(env, f"{kind}_space"), find_attribute(env, "num_envs")
        return _first_row(space) if is_batched(space, num_envs) else space

    def _usual_mode(self) -> AutoresetMode:
        """Isaac Lab resets within the step, though its older releases do not say so. ManiSkill's bare envs never do."""
        is_isaac_lab = find_attribute(self.env, "episode_length_buf") is not None
        return AutoresetMode.SAME_STEP if is_isaac_lab else AutoresetMode.DISABLED

    def reset_ended(self) -> None:
        """Reset the sub-envs that have ended, if the env does not do that itself."""
        ended, before = self.ended, self.raw_obs
        if self._mode is not AutoresetMode.DISABLED or ended is None:
            return
        self.reset(options=self.to_env({"env_idx": np.flatnonzero(ended), "reset_mask": ended}))
        changed = self.nobody
        for old, new in zip(split(self.raw_space, before), split(self.raw_space, self.raw_obs)):
            changed = changed | (old != new).reshape(self.num_envs, -1).any(1)
        if not self._mode_is_stated and not ended.all() and changed[~ended].all() and not self._is_maniskill():
            raise ValueError(
                f"{self.env} reset every sub-env when asked to reset only options['env_idx']. If it resets "
                "them itself, say when, as in metadata['autoreset_mode'] = gymnasium.vector.AutoresetMode.SAME_STEP"
            )

    def _is_maniskill(self) -> bool:
        """Its partial resets are known to work, though they may move the other observations a little."""
        return find_attribute(self.env, "elapsed_steps") is not None


def _first_row(space: Any) -> spaces.Space:
    """Undo Gymnasium's `batch_space`."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _first_row(child)) for key, child in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_first_row, space))
    if isinstance(space, spaces.Box):
        return spaces.Box(space.low[0, ...], space.high[0, ...], dtype=space.dtype.type)
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary(space.shape[1:])
    return space[0]
