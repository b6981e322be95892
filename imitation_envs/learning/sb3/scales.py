"""Standard units for an SB3 actor while it trains."""

import numpy as np
import torch
from gymnasium import spaces

from imitation_envs.data.examples import Examples
from imitation_envs.learning.sb3.actor import Actor, Inputs
from imitation_envs.spaces.actions import Actions

BLOCK = 1 << 21  # numbers that are turned into tensors at a time
_FEW = 24  # inputs


class Scales:
    """Standard units for the head's inputs and outputs, which is what lets one learning rate suit every env.

    The model has no layer for that, so the first and last linear layers are rewritten: `enter` makes them
    compute the same function in standard units, and `leave` takes them back to raw ones.
    """

    def __init__(self, actor: Actor, inputs: Inputs, examples: Examples, actions: Actions) -> None:
        self._first, self._last, self._actions = actor.linears[0], actor.linears[-1], actions
        device = self._first.weight.device
        index = examples.sample(max(64, min(2000, BLOCK // spaces.flatdim(inputs.env_space))))
        self.mean_weight = float(examples.weights(examples.sample(2000)).mean()) or 1.0
        self._mean = torch.zeros(self._first.in_features, device=device)
        self._deviation = torch.ones_like(self._mean)
        raw = torch.tensor(inputs.continuous(actor), device=device)
        trains = self._first.bias is not None and self._first.weight.requires_grad
        if raw.any() and actor.head[0] is self._first and trains:
            with torch.no_grad():
                features = actor.eval().extractor(inputs(examples.observations(index), device))
            mean, deviation = features.mean(0), features.std(0, correction=0)
            varies = deviation > 1e-4 * mean.abs() + 1e-12
            self._mean = torch.where(raw, mean, 0)
            # On a few inputs, tanh units start out nearly linear, and would take long to learn a sharp edge.
            gain = (
                max(1, _FEW / len(mean)) if any(isinstance(one, torch.nn.Tanh) for one in list(actor.head)[1:-1]) else 1
            )
            self._deviation = torch.where(raw & varies, deviation / gain, 1)
        self._centre, self._spread = np.zeros(1), np.ones(1)
        self._rescales_output = actions.continuous and not actor.squashed
        if actor.squashed:
            self._centre, self._spread = (actions.high + actions.low) / 2, (actions.high - actions.low) / 2
        elif actions.continuous:
            labels = examples.actions(index).reshape(len(index), -1)
            self._centre, self._spread = labels.mean(0), abs(labels - labels.mean(0)).max(0)
        self._spread = np.where(self._spread > 1e-6, self._spread, 1)

    def standardise(self, features: torch.Tensor) -> torch.Tensor:
        return (features - self._mean) / self._deviation

    def targets(self, labels: np.ndarray) -> np.ndarray:
        flat = labels.reshape(len(labels), -1)
        if self._actions.continuous or self._actions.binary:
            return ((flat - self._centre) / self._spread).astype(np.float32)
        return (flat - self._actions.low).astype(np.int64)

    @torch.no_grad()
    def enter(self) -> None:
        if self._first.bias is not None:
            self._first.bias.add_(self._first.weight @ self._mean)
        self._first.weight *= self._deviation
        self._scale_output(1 / self._spread, -self._centre / self._spread)

    @torch.no_grad()
    def leave(self) -> None:
        self._first.weight /= self._deviation
        if self._first.bias is not None:
            self._first.bias.sub_(self._first.weight @ self._mean)
        self._scale_output(self._spread, self._centre)

    def _scale_output(self, factor: np.ndarray, shift: np.ndarray) -> None:
        if self._rescales_output:
            weight, bias = self._last.weight, self._last.bias
            weight *= weight.new_tensor(factor)[:, None]
            bias.mul_(bias.new_tensor(factor)).add_(bias.new_tensor(shift))
