"""The part of an SB3 policy that chooses actions, seen the same way for every algorithm."""

import copy
import itertools
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space, maybe_transpose, preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac.policies import SACPolicy
from stable_baselines3.td3.policies import TD3Policy
from torch import nn

from imitation_envs.learning.network import Layer
from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.features import Features, categories
from imitation_envs.spaces.nested import is_image, leaves, split

_ACTIVATIONS = {nn.ReLU: "relu", nn.Tanh: "tanh", nn.Sigmoid: "logistic"}


def _flat(*modules: nn.Module) -> list[nn.Module]:
    return [part for one in modules for part in (_flat(*one) if isinstance(one, nn.Sequential) else [one])]


class Actor(nn.Module):
    """A feature extractor and a head that share the policy's weights. It outputs `Actions.from_scores` scores."""

    def __init__(self, policy: Any) -> None:
        super().__init__()
        self.squashed = bool(policy.squash_output)  # outputs are in [-1, 1], and span the action space
        if isinstance(policy, ActorCriticPolicy) and not hasattr(policy, "lstm_actor"):
            self.extractor: nn.Module = policy.pi_features_extractor
            head = [policy.mlp_extractor.policy_net, policy.action_net, *[nn.Tanh()] * self.squashed]
        elif isinstance(policy, SACPolicy):
            self.extractor, head = (
                policy.actor.features_extractor,
                [policy.actor.latent_pi, policy.actor.mu, nn.Tanh()],
            )
        elif isinstance(policy, TD3Policy):
            self.extractor, head = policy.actor.features_extractor, [policy.actor.mu]
        elif isinstance(policy, DQNPolicy):
            self.extractor, head = policy.q_net.features_extractor, [policy.q_net.q_net]
        else:
            raise TypeError(
                f"{type(policy).__name__} cannot be the learner: use PPO, A2C, DQN, SAC, TD3 or DDPG, "
                "or write a Learner"
            )
        self.head = nn.Sequential(*_flat(*head))

    @property
    def linears(self) -> list[nn.Linear]:
        return [module for module in self.head if isinstance(module, nn.Linear)]

    def forward(self, inputs: Any) -> torch.Tensor:
        return self.head(self.extractor(inputs))

    def is_dense(self) -> bool:
        """Whether it is only linear layers and plain activations, on inputs that are only flattened."""
        pairs = zip([None, *self.head], self.head)
        return not self.convolves() and all(
            type(now) is nn.Linear or (type(now) in _ACTIVATIONS and type(before) is nn.Linear) for before, now in pairs
        )

    def convolves(self) -> bool:
        """Whether the extractor is more than a flattening: a CNN, or the user's own."""
        plain = type(self.extractor) in (FlattenExtractor, CombinedExtractor)
        return not plain or any(True for _ in self.extractor.parameters())

    def to_layers(self) -> list[Layer]:
        following = dict(itertools.pairwise(self.head))
        return [
            (
                linear.weight.numpy(force=True).T.copy(),
                np.zeros(linear.out_features, "f") if linear.bias is None else linear.bias.numpy(force=True).copy(),
                _ACTIVATIONS.get(type(following.get(linear)), "identity"),
            )
            for linear in self.linears
        ]

    @torch.no_grad()
    def load_layers(self, layers: list[Layer]) -> None:
        for linear, (weights, bias, _) in zip(self.linears, layers):
            linear.weight.copy_(torch.tensor(weights.T))
            if linear.bias is not None:
                linear.bias.copy_(torch.tensor(bias))


class Inputs:
    """Turns raw observations into the tensors that an SB3 feature extractor takes.

    The model's space may be the env's with images transposed, the env's flattened, or a flat Dict of the env's
    arrays in order. The last two are how SB3 can learn from nested observations, which it refuses itself.
    """

    def __init__(self, env_space: Any, model_space: Any, normalize_images: bool, normalizer: Any) -> None:
        self.env_space, self.model_space = env_space, model_space
        self.normalize_images, self.normalizer = normalize_images, normalizer
        self._flatten = None
        ours, theirs = leaves(env_space), leaves(model_space)
        if len(ours) != len(theirs) or not all(map(_corresponds, ours, theirs)):
            if not isinstance(model_space, spaces.Box) or model_space.shape != (spaces.flatdim(env_space),):
                raise ValueError(f"the model is for observations in {model_space}, but the env gives {env_space}")
            self._flatten = Features(env_space, scale_images=False)

    def has_images(self) -> bool:
        return any(map(is_image, leaves(self.env_space)))

    def continuous(self, actor: Actor) -> np.ndarray:
        """Which of the extractor's outputs are raw numbers of arbitrary scale."""
        if self._flatten and not actor.convolves():
            return self._flatten.continuous
        parts: Any = [actor.extractor]
        if type(actor.extractor) is CombinedExtractor:
            parts = actor.extractor.extractors.values()
        elif actor.convolves():
            return np.zeros(actor.linears[0].in_features, bool)
        return np.concatenate(
            [
                Features(leaf, self.normalize_images and is_image_space(leaf)).continuous
                if isinstance(part, nn.Flatten | FlattenExtractor)
                else np.zeros(part.features_dim, bool)
                for part, leaf in zip(parts, leaves(self.model_space))
            ]
        )

    def __call__(self, observations: Any, device: torch.device) -> Any:
        observations = self.normalizer(observations) if self.normalizer else observations
        if self._flatten:
            parts = [self._flatten(observations)]
        else:
            parts = [
                part - leaf.start if hasattr(leaf, "start") else part
                for part, leaf in zip(split(self.env_space, observations), leaves(self.env_space))
            ]
        tensors = [
            torch.tensor(maybe_transpose(part, leaf), device=device)
            for part, leaf in zip(parts, leaves(self.model_space))
        ]
        nested: Any = dict(zip(self.model_space, tensors)) if isinstance(self.model_space, spaces.Dict) else tensors[0]
        return preprocess_obs(nested, self.model_space, self.normalize_images)


def _corresponds(ours: Any, theirs: Any) -> bool:
    if type(ours) is not type(theirs):
        return False
    if hasattr(ours, "start"):
        return np.array_equal(categories(ours)[0], categories(theirs)[0])
    return ours.shape == theirs.shape or (is_image_space(theirs) and ours.shape == (*theirs.shape[1:], theirs.shape[0]))


class TorchPolicy(Policy):
    """A copy of an actor that NumPy cannot stand in for, such as a CNN.

    `recipe` is the SB3 policy's class and keywords, from which a saved one is built again.
    """

    def __init__(self, action_space: Any, actor: Actor, inputs: Inputs, recipe: tuple[type, dict[str, Any]]) -> None:
        super().__init__(inputs.env_space, action_space)
        self.actor = copy.deepcopy(actor).eval().requires_grad_(False)
        self.inputs = inputs
        self.recipe = recipe

    def __getstate__(self) -> dict[str, Any]:
        """A worker may have no GPU."""
        return vars(self) | {"actor": copy.deepcopy(self.actor).cpu()}

    def scores(self, observations: Any) -> np.ndarray:
        outputs = self.actor(self.inputs(observations, self.actor.linears[0].weight.device)).numpy(force=True)
        return self.actions.from_unit(outputs) if self.actor.squashed else outputs

    def act(self, observations: Any) -> np.ndarray:
        return self.actions.from_scores(self.scores(observations))
