"""A frozen copy of the statistics of an SB3 `VecNormalize`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.nested import is_image, join, leaves, split
from imitation_envs.spaces.types import Batch

if TYPE_CHECKING:
    from stable_baselines3.common.running_mean_std import RunningMeanStd
    from stable_baselines3.common.vec_env import VecNormalize

_SETTLED_COUNT = 1000  # observations that written statistics count as, so that a few new ones barely move them


def running_statistics(vec_normalize: VecNormalize, space: Any) -> list[RunningMeanStd | None]:
    """A `VecNormalize`'s own statistics for each leaf of the space, found by key; None for one that it leaves alone."""
    if not vec_normalize.norm_obs:
        return [None] * len(leaves(space))
    running = vec_normalize.obs_rms
    if isinstance(running, dict) and isinstance(space, spaces.Dict):
        return [running.get(key) for key in space]
    if isinstance(running, dict) or space.shape is None:
        raise ValueError(f"the VecNormalize is for observations in {vec_normalize.observation_space}, not in {space}")
    return [running]


@dataclass
class Normalizer:
    """Call it with raw observations to get what a model saw under `VecNormalize`, and a `VecFrameStack` outside it.

    Attributes:
        space: the raw observations' space.
        statistics: for each leaf, one frame's mean and deviation, or None if it is left alone.
        clip: the largest size of a normalised value.
    """

    space: spaces.Space
    statistics: list[tuple[np.ndarray, np.ndarray] | None]
    clip: float

    @classmethod
    def of(cls, vec_normalize: VecNormalize | None, space: spaces.Space) -> Normalizer | None:
        """A copy of the present statistics, or None if observations are not normalised."""
        if vec_normalize is None or not vec_normalize.norm_obs:
            return None
        statistics: list[tuple[np.ndarray, np.ndarray] | None] = []
        for running, leaf in zip(running_statistics(vec_normalize, space), leaves(space)):
            if running is None:
                statistics.append(None)
                continue
            axes = _axes_for(leaf, running.mean.shape)
            deviation = np.sqrt(running.var + vec_normalize.epsilon)
            statistics.append((running.mean.transpose(axes).copy(), deviation.transpose(axes).copy()))
        return cls(space, statistics, float(vec_normalize.clip_obs))

    def write_to(self, vec_normalize: VecNormalize) -> None:
        """Give these statistics to a `VecNormalize` that has others, as a new one has when a run resumes."""
        parts = zip(running_statistics(vec_normalize, self.space), leaves(self.space), self.statistics)
        for running, leaf, pair in parts:
            if running is None or pair is None:
                continue
            their_axes = np.argsort(_axes_for(leaf, running.mean.shape))
            mean, deviation = (array.transpose(their_axes) for array in pair)
            if not np.array_equal(running.mean, mean):
                running.mean, running.var = mean.copy(), deviation**2 - vec_normalize.epsilon
                running.count = max(running.count, _SETTLED_COUNT)

    def __call__(self, observations: Batch) -> Batch:
        parts = zip(split(self.space, observations), self.statistics)
        return join(self.space, [part if pair is None else self._scale(part, *pair) for part, pair in parts])

    def _scale(self, batch: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        if batch.shape[1:] == mean.shape:
            return np.clip((batch - mean) / deviation, -self.clip, self.clip).astype(np.float32)
        axis = 1 + int(np.flatnonzero(np.subtract(batch.shape[1:], mean.shape))[0])  # along which frames are stacked
        frames = np.stack(np.split(batch, batch.shape[axis] // mean.shape[axis - 1], axis))
        scaled = np.clip((frames - mean) / deviation, -self.clip, self.clip)
        is_padding = ~frames[:-1].any(axis=tuple(range(2, frames.ndim)))
        scaled[:-1][is_padding] = 0  # the stack pads with zeros after the scaling
        return np.concatenate(scaled, axis).astype(np.float32)


def _axes_for(leaf: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """How to transpose statistics of this shape so that they fit one frame of the leaf."""
    orders = [tuple(range(len(shape)))]
    if is_image(leaf) and len(shape) == 3:
        orders.append((1, 2, 0))  # they were gathered outside a VecTransposeImage
    for axes in orders:
        frame = [shape[axis] for axis in axes]
        if len(frame) == len(leaf.shape) and not np.remainder(leaf.shape, frame).any():
            return axes
    raise ValueError(f"the VecNormalize is for observations of shape {shape}, not for {leaf}")
