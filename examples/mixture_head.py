"""An expert passes an obstacle on either side. Squared error learns the mean and hits it; a mixture head does not."""

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from imitation_envs import evaluate
from imitation_envs.learning import TorchLearner
from imitation_envs.wrappers import DAggerWrapper

RADIUS = 0.5
coin = np.random.default_rng(0)
torch.manual_seed(0)


class Obstacle(gym.Env):
    """Steer sideways. Two steps ahead stands an obstacle, and passing it earns 1."""

    observation_space = gym.spaces.Box(-3, 3, (2,))  # the offset from the obstacle's centre, and the distance to it
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offset, self.distance = self.np_random.uniform(-0.1, 0.1), 2
        return np.float32([self.offset, self.distance]), {}

    def step(self, action):
        self.offset, self.distance = self.offset + action[0], self.distance - 1
        arrived = self.distance == 0
        passed = arrived and abs(self.offset) > RADIUS
        return np.float32([self.offset, self.distance]), float(passed), arrived, False, {}


def expert(obs: np.ndarray) -> list[float]:
    """Swerve left or right while the obstacle is ahead."""
    return [coin.choice([-1.0, 1.0]) if abs(obs[0]) <= RADIUS else 0.0]


class Mixture(nn.Module):
    """Three Gaussians. In training it gives their parameters to the loss, and otherwise the likeliest one's mean."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 9))

    def forward(self, obs: Tensor) -> Tensor | tuple[Tensor, Tensor, Tensor]:
        logits, means, widths = self.layers(obs).chunk(3, dim=1)
        means = means + torch.tensor([-0.5, 0.0, 0.5])  # apart from the start, or all three settle on the average
        if self.training:
            return logits, means, 0.05 + 0.3 * widths.sigmoid()
        return means.gather(1, logits.argmax(1, keepdim=True))


def mixture_loss(output: tuple[Tensor, Tensor, Tensor], labels: Tensor) -> Tensor:
    """The negative log-likelihood of each label."""
    logits, means, deviations = output
    log_densities = torch.distributions.Normal(means, deviations).log_prob(labels)
    return -(logits.log_softmax(1) + log_densities).logsumexp(1)


def squared_error(output: Tensor, labels: Tensor) -> Tensor:
    """The usual loss."""
    return (output - labels).square().mean(1)


def share_passed(learner: TorchLearner) -> float:
    """Train by DAgger, and count how often the student gets past."""
    run = DAggerWrapper(Obstacle(), expert).learn(learner, rounds=2, steps_per_round=500, seed=0)
    return evaluate(run.policy, Obstacle(), episodes=100, seed=100).mean_return


with_squared_error = share_passed(TorchLearner(loss=squared_error))
with_mixture = share_passed(TorchLearner(Mixture(), loss=mixture_loss))
print(f"past the obstacle: {with_squared_error:.0%} with squared error, {with_mixture:.0%} with a mixture head")
