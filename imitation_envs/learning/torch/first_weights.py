"""Telling weights that are still as they were drawn, which we may change, from those that a user set or trained."""

import math

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from imitation_envs.learning.torch.internals import count_writes, has_hooks

# How often the weights have been written to after torch's own draw, and after an orthogonal one on top of that.
_WRITES_IF_UNIFORM = 1
_WRITES_IF_ORTHOGONAL = 3
_LONGEST_MEMORY = 200  # steps

_FEED_FORWARD = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


def untouched_layers(module: nn.Module, trainable: list[nn.Parameter]) -> list[nn.Module]:
    """The trainable layers whose weights are still random, as torch or SB3 drew them."""
    trains = set(map(id, trainable))
    layers = [layer for layer in module.modules() if isinstance(layer, (*_FEED_FORWARD, nn.RNNBase))]
    layers = [layer for layer in layers if trains.issuperset(map(id, layer.parameters()))]
    layers = [layer for layer in layers if not parametrize.is_parametrized(layer) and not has_hooks(layer)]
    return [layer for layer in layers if _is_uniform(layer) or _orthogonal_gain(layer)]


@torch.no_grad()
def redraw(layer: nn.Module) -> None:
    """Draw an untouched layer again in the same way, so that it still counts as untouched."""
    gain = _orthogonal_gain(layer)
    if gain and isinstance(layer, _FEED_FORWARD):
        nn.init.orthogonal_(layer.weight.data, float(f"{gain:.3g}"))  # without the old draw's rounding errors
        return
    bound = _uniform_bound(layer)
    for parameter in layer.parameters():
        parameter.data.uniform_(-bound, bound)


@torch.no_grad()
def lengthen_memory(layer: nn.Module) -> None:
    """Give an untouched LSTM's or GRU's units time constants from 1 step to many, which is "chrono" initialisation.

    As torch draws them, they forget half at each step, and no gradient reaches a cue that lies 30 steps back.
    """
    if not isinstance(layer, nn.LSTM | nn.GRU):
        return
    for bias in gate_biases(layer):
        gates = bias.split(layer.hidden_size)
        keeping = torch.linspace(0, math.log(_LONGEST_MEMORY), layer.hidden_size, device=bias.device)
        gates[1].copy_(keeping)  # an LSTM's forget gate, and a GRU's update gate
        if isinstance(layer, nn.LSTM):
            gates[0].copy_(-keeping / 2)  # its input gate, so that a long sum of inputs stays in range


def gate_biases(module: nn.Module) -> list[nn.Parameter]:
    """The biases that set how long the module's LSTMs and GRUs remember."""
    gated = [layer for layer in module.modules() if isinstance(layer, nn.LSTM | nn.GRU)]
    return [bias for layer in gated for name, bias in layer.named_parameters() if name.startswith("bias_hh")]


def _uniform_bound(layer: nn.Module) -> float:
    return 1 / math.sqrt(
        layer.hidden_size if isinstance(layer, nn.RNNBase) else layer.get_parameter("weight")[0].numel()
    )


def _is_uniform(layer: nn.Module) -> bool:
    bound = _uniform_bound(layer) * (1 + 1e-6)

    def is_drawn(values: Tensor) -> bool:
        is_constant = values.numel() > 1 and bool(values.min() == values.max())
        return count_writes(values) <= _WRITES_IF_UNIFORM and bool(values.abs().max() <= bound) and not is_constant

    return all(is_drawn(parameter) for parameter in layer.parameters())


def _orthogonal_gain(layer: nn.Module) -> float:
    """The length of a layer's weight vectors if they are an orthogonal draw with no bias, and else 0."""
    if not isinstance(layer, _FEED_FORWARD) or count_writes(layer.weight) > _WRITES_IF_ORTHOGONAL:
        return 0
    matrix = layer.weight.detach().float().flatten(1)
    if not matrix.all() or (layer.bias is not None and layer.bias.any()):
        return 0
    vectors = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    lengths = vectors.norm(dim=1)
    overlaps = vectors[1:] @ vectors[0]
    gain = float(lengths[0])
    is_orthogonal = ((lengths - gain).abs() < 1e-3 * gain).all() and (overlaps.abs() < 1e-3 * gain**2).all()
    return gain if is_orthogonal else 0
