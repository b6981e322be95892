"""Giving a new `NormalizeObservation` real statistics, before it is frozen."""

import contextlib
from typing import Any

import numpy as np

from imitation_envs.adapters.gymnasium import generator_of, set_generator
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.layers import AnyEnv, find_attribute, layers
from imitation_envs.adapters.normalizers import Statistics, observation_scalers, set_statistics, statistics_of
from imitation_envs.adapters.subenvs import in_each

_OBSERVATIONS = 2000
_LEAST_STEPS = 200  # of a wide batch, so that it gets beyond the first states
_FEW = 10  # observations, as a few resets give


def fill_blank_normalizers(env: AnyEnv) -> None:
    """Fill each blank `NormalizeObservation` by random play, which is the same every time.

    All sub-envs get the first one's statistics, so that a state looks the same in each.
    """
    num_envs = find_attribute(env, "num_envs") or 1
    is_first = [env_index == 0 for env_index in range(num_envs)]
    filled = in_each(env, _fill_if, is_first)
    if filled and filled[0]:
        in_each(env, _copy_to_blanks, [filled[0]] * num_envs)
    _fill_if(env, True)


def _is_blank(scaler: Any) -> bool:
    """Whether it has seen next to nothing, and the user has neither frozen it nor given it values."""
    mean, variance, count = statistics_of(scaler)
    set_by_hand = count < 1 and (mean.any() or (variance != 1).any())
    few = max(_FEW, 2 * (find_attribute(scaler, "num_envs") or 1))
    return scaler.update_running_mean and not set_by_hand and count < few


def _fill_if(env: AnyEnv, wanted: bool) -> dict[int, Statistics]:
    filled = {}
    for number, scaler in enumerate(observation_scalers(env) if wanted else []):
        if _is_blank(scaler):
            _fill(scaler)
            filled[number] = statistics_of(scaler)
    return filled


def _copy_to_blanks(env: AnyEnv, filled: dict[int, Statistics]) -> None:
    for number, scaler in enumerate(observation_scalers(env)):
        if number in filled and _is_blank(scaler):
            set_statistics(scaler, filled[number])


def _fill(scaler: Any) -> None:
    """Play the env from this layer inwards, so that the wrappers outside it record nothing."""
    adapter, base = adapt_env(scaler), layers(scaler)[-1]
    with contextlib.ExitStack() as undo:
        # Our seed must not decide the user's episodes.
        undo.callback(_set_generator, scaler, _generator(scaler))
        undo.callback(in_each, scaler, _set_generator, in_each(scaler, _generator))
        if vars(base).get("render_mode") == "human":
            undo.callback(setattr, base, "render_mode", "human")
            base.render_mode = None
        scaler.obs_rms.count = 0
        adapter.reset(0)
        for _ in range(max(_OBSERVATIONS // adapter.num_envs, _LEAST_STEPS)):
            before = statistics_of(scaler)
            adapter.step(adapter.actions.random(adapter.num_envs, adapter.rng, adapter.mask))
            adapter.reset_ended()
            if not np.isfinite(scaler.obs_rms.var).all():  # one NaN would stay in them for ever
                set_statistics(scaler, before)
    # An entry that random play never moved would be blown up as soon as the expert moves it.
    variance = scaler.obs_rms.var
    scaler.obs_rms.var = np.where(variance > scaler.epsilon * 1e-6, variance, 1).astype(variance.dtype)


def _generator(env: AnyEnv) -> np.random.Generator | None:
    return generator_of(layers(env)[-1])


def _set_generator(env: AnyEnv, generator: np.random.Generator | None) -> None:
    set_generator(layers(env)[-1], generator)
