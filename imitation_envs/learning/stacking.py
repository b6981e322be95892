"""Laying the last few observations side by side, as one observation for a learner."""

from collections.abc import Iterator

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.spaces.nested import is_image, join, leaves, paths
from imitation_envs.spaces.types import Batch


class Stacker:
    """Makes a batch in `space` from a window for each leaf: an array of shape (rows, steps, ...), oldest first.

    Args:
        frame_space: the space of one observation.
        steps: how many are stacked.
        axes: for each leaf, the axis along which its frames are joined, or None to give them a new first axis.
        changes: whether a Box of floats is followed by the change from each of its frames to the next.
        zero_padding: whether zeros stand in for the frames before an episode began, and not its first frame.
    """

    def __init__(
        self, frame_space: Space, steps: int, axes: list[int | None], changes: bool, zero_padding: bool = False
    ) -> None:
        self.zero_padding = zero_padding
        self.frame_space, self.steps, self.axes, self.changes = frame_space, steps, axes, changes
        frames = leaves(frame_space)
        self.with_changes = [changes and leaf.dtype.kind == "f" for leaf in frames]
        stacked = [self._stacked_leaf(*each) for each in zip(frames, axes, self.with_changes, strict=True)]
        self.space = _nest(frame_space, iter(stacked))

    def __call__(self, windows: list[np.ndarray]) -> Batch:
        parts = []
        for window, axis, with_changes in zip(windows, self.axes, self.with_changes):
            if with_changes:
                window = np.concatenate([window, window[:, 1:] - window[:, :-1]], axis=1)
            parts.append(_joined(window, axis))
        return join(self.frame_space, parts)

    def _stacked_leaf(self, leaf: Space, axis: int | None, with_changes: bool) -> Space:
        def stacked(frame: np.ndarray, change: float = 0) -> np.ndarray:
            changes = [np.full_like(frame, change)] * (self.steps - 1) if with_changes else []
            return _joined(np.stack([frame] * self.steps + changes)[None], axis)[0]

        if isinstance(leaf, spaces.Box):
            return spaces.Box(stacked(leaf.low, -np.inf), stacked(leaf.high, np.inf), dtype=leaf.dtype.type)
        if isinstance(leaf, spaces.Discrete):
            return spaces.MultiDiscrete(stacked(leaf.n), leaf.dtype, start=stacked(leaf.start))
        if isinstance(leaf, spaces.MultiDiscrete):
            return spaces.MultiDiscrete(stacked(leaf.nvec), leaf.dtype, start=stacked(leaf.start))
        shape = stacked(np.zeros(leaf.shape or ())).shape
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)


def choose_axes(frame_space: Space, steps: int, model_space: Space | None = None) -> list[int | None]:
    """Vectors are joined end to end, and images by their channels, unless a model was built for another way."""
    wanted_shapes = {}
    if model_space is not None:
        wanted_shapes = {path: leaf.shape for path, leaf in zip(paths(model_space), leaves(model_space))}
    axes = []
    for path, leaf in zip(paths(frame_space), leaves(frame_space)):
        axis = _usual_axis(leaf)
        if len(leaf.shape) > 1 and _is_flat(model_space):  # flattened, its frames lie one after another
            axis = None
        for other in [axis, None, *range(len(leaf.shape))]:
            if _joined_shape(steps, leaf.shape, other) == wanted_shapes.get(path):
                axis = other
                break
        axes.append(axis)
    return axes


def check_order(frame_space: Space, model_space: Space | None) -> None:
    """Refuse a flat model for nested frames, as its space does not tell in which order it gets their parts."""
    if len(leaves(frame_space)) > 1 and _is_flat(model_space):
        raise ValueError(
            "the model takes nested observations stacked and flattened, in an order that cannot be told: put the "
            "DAgger wrapper round FlattenObservation(env), and stack that for the model"
        )


def _is_flat(space: Space | None) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1


def _usual_axis(leaf: Space) -> int | None:
    shape = leaf.shape or ()
    if len(shape) == 3 and is_image(leaf):
        channels_first = shape[0] < min(shape[1:])
        return 0 if channels_first else 2
    return 0 if len(shape) == 1 else None


def _joined_shape(steps: int, shape: tuple[int, ...], axis: int | None) -> tuple[int, ...]:
    if axis is None:
        return (steps, *shape)
    return (*shape[:axis], steps * shape[axis], *shape[axis + 1 :])


def _joined(window: np.ndarray, axis: int | None) -> np.ndarray:
    rows, steps, *shape = window.shape
    if axis:
        return np.concatenate(np.unstack(window, axis=1), axis=axis + 1)
    return window.reshape(rows, *_joined_shape(steps, tuple(shape), axis))  # its numbers are in order already


def _nest(like: Space, new_leaves: Iterator[Space]) -> Space:
    """A space that is nested like this one, with its keys in the same order."""
    if isinstance(like, spaces.Dict):
        return spaces.Dict([(key, _nest(child, new_leaves)) for key, child in like.items()])
    if isinstance(like, spaces.Tuple):
        return spaces.Tuple([_nest(child, new_leaves) for child in like])
    return next(new_leaves)
