"""Seeing through an SB3 `VecNormalize`, so that stored observations never go stale."""

import contextlib
import copy
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, StackedObservations, VecEnv, VecFrameStack, VecNormalize

from imitation_envs.adapters.layers import layers
from imitation_envs.spaces.compatibility import layout
from imitation_envs.spaces.types import Batch

FINAL_KEY = "terminal_observation"


class RawObservations:
    """The observations that an env would give without its `VecNormalize`, in `space`.

    Frame stacks outside the `VecNormalize` are kept a second time here, with raw frames.
    """

    def __init__(self, env: VecEnv, vec_normalize: VecNormalize) -> None:
        self._vec_normalize = vec_normalize
        self._stacks: list[StackedObservations] = []
        self.space: Any = _space_inside(vec_normalize)
        stack = layers(env)
        for layer in reversed(stack[: stack.index(vec_normalize)]):
            if isinstance(layer, VecFrameStack):
                frames = layer.stacked_obs
                self._stacks.append(StackedObservations(env.num_envs, frames.n_stack, self.space, _order_of(frames)))
                self.space = self._stacks[-1].stacked_observation_space
            elif layout(layer.observation_space) != layout(layer.venv.observation_space):
                raise ValueError(
                    f"{type(layer).__name__} changes observations outside VecNormalize, so the raw ones are "
                    "not known: put VecNormalize outside it"
                )

    def after_reset(self) -> Batch:
        """The raw observations of the reset that has just been made."""
        observations: Any = self._vec_normalize.old_obs
        for frames in self._stacks:
            observations = frames.reset(observations)
        return observations

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Make a step within this. `VecNormalize` keeps no raw final observation, so we stand under it meanwhile."""
        inner = self._vec_normalize.venv

        def step_wait() -> Any:
            result = inner.step_wait()
            infos = result[3]
            self._finals = [{FINAL_KEY: copy.deepcopy(info[FINAL_KEY])} if FINAL_KEY in info else {} for info in infos]
            return result

        self._vec_normalize.venv = SimpleNamespace(step_wait=step_wait)  # type: ignore[assignment]
        try:
            yield
        finally:
            self._vec_normalize.venv = inner

    def after_step(self, ended: np.ndarray) -> tuple[Batch, list[dict[str, Any]]]:
        """The raw observations of that step, and infos that hold only the raw final ones."""
        observations: Any = self._vec_normalize.old_obs
        finals = self._finals
        for frames in self._stacks:
            observations, finals = frames.update(observations, ended, finals)
        return observations, finals


def _order_of(frames: StackedObservations) -> Any:
    """Where a frame stack puts its frames. It chose by the normalised space, in which an image is no image."""
    if isinstance(frames.observation_space, spaces.Dict):
        return {key: _order_of(part) for key, part in frames.sub_stacked_observations.items()}
    return "first" if frames.channels_first else "last"


def _space_inside(vec_normalize: VecNormalize) -> Any:
    """`VecNormalize` writes over the images of a `Dict` in the space of the env inside it, too. This undoes that."""
    space = copy.deepcopy(vec_normalize.venv.observation_space)
    if not isinstance(space, spaces.Dict):
        return space
    for key in vec_normalize.norm_obs_keys or []:
        leaf: Any = space[key]
        looks_rewritten = len(leaf.shape) == 3 and leaf.dtype == np.float32 and (leaf.low == -leaf.high).all()
        if looks_rewritten and _true_dtype(vec_normalize, key) == np.uint8:
            space[key] = spaces.Box(0, 255, leaf.shape, np.uint8)
    return space


def _true_dtype(env: VecEnv, key: str) -> np.dtype | None:
    """The dtype of one part of the observations, from where `VecNormalize` cannot reach."""
    base = layers(env)[-1]
    parts = base.buf_obs if isinstance(base, DummyVecEnv) else env.get_attr("observation_space", 0)[0]
    return getattr(dict(parts).get(key), "dtype", None)
