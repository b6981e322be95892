"""Telling whether an estimator was fitted on pixels from 0 to 255 or from 0 to 1. It keeps no record of that."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.nested import is_image, join, leaves, split, take
from imitation_envs.spaces.types import Batch

_SUMMARIES = ("mean_", "data_max_", "max_abs_", "theta_", "support_vectors_")  # of inputs, in the inputs' own units
_TRIALS = 64
_PROPORTIONAL = 100  # times; a linear model's outputs vary 255 times as much on one scale as on the other
_OVERSHOOT = 16  # an output this large is halfway, by ratio, between a sound one and one that is 255 times too large
_CLEARLY_MORE = 2  # times
# Outputs that vary less than this over the trials hardly respond to them.
_FLAT = {"decision_function": 0.25, "predict_proba": 0.1, "predict": 0.05}


def took_whole_pixels(estimator: Any, space: Space, actions: Actions, observations: Batch) -> bool:
    """Whether the estimator shows that it took whole pixels. In doubt it took them scaled, as our learners do.

    To a model of whole pixels, all pictures in [0, 1] look nearly black, and so it hardly responds to them.
    """
    first_step = estimator.steps[0][1] if hasattr(estimator, "steps") else estimator  # of a pipeline
    is_pixel = np.concatenate([np.full(spaces.flatdim(leaf), is_image(leaf)) for leaf in leaves(space)])
    for name in _SUMMARIES:
        summary = getattr(first_step, name, None)
        if isinstance(summary, np.ndarray) and summary.shape[-1:] == is_pixel.shape:
            return bool(summary[..., is_pixel].max() > 1.001)

    method = next(name for name in _FLAT if hasattr(estimator, name))
    trials = _trial_observations(space, observations)
    scaled = _outputs(estimator, method, actions, Features(space)(trials))
    whole = _outputs(estimator, method, actions, Features(space, scale_images=False)(trials))
    scaled_spread, whole_spread = scaled.std(0).max(), whole.std(0).max()
    is_linear = whole_spread > _PROPORTIONAL * scaled_spread
    scaled_size, whole_size = abs(scaled[0]).max(), abs(whole[0]).max()  # for the one real observation
    if is_linear and whole_size > _OVERSHOOT:
        return False
    if is_linear and scaled_size > _CLEARLY_MORE * max(whole_size, 1):
        return True
    return bool(scaled_spread < _FLAT[method] and whole_spread > _CLEARLY_MORE * scaled_spread)


def _trial_observations(space: Space, observations: Batch) -> Batch:
    """The first observation as it is, and then many times with its pictures shifted and mixed with noise."""
    rng = np.random.default_rng(0)
    parts = split(space, take(observations, np.zeros(_TRIALS, int)))
    for part, leaf in zip(parts, leaves(space)):
        for picture in part[1:] if is_image(leaf) else ():
            shifted = np.roll(picture, rng.integers(picture.shape[:2]), (0, 1))
            noise = rng.uniform(0, 255, picture.shape) * rng.random()
            share = rng.random() ** 2
            picture[:] = (1 - share) * shifted + share * noise
    return join(space, parts)


def _outputs(estimator: Any, method: str, actions: Actions, inputs: np.ndarray) -> np.ndarray:
    """Margins, probabilities, or actions in half-ranges from the middle: numbers of about 1 for a sound input."""
    outputs = getattr(estimator, method)(np.nan_to_num(inputs, posinf=0, neginf=0))
    if method == "predict_proba" and isinstance(outputs, list):  # one for each target
        outputs = np.hstack(outputs)
    outputs = np.reshape(outputs, (len(inputs), -1)).astype(float)
    if method != "predict" or outputs.shape[1] != actions.width:
        return outputs
    is_bounded = np.isfinite(actions.low) & np.isfinite(actions.high) & (actions.low < actions.high)
    low, high = np.where(is_bounded, actions.low, -1.0), np.where(is_bounded, actions.high, 1.0)
    return (outputs - (low / 2 + high / 2)) / (high / 2 - low / 2)
