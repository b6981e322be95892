"""Plain dense networks, between torch's layers and the NumPy layers of a `NetworkPolicy`."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import nn

from imitation_envs.learning.network import Layer

_ACTIVATIONS = {nn.ReLU: "relu", nn.Tanh: "tanh", nn.Sigmoid: "logistic"}
_IDLE_WHEN_ACTING = (nn.Dropout, nn.Identity)


def in_sequence(*modules: nn.Module) -> list[nn.Module]:
    """The modules in order, with each plain `nn.Sequential` opened up."""
    opened = []
    for module in modules:
        opened += in_sequence(*module) if type(module) is nn.Sequential else [module]
    return opened


def to_layers(modules: Iterable[nn.Module]) -> list[Layer] | None:
    """A NumPy copy of modules that run one after another, or None unless they are linear layers and activations."""
    layers: list[Layer] = []
    for module in modules:
        if type(module) is nn.Linear:
            weights = module.weight.detach().float().numpy(force=True).T.copy()
            bias = np.zeros(module.out_features, np.float32)
            if module.bias is not None:
                bias += module.bias.detach().float().numpy(force=True)
            layers.append((weights, bias, "identity"))
        elif type(module) in _ACTIVATIONS and layers and layers[-1][2] == "identity":
            layers[-1] = (*layers[-1][:2], _ACTIVATIONS[type(module)])
        elif type(module) not in _IDLE_WHEN_ACTING:
            return None
    return layers or None


@torch.no_grad()
def load_layers(modules: Iterable[nn.Module], layers: list[Layer]) -> None:
    """Undo `to_layers`, but for frozen weights."""
    linears = [module for module in modules if isinstance(module, nn.Linear)]
    for linear, (weights, bias, _) in zip(linears, layers, strict=True):
        for parameter, values in ((linear.weight, weights.T), (linear.bias, bias)):
            if parameter is not None and parameter.requires_grad:
                parameter.copy_(torch.tensor(values))
