"""Enough exploration for RL to find gains, and little enough for the clone to go on playing well."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import NormalActionNoise, VectorizedActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.utils import LinearSchedule

from imitation_envs.adapters import sb3_internals
from imitation_envs.algorithms.fine_tuning.warm_up import Experience
from imitation_envs.learning.sb3.actor import Actor, AnyModel
from imitation_envs.learning.sb3.noise import (
    NOISE,
    action_scale,
    in_actor_units,
    is_frozen,
    is_noise_ours,
    label_scale,
    log_std_of,
    set_deviation,
)

_ENTROPY = 0.1  # nats of a discrete policy, at least
_NO_NOISE = 1e-6
_TD3_SMOOTHING = (0.2, 0.5)  # SB3's default `target_policy_noise` and `target_noise_clip`


@contextlib.contextmanager
def no_random_start(model: AnyModel) -> Iterator[None]:
    """No spell of random actions, which would teach the critic about another policy than the clone."""
    if getattr(model, "exploration_initial_eps", None) == 1:  # DQN's default
        rate = model.exploration_final_eps
        model.exploration_initial_eps = rate
        model.exploration_schedule = LinearSchedule(rate, rate, 1)
    if hasattr(model, "exploration_rate"):
        model.exploration_rate = model.exploration_initial_eps
    with contextlib.ExitStack() as undo:
        if isinstance(model, OffPolicyAlgorithm):
            undo.callback(setattr, model, "learning_starts", model.learning_starts)
            model.learning_starts = 0
        yield


def explore_in_box(
    model: AnyModel,
    actor: Actor,
    noise: float | None,
    experience: Experience,
    watchers: BaseCallback,
    warm_up: int,
) -> np.ndarray:
    """Size the noise by the actions that are used, and return their scale in the actor's units.

    For a model that we did not clone, that scale is measured in the first fifth of the warm-up.
    """
    log_std = log_std_of(model)
    sets_log_std = log_std is not None and not is_frozen(log_std) and (noise is not None or is_noise_ours(model))
    adds_noise = hasattr(model, "actor_target") and model.action_noise is None
    scale = label_scale(model)
    if scale is None:
        if sets_log_std:
            set_deviation(model, np.full(model.action_space.low.size, _NO_NOISE))
        experience.gather(max(1, warm_up // 5), watchers)
        with torch.no_grad():
            outputs = actor.head(torch.cat(experience.features)).numpy(force=True)
        space = model.action_space
        actions = model.policy.unscale_action(outputs.reshape(-1, *space.shape)) if actor.squashed else outputs
        scale = action_scale(actions.reshape(-1, *space.shape).clip(space.low, space.high), space)
    scale = in_actor_units(model, scale)

    deviation = (NOISE if noise is None else noise) * scale
    if sets_log_std:
        with torch.no_grad():
            hidden = actor.hidden_layers(experience.features_of(sb3_internals.last_observation(model)))
        set_deviation(model, deviation, float(hidden.norm(dim=1).mean()))
    if adds_noise:
        shape = model.action_space.shape
        each = NormalActionNoise(np.zeros(shape), deviation.reshape(shape))
        model.action_noise = each if model.n_envs == 1 else VectorizedActionNoise(each, model.n_envs)
    if (getattr(model, "target_policy_noise", None), getattr(model, "target_noise_clip", None)) == _TD3_SMOOTHING:
        model.target_policy_noise *= float(scale.mean())
        model.target_noise_clip *= float(scale.mean())
    return scale


@torch.no_grad()
def soften(model: AnyModel, actor: Actor, features: torch.Tensor) -> None:
    """Scale a discrete policy's logits down until it tries other actions. Its likeliest action stays the same."""
    last = actor.last_linear
    if is_frozen(last):
        return
    hidden = actor.hidden_layers(features)
    for _ in range(50):
        if model.policy.action_dist.proba_distribution(last(hidden)).entropy().mean() >= _ENTROPY:
            break
        for parameter in last.parameters():
            parameter.mul_(0.9)
