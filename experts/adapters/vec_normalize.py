"""Finding the `VecNormalize` that an SB3 model was trained under. A model's file does not hold it."""

import copy
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.adapters.sb3_internals import saved_observations, vec_normalize_of
from imitation_envs.spaces.nested import is_image, leaves, split
from imitation_envs.spaces.normalizer import running_statistics

_DRIFT = 0.1  # by which statistics that were saved at another moment may change a normalised observation


def trained_under(model: Any, of_env: Any) -> Any:
    """The model's `VecNormalize`, or None. A model that has lost its own takes that of the env, if it may be the one.

    Raises:
        ValueError: if the model shows that it needs statistics, and they are nowhere to be had.
    """
    own, space = vec_normalize_of(model), model.observation_space
    raw, seen = saved_observations(vars(model))
    if raw is None:
        return own
    if own is not None and not _is_blank(own, space):
        return own
    is_off_policy = hasattr(model, "replay_buffer")
    needs_statistics = surely_normalised(vars(model), is_off_policy, space)
    if own is None and of_env is not None and not _is_blank(of_env, space):
        if is_off_policy and seen is not None:
            is_the_one = _differs(space, raw, seen, 0) and not _differs(space, of_env.normalize_obs(raw), seen, _DRIFT)
        else:
            is_the_one = needs_statistics and (of_env.norm_obs or not _lies_outside(space, raw, seen))
        if is_the_one:
            return of_env
    if needs_statistics or own is not None:
        raise ValueError(
            "this model was trained under VecNormalize, whose statistics are not in its file: load it with "
            "env=VecNormalize.load(statistics_path, venv), or with env=VecNormalize(venv, norm_obs=False) if only "
            "rewards were normalised"
        )
    return None


def frozen_copy(vec_normalize: Any) -> SimpleNamespace | None:
    """All of a `VecNormalize` that shapes observations. The object itself cannot be copied once it has no env."""
    if vec_normalize is None:
        return None
    names = ("norm_obs", "obs_rms", "epsilon", "clip_obs", "observation_space")
    return SimpleNamespace({name: copy.deepcopy(vars(vec_normalize).get(name)) for name in names})


def surely_normalised(saved: dict[str, Any], off_policy: bool, space: Space) -> bool:
    """Whether a model's attributes show that it must not be used without its `VecNormalize`.

    An on-policy model keeps a raw observation only under `VecNormalize`, and so does a model that only we trained.
    Any other keeps one in any case, and only the observation that it saw last can tell.
    """
    raw, seen = saved_observations(saved)
    space = saved.get("observation_space", space)
    if raw is None:
        return False
    always_keeps_raw = off_policy and saved.get("num_timesteps") != 0
    if seen is None:
        may_be_scaled = any(isinstance(leaf, spaces.Box) and not is_image(leaf) for leaf in leaves(space))
        return may_be_scaled and not always_keeps_raw
    pairs = zip(split(space, raw), split(space, seen))
    scalable = [(before, after) for before, after in pairs if _may_be_normalised(after)]
    if not always_keeps_raw:
        return bool(scalable)
    return any(before.dtype != after.dtype for before, after in scalable) or _lies_outside(space, raw, seen)


def _may_be_normalised(seen: np.ndarray) -> bool:
    """`VecNormalize` gives float32, though a frame stack round it may widen that again."""
    return seen.dtype.kind == "f" and np.array_equal(seen, seen.astype(np.float32), equal_nan=True)


def _lies_outside(space: Space, raw: Any, seen: Any) -> bool:
    """Whether what the model saw lies beyond bounds that the env keeps."""
    if seen is None:
        return False
    for leaf, before, after in zip(leaves(space), split(space, raw), split(space, seen)):
        if isinstance(leaf, spaces.Box) and before.shape == after.shape:
            slack = _DRIFT * np.minimum(leaf.high / 2 - leaf.low / 2, 1)
            was_inside = (before >= leaf.low) & (before <= leaf.high)
            if was_inside.all() and ((after < leaf.low - slack) | (after > leaf.high + slack)).any():
                return True
    return False


def _differs(space: Space, first: Any, second: Any, tolerance: float) -> bool:
    pairs = zip(split(space, first), split(space, second))
    return not all(one.shape == other.shape and np.allclose(one, other, 0, tolerance) for one, other in pairs)


def _is_blank(vec_normalize: Any, space: Space) -> bool:
    return any(part is not None and part.count < 1 for part in running_statistics(vec_normalize, space))
