"""The steps of `fine_tune`: set the exploration, warm up the critic, and learn in small steps."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from imitation_envs.adapters import sb3_internals
from imitation_envs.algorithms.fine_tuning.anchor import AnchorPenalty, Trials
from imitation_envs.algorithms.fine_tuning.exploration import explore_in_box, no_random_start, soften
from imitation_envs.algorithms.fine_tuning.warm_up import Experience, fit_critic
from imitation_envs.learning.sb3.actor import Actor, AnyModel
from imitation_envs.learning.sb3.starts import has_shifted_start

_ENTROPY_PRICE = 0.01  # SAC's first, in deviations of the reward
_TARGET_KL = 0.03
_SLACK = 0.05  # of the anchor's pull, as a share of the outputs' scale
_SLACK_ON_POLICY = 0.1  # a policy gradient is mostly noise, so it needs more room to move the actor as far


def tune(model: AnyModel, total_timesteps: int, warm_up: int, noise: float | None, options: dict[str, Any]) -> None:
    """`fine_tune`, once its arguments are checked."""
    policy, actor = model.policy, Actor(model.policy)
    _check_model(model, actor)
    experience, trials = Experience(actor), Trials(model.n_envs)
    on_policy, in_box = isinstance(model, OnPolicyAlgorithm), isinstance(model.action_space, spaces.Box)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_steady_observations(model.get_vec_normalize_env()))
        stack.enter_context(no_random_start(model))
        log_name = options.get("tb_log_name", type(model).__name__)
        watchers = sb3_internals.setup_learn(model, total_timesteps, [experience, trials], log_name)
        if in_box:
            scale = explore_in_box(model, actor, noise, experience, watchers, warm_up)
        experience.gather(warm_up, watchers)

        fit_critic(model, actor, experience)
        if getattr(model, "ent_coef", None) == "auto":
            model.log_ent_coef.data.fill_(math.log(_ENTROPY_PRICE * (experience.rewards().std() or 1)))
        if not in_box:
            features = torch.cat(experience.features)
            if on_policy:
                soften(model, actor, features)
            scale = _score_scale(model, actor, features)

        if on_policy and policy.share_features_extractor:  # keep the value loss out of the clone's features
            critic = policy.mlp_extractor.value_net
            stack.enter_context(critic.register_forward_pre_hook(lambda _, inputs: inputs[0].detach()))
        if not hasattr(model, "target_kl"):
            slack = (_SLACK_ON_POLICY if on_policy else _SLACK) * scale
            stack.enter_context(AnchorPenalty(model, actor, slack, trials).attached())
        elif model.target_kl is None:  # PPO limits its own steps
            model.target_kl = _TARGET_KL
        callbacks = [trials, sb3_internals.init_callback(model, options.get("callback"))]
        steps_left = total_timesteps - model.num_timesteps
        options = options | {"callback": callbacks}
        model.learn(steps_left, reset_num_timesteps=False, **options)


def _check_model(model: AnyModel, actor: Actor) -> None:
    if actor.lstm is not None:
        raise TypeError(
            f"fine_tune cannot warm up {type(model).__name__}'s critic, which needs a memory of its own over whole "
            "episodes: call model.learn with a small learning_rate and a target_kl, or use PPO on stacked frames"
        )
    if has_shifted_start(model):
        raise ValueError(
            "SB3's own learning counts every Discrete from 0, but this model's spaces have another start: "
            "wrap the env so that they start at 0, and clone again"
        )


@contextlib.contextmanager
def _steady_observations(vec_normalize: VecNormalize | None) -> Iterator[None]:
    """The clone needs the statistics that it was fitted with. Those of the reward must go on updating."""
    running = vec_normalize.obs_rms if vec_normalize is not None and vec_normalize.norm_obs else {}
    with contextlib.ExitStack() as undo:
        for statistics in running.values() if isinstance(running, dict) else [running]:
            undo.callback(setattr, statistics, "count", statistics.count)
            statistics.count = 1e30  # beside which new observations weigh nothing
        yield


@torch.no_grad()
def _score_scale(model: AnyModel, actor: Actor, features: torch.Tensor) -> np.ndarray:
    """What counts as a large change in the scores of discrete actions."""
    scores = actor.head(features)
    if not isinstance(model.action_space, spaces.MultiBinary):
        scores = scores - scores.mean(1, keepdim=True)
    return scores.square().mean().sqrt().numpy(force=True) + 1e-6
