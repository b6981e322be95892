"""Masks and scores lie flat, part after part, so they are rearranged for a `Dict` with its keys in another order."""

import numpy as np

from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import paths
from imitation_envs.spaces.packing import split_columns


def reordered_masks(masks: np.ndarray, source: Actions, target: Actions) -> np.ndarray:
    """The source's masks, as the target has them."""
    return _reordered(masks, [part.mask_width for part in source.parts], source, target)


def reordered_scores(scores: np.ndarray, source: Actions, target: Actions) -> np.ndarray:
    """The source's scores or probabilities, as the target has them."""
    return _reordered(scores, [part.score_width for part in source.parts], source, target)


def _reordered(matrix: np.ndarray, widths: list[int], source: Actions, target: Actions) -> np.ndarray:
    if not source.nested:
        return matrix
    blocks = dict(zip(paths(source.space), split_columns(matrix, widths)))
    return np.hstack([blocks[path] for path in paths(target.space)])
