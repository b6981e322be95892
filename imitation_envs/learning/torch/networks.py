"""The networks that `TorchLearner` builds when it is given no module."""

import itertools
import math

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from imitation_envs.learning.torch.tensors import Tensors, flat_features
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import is_image, leaves, split

WIDTH = 128
MEMORY = 64
_SMALLEST_CONVOLVED = 16  # pixels on each side
_LARGEST_MAP = 8  # pixels on each side, after the convolutions


class DefaultNetwork(nn.Module):
    """An encoder for any observation space, to which a subclass adds the rest."""

    def __init__(self, observation_space: Space, width: int) -> None:
        super().__init__()
        self.observation_space = observation_space
        self.width = width
        self._leaves = leaves(observation_space)
        self.cnns = nn.ModuleDict()
        self.feature_width = 0
        for number, leaf in enumerate(self._leaves):
            if _is_large_image(leaf):
                self.cnns[str(number)] = _Cnn(leaf.shape, width)
            self.feature_width += width if _is_large_image(leaf) else spaces.flatdim(leaf)

    def encode(self, parts: list[Tensor]) -> Tensor:
        """A row of features for each observation: a CNN's for a large image, and the flat values for the rest."""
        columns = [
            self.cnns[str(number)](part) if str(number) in self.cnns else flat_features(leaf, part)
            for number, (leaf, part) in enumerate(zip(self._leaves, parts))
        ]
        return columns[0] if len(columns) == 1 else torch.cat(columns, 1)


class FeedForwardNetwork(DefaultNetwork):
    """Two hidden layers."""

    def __init__(self, observation_space: Space, action_space: Space, width: int = WIDTH) -> None:
        super().__init__(observation_space, width)
        self.head = nn.Sequential(
            nn.Linear(self.feature_width, width),
            nn.Tanh(),
            nn.Linear(width, width),
            nn.Tanh(),
            nn.Linear(width, Actions(action_space).score_width),
        )

    def forward(self, observations: Tensors) -> Tensor:
        """The scores for a batch of observations."""
        return self.head(self.encode(split(self.observation_space, observations)))


class LstmNetwork(DefaultNetwork):
    """Two hidden layers, with an LSTM beside the path from the first to the second.

    The first layer also gets each feature's change since the last step. Speeds lie in those small differences, which an
    LSTM alone takes many times as many labels to find.
    """

    def __init__(self, observation_space: Space, action_space: Space, width: int = WIDTH, memory: int = MEMORY) -> None:
        super().__init__(observation_space, width)
        self.first = nn.Sequential(nn.Linear(2 * self.feature_width, width), nn.Tanh())
        self.lstm = nn.LSTM(width, memory, batch_first=True)
        self.head = nn.Sequential(
            nn.Linear(width + memory, width), nn.Tanh(), nn.Linear(width, Actions(action_space).score_width)
        )

    def forward(
        self, observations: Tensors, state: dict[str, Tensor] | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The scores for batch-first sequences of observations, and the state after them."""
        parts = split(self.observation_space, observations)
        sequences, steps = parts[0].shape[:2]
        features = self.encode([part.flatten(0, 1) for part in parts]).unflatten(0, (sequences, steps))
        if state is None:
            zeros = features.new_zeros(sequences, self.lstm.hidden_size)
            state = {"h": zeros, "c": zeros, "previous": features[:, 0], "started": zeros[:, :1]}
        before_first = torch.where(state["started"] > 0, state["previous"], features[:, 0])
        changes = features - torch.cat([before_first[:, None], features[:, :-1]], 1)
        hidden = self.first(torch.cat([features, changes], 2))
        remembered, (h, c) = self.lstm(hidden, (state["h"][None], state["c"][None]))
        scores = self.head(torch.cat([hidden, remembered], 2))
        return scores, {"h": h[0], "c": c[0], "previous": features[:, -1], "started": torch.ones_like(state["started"])}


def _pixel_axes(shape: tuple[int, ...]) -> tuple[int, int]:
    """An image's height and width: the neighbouring axes with the most pixels. Others are channels or frames."""
    return max(itertools.pairwise(range(len(shape))), key=lambda axes: shape[axes[0]] * shape[axes[1]])


def _is_large_image(leaf: Space) -> bool:
    shape = leaf.shape or ()
    return is_image(leaf) and min(shape[axis] for axis in _pixel_axes(shape)) >= _SMALLEST_CONVOLVED


class _Cnn(nn.Module):
    """Halves an image of any layout until it is small, and then maps it to `width` features."""

    def __init__(self, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        axes = _pixel_axes(shape)
        self._pixel_axes = (axes[0] + 1, axes[1] + 1)
        rows, columns = shape[axes[0]], shape[axes[1]]
        channels = math.prod(shape) // (rows * columns)
        self._shape = (channels, rows, columns)
        layers: list[nn.Module] = []
        while max(rows, columns) > _LARGEST_MAP:
            more_channels = 32 if layers else 16
            layers += [nn.Conv2d(channels, more_channels, 3, stride=2, padding=1), nn.ReLU()]
            channels, rows, columns = more_channels, math.ceil(rows / 2), math.ceil(columns / 2)
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * rows * columns, width), nn.ReLU())

    def forward(self, images: Tensor) -> Tensor:
        channels_first = images.movedim(self._pixel_axes, (-2, -1)).reshape(-1, *self._shape)
        return self.layers(channels_first / 64 - 2)
