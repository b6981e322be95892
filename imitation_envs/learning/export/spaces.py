"""The two ends of a graph: from raw observations to features, and from scores to actions."""

import math

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.learning.export.graph import Graph, Value
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.features import Features, categories
from imitation_envs.spaces.nested import is_image, leaves, paths
from imitation_envs.spaces.normalizer import Normalizer

MASK = "action_mask"


def input_names(space: Space) -> list[str]:
    """The name of each of an observation's arrays: its keys in a `Dict`, and otherwise `obs` and any positions."""
    names = []
    for path in paths(space):
        name = ".".join(map(str, path))
        is_taken = name == MASK or name.partition(".")[0] == "actions" or name.endswith(("_in", "_out"))
        if not path:
            name = "obs"
        elif isinstance(space, spaces.Tuple) or is_taken or not name[:1].isalnum():
            name = f"obs.{name}"
        names.append(name)
    return names


def output_names(space: Space) -> list[str]:
    """The name of each of an action's arrays: `actions`, and any keys or positions."""
    return [".".join(["actions", *map(str, path)]) for path in paths(space)]


def observation_inputs(graph: Graph, space: Space, keep_nan: bool) -> list[Value]:
    """An input for each leaf. As in `evaluate`, numbers that are not finite count as 0."""
    parts = []
    for name, leaf in zip(input_names(space), leaves(space)):
        part = graph.input(name, leaf.dtype, leaf.shape)
        if leaf.dtype.kind == "f":
            wide = part.astype(np.promote_types(leaf.dtype, np.float32))
            is_bad = wide.apply("IsInf", dtype=bool)
            part = graph.where(is_bad if keep_nan else is_bad | wide.is_nan(), 0, wide).astype(leaf.dtype)
        parts.append(part)
    return parts


def normalized(normalizer: Normalizer | None, parts: list[Value]) -> list[Value]:
    """What the `Normalizer` makes of each leaf."""
    if normalizer is None:
        return parts
    results = []
    for part, leaf, statistics in zip(parts, leaves(normalizer.space), normalizer.statistics):
        results.append(part if statistics is None else _normalized_leaf(part, leaf, *statistics, normalizer.clip))
    return results


def _normalized_leaf(part: Value, leaf: spaces.Box, mean: np.ndarray, deviation: np.ndarray, limit: float) -> Value:
    """The leaf may be a stack of frames that each have these statistics. An older frame of zeros is padding."""
    stacked_axes = np.flatnonzero(np.subtract(leaf.shape, mean.shape))
    axis = int(stacked_axes[0]) if len(stacked_axes) else 0
    count = math.prod(leaf.shape) // mean.size
    part, frames = part.astype(np.float64), []
    for number in range(count):
        frame = part.slice(number * mean.shape[axis], (number + 1) * mean.shape[axis], axis + 1) if count > 1 else part
        scaled = ((frame - mean) / deviation).clip(-limit, limit)
        if number < count - 1:
            has_content = frame.apply("Abs").sum(*range(1, mean.ndim + 1), keepdims=True) > 0
            scaled = part.graph.where(has_content, scaled, 0)
        frames.append(scaled)
    return part.graph.concatenate(frames, axis + 1).astype(np.float32)


def features(space: Space, parts: list[Value]) -> Value:
    """What `Features(space)` makes of the leaves."""
    dtype, columns = Features(space).dtype, []
    for part, leaf in zip(parts, leaves(space)):
        flat = part.reshape(math.prod(leaf.shape))
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            sizes, starts = categories(leaf)
            choices = np.concatenate([start + np.arange(size) for size, start in zip(sizes, starts)])
            flat = flat.astype(np.int64).take(np.repeat(np.arange(len(sizes)), sizes)).equals(choices)
        columns.append(flat.astype(dtype) / 255 if is_image(leaf) else flat.astype(dtype))
    return parts[0].graph.concatenate(columns)


def action_outputs(actions: Actions, scores: Value, mask: Value | None) -> None:
    """Give out what `actions.from_scores` makes of the scores."""
    score_start = mask_start = 0
    for name, part in zip(output_names(actions.space), actions.parts):
        own_scores = scores.slice(score_start, score_start + part.score_width) if actions.nested else scores
        own_mask = mask and mask.slice(mask_start, mask_start + part.mask_width)
        if part.continuous:
            values = _box_values(part, own_scores)
        elif part.binary:
            values = _buttons(part, own_scores, own_mask)
        else:
            values = _choices(part, own_scores, own_mask)
        scores.graph.output(name, values.astype(part.dtype).reshape(*part.shape), part.shape)
        score_start += part.score_width
        mask_start += part.mask_width


def _box_values(box: Actions, scores: Value) -> Value:
    scores = scores.astype(np.result_type(scores.dtype, box.dtype))
    values = scores.graph.where(scores.is_nan(), 0, scores).clip(np.nan_to_num(box.low), np.nan_to_num(box.high))
    return values if box.dtype.kind == "f" else values.apply("Round")


def _buttons(buttons: Actions, scores: Value, mask: Value | None) -> Value:
    if mask is None:
        return scores > 0
    first_flags = 2 * np.arange(buttons.width)
    may_be_off, may_be_on = mask.take(first_flags), mask.take(first_flags + 1)
    return ((scores > 0) | ~may_be_off) & may_be_on


def _choices(space: Actions, scores: Value, mask: Value | None) -> Value:
    if mask is not None:
        scores = scores.graph.where(mask, scores, -np.inf)
    ends = np.cumsum(space.sizes)
    best = [scores.slice(end - size, end).argmax() for size, end in zip(space.sizes, ends)]
    return scores.graph.concatenate(best) + space.low.astype(np.int64)
