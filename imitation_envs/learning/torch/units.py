"""Training in standard units a module that takes raw observations and gives raw actions.

The module has no layer for scaling. So while it trains, hooks whiten what enters its first layers and scale what leaves
its last ones, and afterwards those maps are folded into the layers' weights. The layers are found by running the
module, so this works for any architecture, also behind a frozen encoder.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from imitation_envs.learning.scaling import InputScaling, LabelScaling
from imitation_envs.learning.torch.losses import continuous_columns, label_scaling
from imitation_envs.learning.torch.scorer import Scorer, in_eval_mode
from imitation_envs.spaces.actions import Actions

_FEW_INPUTS = 24
_MANY_INPUTS = 256
_NEARLY_SATURATED = 0.99  # of a tanh


class _Call(NamedTuple):
    inputs: Tensor
    outputs: Tensor | None
    feeds_tanh: bool = False


@contextlib.contextmanager
def standard_units(
    scorer: Scorer,
    observations: list[Tensor],
    labels: np.ndarray,
    trainable: list[nn.Parameter],
    untouched: list[nn.Module],
) -> Iterator[None]:
    """Within it, the first and last layers' weights are in standard units, by a sample of observations and labels.

    The module computes what it did before, but for `untouched` layers: random weights suit standard units as they are.
    """
    layers = _affine_layers(scorer, trainable)
    calls, _ = _trace(scorer, observations, layers)
    with _shaken(trainable):
        shaken_calls, shaken_scores = _trace(scorer, observations, layers)
    with contextlib.ExitStack() as stack:
        for layer in calls.keys() & shaken_calls.keys():
            inputs = _scaling_of_fixed_inputs(calls[layer], shaken_calls[layer])
            outputs = _output_scaling(shaken_calls[layer].outputs, shaken_scores, labels, scorer.actions)
            if inputs or outputs:
                stack.enter_context(_rescaled(layer, inputs, outputs, keeps_function=layer not in untouched))
        yield


def _weight_and_bias(layer: Any) -> tuple[nn.Parameter, nn.Parameter | None]:
    """Those that meet the input of a linear or recurrent layer."""
    if hasattr(layer, "weight_ih_l0"):
        return layer.weight_ih_l0, layer.bias_ih_l0 if layer.bias else None
    return layer.weight, layer.bias


def _affine_layers(scorer: Scorer, trainable: list[nn.Parameter]) -> list[nn.Module]:
    """The layers that can take in a change of units: those with trainable weights that no other layer shares."""
    owners = Counter(id(parameter) for layer in scorer.modules() for parameter in layer.parameters(recurse=False))
    free = {id(parameter) for parameter in trainable if owners[id(parameter)] == 1}
    layers = [layer for layer in scorer.modules() if type(layer) in (nn.Linear, nn.LSTM, nn.GRU, nn.RNN)]
    layers = [layer for layer in layers if not getattr(layer, "bidirectional", False)]
    return [layer for layer in layers if all(part is None or id(part) in free for part in _weight_and_bias(layer))]


@torch.no_grad()
def _trace(
    scorer: Scorer, observations: list[Tensor], layers: list[nn.Module]
) -> tuple[dict[nn.Module, _Call], Tensor]:
    """What each layer took and gave in one run of the module, and the scores."""
    calls: dict[nn.Module, _Call] = {}

    def as_matrix(tensor: Tensor) -> Tensor:
        return tensor.reshape(-1, tensor.shape[-1]).to(torch.float32, copy=True)

    def note(layer: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Tanh) and calls:
            latest = next(reversed(calls))
            calls[latest] = calls[latest]._replace(feeds_tanh=True)
        elif layer in layers and arguments and isinstance(arguments[0], Tensor):
            calls[layer] = _Call(as_matrix(arguments[0]), as_matrix(output) if type(layer) is nn.Linear else None)

    with in_eval_mode(scorer), contextlib.ExitStack() as hooks:
        for layer in scorer.modules():
            if layer in layers or isinstance(layer, nn.Tanh):
                hooks.enter_context(layer.register_forward_hook(note))
        output, _ = scorer.run(observations, scorer.initial_state(len(observations[0])))
    return calls, scorer.scores(output).float()


@contextlib.contextmanager
def _shaken(parameters: list[nn.Parameter]) -> Iterator[None]:
    """Other weights for a moment, to see which values training can change."""
    originals = [parameter.data.clone() for parameter in parameters]
    try:
        for parameter in parameters:
            parameter.data.add_(0.01 * torch.randn_like(parameter))
        yield
    finally:
        for parameter, original in zip(parameters, originals):
            parameter.data.copy_(original)


def _scaling_of_fixed_inputs(call: _Call, shaken_call: _Call) -> InputScaling | None:
    """For the columns that training cannot change. None if there are none."""
    if call.inputs.shape != shaken_call.inputs.shape:
        return None
    is_fixed = (call.inputs == shaken_call.inputs).all(0).numpy(force=True)
    sample = call.inputs.numpy(force=True)
    if not _needs_scaling(sample[:, is_fixed]).any():
        return None
    return input_scaling(sample, is_fixed, call.feeds_tanh)


def input_scaling(sample: np.ndarray, is_fixed: np.ndarray, feeds_tanh: bool) -> InputScaling:
    """Standard units for the fixed columns of a layer's input, with a gain that suits their number."""
    width = sample.shape[1]
    scaled = is_fixed.copy()
    scaled[is_fixed] = _needs_scaling(sample[:, is_fixed])
    scaling = InputScaling(sample, scaled)
    if width < _FEW_INPUTS and feeds_tanh:  # else the units start nearly linear, and are slow to learn a sharp edge
        scaling.spread[scaling.columns] *= np.sqrt(width / _FEW_INPUTS)
    if scaled.sum() > _MANY_INPUTS:  # else one step of Adam moves a unit too far
        scaling.spread[scaled] *= np.sqrt(scaled.sum() / _MANY_INPUTS)
    return scaling


def _needs_scaling(sample: np.ndarray) -> np.ndarray:
    """A flag for each column that is neither a one-hot code nor one of many pixels in [0, 1]."""
    if sample.shape[1] > _MANY_INPUTS and sample.min() >= 0 and sample.max() <= 1:
        return np.zeros(sample.shape[1], bool)
    return ((sample != 0) & (sample != 1)).any(0)


def _output_scaling(
    outputs: Tensor | None, scores: Tensor, labels: np.ndarray, actions: Actions
) -> LabelScaling | None:
    """For a layer whose outputs are Box actions, directly or through a tanh. None for any other."""
    if outputs is None or len(outputs) != len(scores):
        return None
    width = outputs.shape[1]
    is_continuous = continuous_columns(actions)
    for columns in actions.split_scores(np.arange(actions.score_width)[None]):
        span = slice(columns[0, 0], columns[0, 0] + width)
        if span.stop <= actions.score_width and is_continuous[span].any() and torch.equal(outputs, scores[:, span]):
            return label_scaling(labels[:, span], is_continuous[span])
    if actions.continuous and width == actions.width and actions.space.is_bounded():
        unsquashed = actions.from_unit(outputs.tanh().numpy(force=True))
        half_range = np.maximum((actions.high - actions.low) / 2, 1e-12)
        if np.allclose(unsquashed, scores.numpy(force=True), atol=1e-4 * half_range):
            squashed_labels = (labels - actions.low) / half_range - 1
            return LabelScaling(np.arctanh(squashed_labels.clip(-_NEARLY_SATURATED, _NEARLY_SATURATED)))
    return None


@contextlib.contextmanager
def _rescaled(
    layer: nn.Module, inputs: InputScaling | None, outputs: LabelScaling | None, keeps_function: bool
) -> Iterator[None]:
    weight, bias = _weight_and_bias(layer)
    scalings = [scaling for scaling in (inputs, outputs) if scaling]
    if bias is None:  # so it cannot take in a shift
        for scaling in scalings:
            scaling.spread = np.hypot(scaling.spread, scaling.centre)
            scaling.centre = np.zeros_like(scaling.centre)

    def rewrite(fold: bool) -> None:
        new_weight = weight.detach().double().numpy(force=True).T
        new_bias = np.zeros(len(weight)) if bias is None else bias.detach().double().numpy(force=True)
        for scaling in scalings:
            new_weight, new_bias = (scaling.fold if fold else scaling.unfold)(new_weight, new_bias)
        with torch.no_grad():
            weight.copy_(torch.from_numpy(new_weight.T))
            if bias is not None:
                bias.copy_(torch.from_numpy(new_bias))

    if keeps_function:
        rewrite(fold=False)
    with contextlib.ExitStack() as hooks:
        if inputs:
            hooks.enter_context(layer.register_forward_pre_hook(_Whitening(inputs, weight)))
        if outputs:
            centre, spread = weight.new_tensor(outputs.centre), weight.new_tensor(outputs.spread)
            hooks.enter_context(layer.register_forward_hook(lambda _, __, output: centre.addcmul(output, spread)))
        yield
    rewrite(fold=True)


class _Whitening:
    """An `InputScaling` as a hook, on the device of `like`."""

    def __init__(self, scaling: InputScaling, like: Tensor) -> None:
        self._centre, self._spread = like.new_tensor(scaling.centre), like.new_tensor(scaling.spread)
        self._columns = torch.tensor(scaling.columns, device=like.device)
        self._whitening = like.new_tensor(scaling.whitening)
        self._matrix = None  # which does it all in one product, where that is quicker
        if len(scaling.centre) <= _MANY_INPUTS:
            identity = np.eye(len(scaling.centre))
            self._matrix = like.new_tensor(scaling.fold(identity, identity[0])[0])

    def __call__(self, layer: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        centred = arguments[0] - self._centre
        if self._matrix is not None:
            return centred @ self._matrix, *arguments[1:]
        standard = centred / self._spread
        standard[..., self._columns] = standard[..., self._columns] @ self._whitening
        return standard, *arguments[1:]
