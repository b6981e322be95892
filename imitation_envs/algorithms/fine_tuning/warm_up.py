"""Fitting an SB3 model's critic to what its clone earns, while the actor stays exactly as it is."""

import math
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import preprocess_obs
from torch import Tensor, nn

from imitation_envs.adapters import sb3_internals
from imitation_envs.learning.sb3.actor import Actor, AnyModel, sync_targets
from imitation_envs.learning.sb3.noise import is_frozen
from imitation_envs.spaces.types import Batch

_SWEEPS, _UPDATES, _BATCH = 8, 40, 128  # the targets are worked out anew for each sweep of updates
_LAMBDA = 0.95


class Experience(BaseCallback):
    """The steps that a model plays, with observations as its actor's features.

    Each list has an entry for each step of the vector env, with a row for each sub-env.
    """

    model: AnyModel

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self._actor = actor
        self.features: list[Tensor] = []
        self.next_features: list[Tensor] = []  # of what each step led to, before any reset
        self.actions: list[np.ndarray] = []
        self.ended: list[np.ndarray] = []
        self.terminated: list[np.ndarray] = []
        self._rewards: list[np.ndarray] = []

    def gather(self, steps: int, watchers: BaseCallback) -> None:
        """Play until the model has `steps`, by its own collection, which fills its replay buffer too.

        `watchers` must include this callback.
        """
        model, env = self.model, self.model.env
        while model.num_timesteps < steps:
            if isinstance(model, OnPolicyAlgorithm):
                steps_each = math.ceil((steps - model.num_timesteps) / env.num_envs)
                model.collect_rollouts(env, watchers, model.rollout_buffer, min(steps_each, model.n_steps))
            else:
                model.collect_rollouts(env, watchers, model.train_freq, model.replay_buffer, model.action_noise)

    @torch.no_grad()
    def features_of(self, observations: Batch | None) -> Tensor:
        """What the actor's extractor makes of observations from the model's env."""
        policy = self.model.policy
        tensors, _ = policy.obs_to_tensor(observations)
        return self._actor.extractor(preprocess_obs(tensors, policy.observation_space, policy.normalize_images)).clone()

    def _on_step(self) -> bool:
        step, vec_normalize = self.locals, self.model.get_vec_normalize_env()
        next_features, ended = self.features_of(step["new_obs"]), np.array(step["dones"], bool)
        for env_index in np.flatnonzero(ended):
            next_features[env_index] = self.features_of(step["infos"][env_index]["terminal_observation"])[0]
        self.features.append(self.features_of(sb3_internals.last_observation(self.model)))
        self.next_features.append(next_features)
        self.actions.append(step.get("buffer_actions", step["actions"]))
        self.ended.append(ended)
        self.terminated.append(ended & [not info.get("TimeLimit.truncated") for info in step["infos"]])
        self._rewards.append(vec_normalize.get_original_reward() if vec_normalize else np.array(step["rewards"]))
        return True

    def rewards(self) -> np.ndarray:
        """By step and sub-env, all in the units that the model now gets them in."""
        rewards, vec_normalize = np.array(self._rewards), self.model.get_vec_normalize_env()
        return vec_normalize.normalize_reward(rewards) if vec_normalize else rewards


def fit_critic(model: AnyModel, actor: Actor, experience: Experience) -> None:
    """The critic takes over the actor's features, and its head is fitted to λ-returns. What is frozen stays."""
    policy, rewards = model.policy, experience.rewards()
    features, next_features = torch.cat(experience.features), torch.cat(experience.next_features)
    discounts = model.gamma * ~np.array(experience.terminated)
    ended = np.array(experience.ended)
    if isinstance(model, OnPolicyAlgorithm):
        _copy_extractor(actor, policy.vf_features_extractor)
        head = nn.Sequential(policy.mlp_extractor.value_net, policy.value_net)
        _fit_head(head, features, next_features, rewards, discounts, ended)
    elif hasattr(policy, "critic"):
        _copy_extractor(actor, policy.critic.features_extractor)
        with torch.no_grad():
            played = features.new_tensor(np.concatenate(experience.actions)).flatten(1)
            inputs = torch.cat([features, played], 1)
            next_inputs = torch.cat([next_features, actor.head(next_features)], 1)
        for head in policy.critic.q_networks:
            _fit_head(head, inputs, next_inputs, rewards, discounts, ended)
        policy.critic_target.load_state_dict(policy.critic.state_dict())
    elif not is_frozen(actor.last_linear):
        # DQN's actor is its critic. The gaps between a state's scores shrink to about one step's reward, and then
        # one number is added to all of them, so the best stays the best.
        last = actor.last_linear
        with torch.no_grad():
            usual_gap = float(actor.head(features).std(1, correction=0).mean())
            usual_reward = float(np.abs(rewards).mean()) or 1
            for parameter in last.parameters():
                parameter.mul_(usual_reward / max(usual_gap, usual_reward))
            hidden, next_hidden = actor.hidden_layers(features), actor.hidden_layers(next_features)
            best = actor.head(features).amax(1).numpy(force=True).reshape(rewards.shape)
            next_best = actor.head(next_features).amax(1).numpy(force=True).reshape(rewards.shape)
        shift = nn.Linear(last.in_features, 1, device=model.device)
        _fit_head(nn.Sequential(shift), hidden, next_hidden, rewards + discounts * next_best - best, discounts, ended)
        last.weight.data += shift.weight.data
        last.bias.data += shift.bias.data
        sync_targets(policy)


@torch.no_grad()
def _copy_extractor(actor: Actor, critic_extractor: nn.Module) -> None:
    if not is_frozen(critic_extractor):
        critic_extractor.load_state_dict(actor.extractor.state_dict())


def _fit_head(
    head: nn.Sequential,
    inputs: Tensor,
    next_inputs: Tensor,
    rewards: np.ndarray,
    discounts: np.ndarray,
    ended: np.ndarray,
) -> None:
    """It learns in standard units, which its last layer then takes in: a value of 100 is as quick to reach as 1.

    All of its outputs, such as TQC's quantiles, get the same target.
    """
    last: Any = head[-1]  # a linear layer
    if is_frozen(last):
        return
    level = rewards.sum() / max(1, (1 - discounts).sum())  # the one value that suits all states best
    returns = _lambda_returns(rewards, discounts, ended, np.full(rewards.shape, level))
    centre, spread = float(returns.mean()), float(returns.std())
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    optimizer = torch.optim.Adam(head.parameters(), 3e-3, fused=True)
    for _ in range(_SWEEPS):
        targets = inputs.new_tensor((returns.reshape(-1, 1) - centre) / (spread or 1))
        for batch in torch.randint(len(inputs), (_UPDATES, _BATCH)):
            optimizer.zero_grad()
            (head(inputs[batch]) - targets[batch]).square().mean().backward()
            optimizer.step()
        next_values = centre + spread * head(next_inputs).mean(1).numpy(force=True).reshape(rewards.shape)
        returns = _lambda_returns(rewards, discounts, ended, next_values)
    optimizer.zero_grad()
    last.weight.data *= spread
    last.bias.data = last.bias.data * spread + centre


def _lambda_returns(
    rewards: np.ndarray, discounts: np.ndarray, ended: np.ndarray, next_values: np.ndarray
) -> np.ndarray:
    """λ-returns by step and sub-env, given the value of what each step led to."""
    returns, kept = np.empty(rewards.shape), _LAMBDA * ~ended
    next_return = next_values[-1]
    for step in reversed(range(len(rewards))):
        future = next_values[step] + kept[step] * (next_return - next_values[step])
        next_return = returns[step] = rewards[step] + discounts[step] * future
    return returns
