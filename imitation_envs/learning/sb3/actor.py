"""The part of an SB3 policy that chooses actions, seen the same way for every algorithm."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import Tensor, nn

from imitation_envs.learning.torch.dense import in_sequence

type AnyModel = Any
"""An SB3 or sb3-contrib model, whose attributes differ by algorithm and have no common class."""

type AnyPolicy = Any
"""The policy of such a model."""


class Actor(nn.Module):
    """A feature extractor, perhaps an LSTM, and a head, which share their weights with an SB3 or sb3-contrib policy.

    Attributes:
        head: gives values for a Box, and else a score for each choice.
        squashed: the head's values lie in [-1, 1], which spans the action space.
    """

    def __init__(self, policy: AnyPolicy) -> None:
        super().__init__()
        self.squashed = bool(policy.squash_output)
        # By their parts, since sb3-contrib's policies are no subclasses of those that they resemble.
        if hasattr(policy, "mlp_extractor"):  # PPO, A2C, RecurrentPPO, MaskablePPO
            extractor, head = policy.pi_features_extractor, [policy.mlp_extractor.policy_net, policy.action_net]
            if self.squashed:
                head.append(nn.Tanh())
            space = policy.action_space
            if isinstance(space, spaces.MultiBinary) and policy.action_net.out_features == 2 * spaces.flatdim(space):
                head.append(_ButtonLogits())
        elif hasattr(getattr(policy, "actor", None), "latent_pi"):  # SAC, TQC
            extractor, head = policy.actor.features_extractor, [policy.actor.latent_pi, policy.actor.mu, nn.Tanh()]
        elif hasattr(policy, "actor_target"):  # TD3, DDPG
            extractor, head = policy.actor.features_extractor, [policy.actor.mu]
        elif hasattr(policy, "q_net"):
            extractor, head = policy.q_net.features_extractor, [policy.q_net.q_net]
        elif hasattr(policy, "quantile_net"):
            network = policy.quantile_net
            extractor, head = network.features_extractor, [network.quantile_net, _MeanOfQuantiles(network.n_quantiles)]
        else:
            raise TypeError(
                f"{type(policy).__name__} cannot be the learner: use PPO, A2C, DQN, SAC, TD3, DDPG, RecurrentPPO, "
                "MaskablePPO, TQC or QRDQN, or give its network to a TorchLearner"
            )
        self.extractor: nn.Module = extractor
        self.lstm: nn.LSTM | None = getattr(policy, "lstm_actor", None)
        self.head = nn.Sequential(*in_sequence(*head))

    @property
    def last_linear(self) -> nn.Linear:
        """The head's last linear layer."""
        return [module for module in self.head if isinstance(module, nn.Linear)][-1]

    @property
    def hidden_layers(self) -> nn.Module:
        """The part of the head before `last_linear`."""
        return self.head[: list(self.head).index(self.last_linear)]

    def only_flattens(self) -> bool:
        """Whether the extractor is one of SB3's own, with no CNN."""
        is_plain = type(self.extractor) in (FlattenExtractor, CombinedExtractor)
        return is_plain and not list(self.extractor.parameters())


class _MeanOfQuantiles(nn.Module):
    """QRDQN's value of each action."""

    def __init__(self, quantiles: int) -> None:
        super().__init__()
        self._quantiles = quantiles

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs.unflatten(1, (self._quantiles, -1)).mean(1)


class _ButtonLogits(nn.Module):
    """MaskablePPO scores off and on apart."""

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs[:, 1::2] - outputs[:, ::2]


@torch.no_grad()
def sync_targets(policy: AnyPolicy) -> None:
    """Bring the actor's target network, where there is one, in line with it."""
    for name in ("actor", "q_net", "quantile_net"):
        if hasattr(policy, f"{name}_target"):
            getattr(policy, f"{name}_target").load_state_dict(getattr(policy, name).state_dict())
