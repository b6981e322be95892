"""The two ways to take a step of gradient descent on a module: by torch's autograd, or in NumPy."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from imitation_envs.data.examples import Examples
from imitation_envs.learning.default.backprop import DenseLayers
from imitation_envs.learning.default.loss import Loss as DenseLoss
from imitation_envs.learning.default.loss import Targets as DenseTargets
from imitation_envs.learning.fit_settings import FitSettings
from imitation_envs.learning.scaling import sample_positions
from imitation_envs.learning.torch.batches import Batches, SequenceBatches, draw_blocks
from imitation_envs.learning.torch.dense import load_layers, to_layers
from imitation_envs.learning.torch.losses import DefaultLoss, Loss, LossFunction, UserLoss
from imitation_envs.learning.torch.optimizers import Descent
from imitation_envs.learning.torch.scorer import Scorer
from imitation_envs.learning.torch.units import input_scaling, standard_units
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.normalizer import Normalizer

type Step = Callable[[float], Tensor | float]
"""Trains on one batch at a share of the full learning rate, and gives the batch's loss."""

_LABEL_SAMPLE = 2000


class Fit(NamedTuple):
    """What one fit draws on."""

    examples: Examples
    normalizer: Normalizer | None  # for the observations, before the module
    settings: FitSettings
    rng: np.random.Generator
    untouched: list[nn.Module]  # the layers whose weights are still random
    clips: bool  # whether whoever calls the module clips its output to the Box


@contextlib.contextmanager
def torch_steps(
    scorer: Scorer, fit: Fit, trainable: list[nn.Parameter], descend: Descent, loss_function: LossFunction | None
) -> Iterator[Step]:
    """For any module, loss and optimiser."""
    examples = fit.examples
    batch_kind = SequenceBatches if scorer.recurrent else Batches
    batches = batch_kind(scorer, examples, fit.normalizer, fit.settings.batch_size, fit.rng)
    labels = scorer.actions.to_scores(examples.actions(examples.sample(_LABEL_SAMPLE)))
    loss: Loss
    if loss_function is None:
        loss = DefaultLoss(scorer, examples, labels, fit.clips)
    else:
        loss = UserLoss(scorer, examples, loss_function)
    outputs = batches.outputs(loss)

    def step(share: float) -> Tensor:
        output, targets = next(outputs)
        losses = loss(output, targets)
        weights = targets["weights"] / len(losses)
        descend(losses, weights, share)
        return losses.detach() @ weights

    with torch.enable_grad(), standard_units(scorer, batches.sample(), labels, trainable, fit.untouched):
        yield step


def suits_numpy(modules: list[nn.Module]) -> bool:
    """Whether these are only tanh or ReLU layers on the CPU, all trainable, with a linear one at the end."""
    if not modules or type(modules[-1]) is not nn.Linear or to_layers(modules) is None:
        return False
    linears = [module for module in modules if type(module) not in (nn.Tanh, nn.ReLU)]
    if len(set(linears)) < len(linears) or any(getattr(linear, "bias", None) is None for linear in linears):
        return False
    parameters = [parameter for linear in linears for parameter in linear.parameters()]
    return all(part.requires_grad and part.is_cpu and part.dtype == torch.float32 for part in parameters)


@contextlib.contextmanager
def numpy_steps(modules: list[nn.Module], fit: Fit) -> Iterator[Step]:
    """For what `suits_numpy`, with our own loss and optimiser. On a small network, torch takes five times as long."""
    examples, settings = fit.examples, fit.settings
    features = Features(examples.observation_space)

    def read(positions: np.ndarray) -> np.ndarray:
        observations = examples.observations(positions)
        return features(fit.normalizer(observations) if fit.normalizer else observations)

    layers = to_layers(modules) or []
    sample = read(sample_positions(examples, len(layers[0][0])))
    scaling = input_scaling(sample, np.ones(sample.shape[1], bool), feeds_tanh=layers[0][2] == "tanh")
    loss = DenseLoss(examples, examples.sample(_LABEL_SAMPLE))
    if modules[0] not in fit.untouched:
        layers[0] = (*scaling.unfold(*layers[0][:2]), layers[0][2])
    if modules[-1] not in fit.untouched:
        layers[-1] = loss.unfold(layers[-1])
    network = DenseLayers(layers, settings.by_kfac)

    def draw_batches() -> Iterator[tuple[np.ndarray, DenseTargets]]:
        for positions, batches in draw_blocks(examples, settings.batch_size, fit.rng):
            inputs, targets = scaling(read(positions)), loss.targets(positions)
            if not fit.clips:
                targets.lowest[:], targets.highest[:] = -1, 1
            for rows in batches:
                yield inputs.take(rows, 0), targets.take(rows)

    batches = draw_batches()

    def step(share: float) -> float:
        inputs, targets = next(batches)
        slopes, total_loss = loss.slopes(network.forward(inputs), targets)
        network.backward(slopes)
        network.update(share * settings.learning_rate, settings.weight_decay)
        return total_loss / len(inputs)

    with np.errstate(all="ignore"):  # the caller looks for NaN
        yield step
        layers = list(network.layers)
        layers[0] = (*scaling.fold(*layers[0][:2]), layers[0][2])
        layers[-1] = loss.fold(layers[-1])
    load_layers(modules, layers)
