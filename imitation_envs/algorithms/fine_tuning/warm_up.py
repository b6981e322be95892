"""Fitting an SB3 model's critic to what its clone earns, while the actor stays exactly as it is."""

import math
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import preprocess_obs
from torch import nn

from imitation_envs.learning.sb3.actor import Actor

_SWEEPS, _UPDATES, _BATCH = 8, 40, 128  # the targets are worked out anew for each sweep of updates
_LAMBDA = 0.95


class Experience(BaseCallback):
    """The steps that a model plays, with observations as its actor's features. Each list has one entry a tick."""

    model: Any

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self._actor = actor
        self.features: list[torch.Tensor] = []
        self.outcomes: list[torch.Tensor] = []  # the features that each step led to, before any reset
        self.actions: list[np.ndarray] = []
        self.ended: list[np.ndarray] = []
        self.terminated: list[np.ndarray] = []
        self._rewards: list[np.ndarray] = []

    def gather(self, steps: int, watchers: BaseCallback) -> None:
        """Play by the model's own collection, which fills its replay buffer too. `watchers` must include this."""
        model, env = self.model, self.model.env
        while (ticks := math.ceil((steps - model.num_timesteps) / env.num_envs)) > 0:
            if isinstance(model, OnPolicyAlgorithm):
                model.collect_rollouts(env, watchers, model.rollout_buffer, min(ticks, model.n_steps))
            else:
                model.collect_rollouts(env, watchers, model.train_freq, model.replay_buffer, model.action_noise)

    @torch.no_grad()
    def features_of(self, observations: Any) -> torch.Tensor:
        policy = self.model.policy
        tensors = policy.obs_to_tensor(observations)[0]
        return self._actor.extractor(preprocess_obs(tensors, policy.observation_space, policy.normalize_images)).clone()

    def _on_step(self) -> bool:
        step, normalize = self.locals, self.model.get_vec_normalize_env()
        outcomes, ended = self.features_of(step["new_obs"]), np.array(step["dones"], bool)
        for slot in np.flatnonzero(ended):
            outcomes[slot] = self.features_of(step["infos"][slot]["terminal_observation"])[0]
        self.features.append(self.features_of(self.model._last_obs))
        self.outcomes.append(outcomes)
        self.actions.append(step.get("buffer_actions", step["actions"]))
        self.ended.append(ended)
        self.terminated.append(ended & [not info.get("TimeLimit.truncated") for info in step["infos"]])
        self._rewards.append(normalize.get_original_reward() if normalize else np.array(step["rewards"]))
        return True

    def rewards(self) -> np.ndarray:
        """By tick and env, all in the units that the model now gets them in."""
        rewards, normalize = np.array(self._rewards), self.model.get_vec_normalize_env()
        return normalize.normalize_reward(rewards) if normalize else rewards


def fit_critic(model: Any, actor: Actor, experience: Experience) -> None:
    """The critic takes over the actor's features, and its head is fitted to λ-returns."""
    policy, rewards = model.policy, experience.rewards()
    features, outcomes = torch.cat(experience.features), torch.cat(experience.outcomes)
    discounts = model.gamma * ~np.array(experience.terminated)
    ended = np.array(experience.ended)
    if isinstance(model, OnPolicyAlgorithm):
        policy.vf_features_extractor.load_state_dict(actor.extractor.state_dict())
        head = nn.Sequential(policy.mlp_extractor.value_net, policy.value_net)
        _fit(head, features, outcomes, rewards, discounts, ended)
    elif hasattr(policy, "critic"):
        policy.critic.features_extractor.load_state_dict(actor.extractor.state_dict())
        with torch.no_grad():
            played = features.new_tensor(np.concatenate(experience.actions))
            features, outcomes = torch.cat([features, played], 1), torch.cat([outcomes, actor.head(outcomes)], 1)
        for head in policy.critic.q_networks:
            _fit(head, features, outcomes, rewards, discounts, ended)
        policy.critic_target.load_state_dict(policy.critic.state_dict())
    else:  # DQN's actor is its critic. One number is added to all of a state's scores, so the best stays the best.
        last = actor.linears[-1]
        with torch.no_grad():
            features, outcomes = actor.head[:-1](features), actor.head[:-1](outcomes)
            now, later = (last(one).amax(1).numpy(force=True).reshape(rewards.shape) for one in (features, outcomes))
        shift = nn.Linear(last.in_features, 1, device=model.device)
        nn.init.zeros_(shift.weight)
        _fit(nn.Sequential(shift), features, outcomes, rewards + discounts * later - now, discounts, ended)
        last.weight.data += shift.weight.data
        last.bias.data += shift.bias.data
        policy.q_net_target.load_state_dict(policy.q_net.state_dict())


def _fit(
    head: nn.Sequential,
    inputs: torch.Tensor,
    outcomes: torch.Tensor,
    rewards: np.ndarray,
    discounts: np.ndarray,
    ended: np.ndarray,
) -> None:
    """It learns in standard units, which its last layer then takes in: a value of 100 is as quick to reach as 1."""
    level = rewards.sum() / max(1, (1 - discounts).sum())  # the one value that suits all states best
    returns = _returns(rewards, discounts, ended, np.full(rewards.shape, level))
    centre, spread = float(returns.mean()), float(returns.std())
    last: Any = head[-1]
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    optimizer = torch.optim.Adam(head.parameters(), 3e-3, fused=True)
    for _ in range(_SWEEPS):
        targets = inputs.new_tensor((returns.ravel() - centre) / (spread or 1))
        for batch in torch.randint(len(inputs), (_UPDATES, _BATCH)):
            optimizer.zero_grad()
            (head(inputs[batch])[:, 0] - targets[batch]).square().mean().backward()
            optimizer.step()
        values = centre + spread * head(outcomes).numpy(force=True).reshape(rewards.shape)
        returns = _returns(rewards, discounts, ended, values)
    optimizer.zero_grad()
    last.weight.data *= spread
    last.bias.data = last.bias.data * spread + centre


def _returns(rewards: np.ndarray, discounts: np.ndarray, ended: np.ndarray, values: np.ndarray) -> np.ndarray:
    """λ-returns by tick and env, given the value of what each step led to."""
    returns, kept = np.empty(rewards.shape), _LAMBDA * ~ended
    later = values[-1]
    for tick in reversed(range(len(rewards))):
        later = returns[tick] = rewards[tick] + discounts[tick] * (values[tick] + kept[tick] * (later - values[tick]))
    return returns
