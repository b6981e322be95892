"""The steps of `fine_tune`: set the exploration, warm up the critic, and learn in small steps."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import LinearSchedule

from imitation_envs.algorithms.fine_tuning.anchor import AnchorPenalty, Trials, hidden_layers
from imitation_envs.algorithms.fine_tuning.warm_up import Experience, fit_critic
from imitation_envs.learning.sb3.actor import Actor
from imitation_envs.spaces.actions import Actions

_ENTROPY = 0.1  # nats of a discrete policy, at least
_ENTROPY_PRICE = 0.01  # SAC's first, in deviations of the reward
_TARGET_KL = 0.03
_SLACK = 0.05  # of the tether, as a share of the outputs' scale
_SLACK_ON_POLICY = 0.1  # a policy gradient is mostly noise, so it needs more room to move the actor as far


def tune(model: Any, total_timesteps: int, warm_up: int, noise: float, options: dict[str, Any]) -> None:
    policy, actor, actions = model.policy, Actor(model.policy), Actions(model.action_space)
    experience, trials = Experience(actor), Trials(model.env.num_envs)
    on_policy = isinstance(model, OnPolicyAlgorithm)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_steady_observations(model.get_vec_normalize_env()))
        _stay_near_the_clone(model, actions, noise)
        name = options.get("tb_log_name", type(model).__name__)
        _, watchers = model._setup_learn(total_timesteps, [experience, trials], tb_log_name=name)
        if actions.continuous:
            features = experience.features_of(model._last_obs)
            _set_deviation(policy, actor, features, noise * _scale(actor, actions, features))
        experience.gather(warm_up, watchers)

        fit_critic(model, actor, experience)
        features = torch.cat(experience.features)
        if getattr(model, "ent_coef_optimizer", None):
            model.log_ent_coef.data.fill_(math.log(_ENTROPY_PRICE * (experience.rewards().std().item() or 1)))
        if on_policy and not actions.continuous:
            _soften(policy, actor, features)

        if on_policy and policy.share_features_extractor:  # keep the value loss out of the clone's features
            critic = policy.mlp_extractor.value_net
            stack.enter_context(critic.register_forward_pre_hook(lambda _, inputs: inputs[0].detach()))
        if hasattr(model, "target_kl"):  # PPO limits its own steps
            model.target_kl = model.target_kl or _TARGET_KL
        else:
            slack = (_SLACK_ON_POLICY if on_policy else _SLACK) * _scale(actor, actions, features)
            stack.enter_context(AnchorPenalty(policy, actor, slack, trials).attached())
        theirs = model._init_callback(options.get("callback"))
        left = total_timesteps - model.num_timesteps
        model.learn(left, reset_num_timesteps=False, **options | {"callback": [trials, theirs]})


@contextlib.contextmanager
def _steady_observations(normalize: Any) -> Iterator[None]:
    """The clone needs the statistics that it was fitted with. Those of the reward must go on updating."""
    running = normalize.obs_rms if normalize is not None and normalize.norm_obs else {}
    with contextlib.ExitStack() as undo:
        for part in running.values() if isinstance(running, dict) else [running]:
            undo.callback(setattr, part, "count", part.count)
            part.count = 1e30
        yield


def _stay_near_the_clone(model: Any, actions: Actions, noise: float) -> None:
    """Some noise, but no spell of random actions, which would teach the critic about another policy."""
    if isinstance(model, OffPolicyAlgorithm):
        model.learning_starts = 0
    if hasattr(model, "exploration_rate"):
        model.exploration_rate = model.exploration_initial_eps = rate = model.exploration_final_eps
        model.exploration_schedule = LinearSchedule(rate, rate, 1)
    if hasattr(model, "actor_target") and model.action_noise is None:
        model.action_noise = NormalActionNoise(np.zeros(actions.shape), np.full(actions.shape, noise))


@torch.no_grad()
def _scale(actor: Actor, actions: Actions, features: torch.Tensor) -> torch.Tensor:
    """What counts as a large change in the actor's outputs."""
    if actions.continuous:
        half_range = 1 if actor.squashed else np.nan_to_num((actions.high - actions.low) / 2, posinf=1)
        return features.new_tensor(np.maximum(half_range, 1e-6))
    scores = actor.head(features)
    return (scores if actions.binary else scores - scores.mean(1, keepdim=True)).square().mean().sqrt() + 1e-6


@torch.no_grad()
def _set_deviation(policy: Any, actor: Actor, features: torch.Tensor, deviation: torch.Tensor) -> None:
    log_std = getattr(getattr(policy, "actor", policy), "log_std", None)
    if isinstance(log_std, torch.nn.Linear):
        log_std.weight.zero_()
        log_std.bias.copy_(deviation.log())
    elif log_std is not None and log_std.ndim == 1:
        log_std.copy_(deviation.log())
    elif log_std is not None:  # state-dependent noise is a sum over the last hidden layer
        hidden = hidden_layers(actor)(features)
        log_std.copy_((deviation.min() / hidden.norm(dim=1).mean().clamp(min=1)).log())


@torch.no_grad()
def _soften(policy: Any, actor: Actor, features: torch.Tensor) -> None:
    """Scale the logits down until the policy tries other actions. Its likeliest action stays the same."""
    for _ in range(50):
        if policy.action_dist.proba_distribution(actor.head(features)).entropy().mean() >= _ENTROPY:
            break
        for parameter in actor.linears[-1].parameters():
            parameter.mul_(0.9)
