"""Checking an expert's answers against the action space and the action mask."""

import reprlib

import numpy as np

from imitation_envs.experts.base import Answer
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.clipping import Clipping
from imitation_envs.spaces.flags import all_set
from imitation_envs.spaces.nested import split
from imitation_envs.spaces.packing import split_columns
from imitation_envs.spaces.tensors import to_numpy
from imitation_envs.spaces.types import Flags

_ROUNDING = 0.02  # by which probabilities may miss a sum of 1, as in half precision or written with two digits


def check_answers(
    actions: Actions, answers: object, count: int, mask: Flags | None, who: str, clipping: Clipping
) -> Answer:
    """`count` answers as one `Answer` of arrays: packed actions, any probabilities laid out as scores, and weights.

    Raises:
        ValueError: beginning with `who`, if an action is not in the space or is forbidden, or the rest is invalid.
    """
    answer = answers if isinstance(answers, Answer) else Answer(answers)
    labels = actions.check_many(answer.action, count, who, clipping)
    if mask is not None:
        check_allowed(actions, labels, mask, who)
    weights = _numbers(answer.weight).ravel()
    if weights.size not in (1, count) or not all_set((weights >= 0) & (weights < np.inf)):
        raise ValueError(
            f"{who} with the weight {reprlib.repr(answer.weight)}, but each label's must be one number from 0 up"
        )
    probabilities = None
    if answer.probabilities is not None:
        try:
            probabilities = _probabilities(actions, answer.probabilities, labels, mask)
        except ValueError as error:
            raise ValueError(f"{who} with the probabilities {reprlib.repr(answer.probabilities)}, {error}") from None
    return Answer(labels, probabilities, weights if weights.size == count else weights.repeat(count))


def check_allowed(actions: Actions, labels: np.ndarray, mask: Flags, who: str) -> None:
    """Raise a `ValueError` that begins with `who`, if the mask forbids one of the packed labels."""
    allowed = actions.allowed(labels, mask)
    if not all_set(allowed):
        row = int(allowed.argmin())
        raise ValueError(f"{who} {labels[row]}, which the action mask {mask[row].astype(int)} forbids")


def _numbers(value: object) -> np.ndarray:
    """A value as floats, or NaN if it holds no numbers."""
    try:
        return np.asarray(to_numpy(value)).astype(float)
    except TypeError, ValueError:
        return np.array(np.nan)


def _probabilities(actions: Actions, given: object, labels: np.ndarray, mask: Flags | None) -> np.ndarray:
    try:
        pieces = split(actions.space, given)
    except KeyError, IndexError, TypeError:
        raise ValueError(f"which are not nested as {actions.space} is. Give None for a part that has none") from None
    if mask is None:
        mask = np.ones((len(labels), actions.mask_width), bool)
    masks = split_columns(mask, [part.mask_width for part in actions.parts])
    return np.concatenate(list(map(_leaf_probabilities, actions.parts, pieces, actions.split(labels), masks)), axis=1)


def _leaf_probabilities(leaf: Actions, given: object, labels: np.ndarray, mask: Flags) -> np.ndarray:
    """Those of one array space. What the mask forbids gets none, and the other choices share its part."""
    rows = len(labels)
    if given is None:
        return np.zeros((rows, leaf.width)) if leaf.continuous else leaf.to_scores(labels).clip(0)
    if leaf.continuous:
        raise ValueError(f"but {leaf.space} has no choices to give them for")
    if isinstance(given, list | tuple) and len(given) == leaf.width > 1:
        entries = [_numbers(entry) for entry in given]
        if [entry.size for entry in entries] == (rows * leaf.sizes).tolist():  # apart, as for a MultiDiscrete
            given = np.hstack([entry.reshape(rows, -1) for entry in entries])
    chances = _numbers(given)
    if chances.size != rows * leaf.score_width:
        raise ValueError(f"but {leaf.space} needs {leaf.score_width} for each label")
    chances = chances.reshape(rows, -1)
    if leaf.binary:
        chances = np.stack([1 - chances, chances], axis=2).reshape(rows, -1)
    groups = []
    for group, allowed in zip(leaf.groups(chances), leaf.groups(mask)):
        if not (all_set(group >= 0) and all_set(abs(group.sum(1) - 1) <= _ROUNDING)):
            raise ValueError("which must lie in [0, 1] and sum to 1 over an entry's choices. Put logits into a softmax")
        group = group * allowed
        total = group.sum(1, keepdims=True)
        if not all_set(total > 0):
            raise ValueError("which leave no chance to any action that the mask allows")
        groups.append(group / total)
    chances = np.hstack(groups)
    return chances[:, 1::2] if leaf.binary else chances
