"""Action masks in the fit of an estimator, which knows nothing of them.

An estimator takes a choice that is rare among the labels for a poor one, though it may only be rarely allowed. So each
label is weighted by how rarely its choice is allowed.
"""

import numpy as np

from imitation_envs.data.examples import Examples
from imitation_envs.spaces.actions import Actions

_SAMPLED_MASKS = 2000
_MOST_WEIGHT = 50  # lest a few labels decide the whole fit


def mask_weights(examples: Examples, first: int) -> np.ndarray | None:
    """For each label from position `first` on, a weight for each entry that is no `Box`. None without masks."""
    masks = examples.masks(examples.sample(_SAMPLED_MASKS))
    if masks is None:
        return None
    share_allowed = np.maximum(masks.mean(0), 1 / _MOST_WEIGHT)
    actions = Actions(examples.action_space)
    values = actions.to_values(examples.actions(slice(first, None)))
    choices = (values[:, ~actions.in_box] - actions.low[~actions.in_box]).astype(int)
    sizes = actions.sizes[~actions.in_box]
    first_flags = np.cumsum(sizes) - sizes
    return 1 / share_allowed[first_flags + choices]
