"""The steps of `fine_tune`: set the exploration, warm up the critic, and learn on a tether."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.utils import LinearSchedule

from imitation_envs.algorithms.tether import tethered
from imitation_envs.algorithms.warm_up import Experience, fit_critic
from imitation_envs.common.actions import Actions
from imitation_envs.learning.sb3_actor import Actor

_NOISE = 0.1  # as a share of half the action range
_ENTROPY = 0.1  # nats for each discrete choice, at least
_ENTROPY_PRICE = 0.01  # SAC's first, in deviations of the reward


def tune(model: Any, total_timesteps: int, warm_up: int, options: dict[str, Any]) -> None:
    actor, actions = Actor(model.policy), Actions(model.action_space)
    half_range = 1 if actor.squashed else np.nan_to_num((actions.high - actions.low) / 2, posinf=1)
    noise = torch.tensor(_NOISE * np.maximum(half_range, 1e-6), dtype=torch.float32, device=model.device)
    with _steady_observations(model.get_vec_normalize_env()):
        _stay_near_the_clone(model, actions)
        experience = Experience(actor)
        model._setup_learn(total_timesteps, experience, tb_log_name=options.get("tb_log_name", type(model).__name__))
        if model.use_sde:
            _scale_sde(model, actor, experience.features_of(model._last_obs), noise)
        experience.gather(warm_up)
        fit_critic(model, actor, experience)
        if getattr(model, "ent_coef_optimizer", None):
            model.log_ent_coef.data.fill_(math.log(_ENTROPY_PRICE * (experience.rewards().std().item() or 1)))
        features = torch.cat(experience.features)
        if not actions.continuous:
            noise = _soften(model, actor, features, actions)
        with tethered(model.policy, actor, noise, centred=isinstance(getattr(model.policy, "q_net", None), torch.nn.Module)):
            model.learn(total_timesteps - model.num_timesteps, reset_num_timesteps=False, **options)


@contextlib.contextmanager
def _steady_observations(normalize: Any) -> Iterator[None]:
    """The clone needs the statistics that it was fitted with. Those of the reward must go on updating."""
    running = normalize.obs_rms if normalize is not None and normalize.norm_obs else {}
    with contextlib.ExitStack() as undo:
        for part in running.values() if isinstance(running, dict) else [running]:
            undo.callback(setattr, part, "count", part.count)
            part.count = 1e30
        yield


def _stay_near_the_clone(model: Any, actions: Actions) -> None:
    """No spell of random actions, which would teach the critic about another policy; but some noise."""
    if isinstance(model, OffPolicyAlgorithm):
        model.learning_starts = 0
    if hasattr(model, "exploration_rate"):
        model.exploration_rate = model.exploration_initial_eps = rate = model.exploration_final_eps
        model.exploration_schedule = LinearSchedule(rate, rate, 1)
    if hasattr(model, "actor_target") and model.action_noise is None:
        model.action_noise = NormalActionNoise(np.zeros(actions.shape), np.full(actions.shape, _NOISE))


@torch.no_grad()
def _scale_sde(model: Any, actor: Actor, features: torch.Tensor, noise: torch.Tensor) -> None:
    """State-dependent noise is a sum over the last hidden layer, whose size cloning has changed."""
    hidden = actor.head[: list(actor.head).index(actor.linears[-1])](features)
    log_std = getattr(model.policy, "actor", model.policy).log_std
    log_std.copy_(torch.log(noise.min() / hidden.norm(dim=1).mean().clamp(min=1)))


@torch.no_grad()
def _soften(model: Any, actor: Actor, features: torch.Tensor, actions: Actions) -> torch.Tensor:
    """Scale the logits down until the policy tries other actions. Returns a small change in them."""
    distribution = getattr(model.policy, "action_dist", None)
    while distribution and distribution.proba_distribution(actor.head(features)).entropy().mean() < _ENTROPY:
        if math.prod(actions.sizes.tolist()) == 1:
            break
        for parameter in actor.linears[-1].parameters():
            parameter *= 0.9
    scores = actor.head(features)
    return _NOISE * (scores if actions.binary else scores - scores.mean(1, keepdim=True)).square().mean().sqrt()
