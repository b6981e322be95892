"""A frozen copy of the statistics of an SB3 `VecNormalize`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from imitation_envs.spaces.nested import join, leaves, split


def running_statistics(vec_normalize: Any, space: Any) -> list[Any]:
    """A `VecNormalize`'s own statistics for each leaf of the space; None for one that it leaves alone."""
    running = vec_normalize.obs_rms
    return [running.get(key) for key in space] if isinstance(running, dict) else [running]


@dataclass
class Normalizer:
    """Turns raw observations into what a model saw under `VecNormalize`, and a `VecFrameStack` outside it."""

    space: Any
    statistics: list[tuple[np.ndarray, np.ndarray] | None]  # for each leaf, one frame's mean and deviation
    clip: float

    @classmethod
    def of(cls, vec_normalize: Any, space: Any) -> Normalizer | None:
        if vec_normalize is None or not vec_normalize.norm_obs:
            return None
        parts = running_statistics(vec_normalize, space)
        for part, leaf in zip(parts, leaves(space)):
            if part and (part.mean.ndim != len(leaf.shape) or np.remainder(leaf.shape, part.mean.shape).any()):
                raise ValueError(f"the VecNormalize is for observations of shape {part.mean.shape}, not for {leaf}")
        statistics = [part and (part.mean.copy(), np.sqrt(part.var + vec_normalize.epsilon)) for part in parts]
        return cls(space, statistics, float(vec_normalize.clip_obs))

    def write_to(self, vec_normalize: Any) -> None:
        """Give these statistics to a `VecNormalize` that has others, as a new one has when a run resumes."""
        for part, pair in zip(running_statistics(vec_normalize, self.space), self.statistics):
            if pair is not None and not np.array_equal(part.mean, pair[0]):
                part.mean, part.var = pair[0].copy(), pair[1] ** 2 - vec_normalize.epsilon
                part.count = max(part.count, 1000)

    def __call__(self, observations: Any, undo: bool = False) -> Any:
        parts = []
        for part, leaf, pair in zip(split(self.space, observations), leaves(self.space), self.statistics):
            if pair is not None:
                mean, deviation = pair
                stacked = np.flatnonzero(np.subtract(leaf.shape, mean.shape))
                axis = 1 + int(stacked[0]) if len(stacked) else 1
                frames = np.stack(np.split(part, part[0].size // mean.size, axis))
                if undo:
                    scaled = frames * deviation + mean
                else:
                    scaled = np.clip((frames - mean) / deviation, -self.clip, self.clip)
                scaled[:-1][~frames[:-1].any(tuple(range(2, frames.ndim)))] = 0  # the stack's padding stays zero
                part = np.concatenate(scaled, axis).astype(leaf.dtype if undo else np.float32)
            parts.append(part)
        return join(self.space, parts)
