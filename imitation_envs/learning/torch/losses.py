"""What a fit minimises: our own loss for each kind of action, or the user's."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from imitation_envs.data.examples import Examples
from imitation_envs.learning.scaling import LabelScaling
from imitation_envs.learning.torch.scorer import Scorer
from imitation_envs.learning.torch.tensors import Tensors, device_and_dtype, is_categorical, to_tensors
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import join

type LossFunction = Callable[[Any, Any], Tensor]
"""`loss(output, labels)`: one number for each row of whatever the module returned."""

type Targets = dict[str, Tensor]
"""All that a loss needs to know of some labels, with a row for each."""

_HUBER_BETA = 0.05  # in deviations of the labels
_MOST_MASK_BIAS = 1e4  # far beyond any logit, yet harmless if a user's loss squares it


def continuous_columns(actions: Actions) -> np.ndarray:
    """Which of the scores are values in a Box, and not logits."""
    return np.concatenate([np.full(part.score_width, part.continuous) for part in actions.parts])


def label_scaling(labels: np.ndarray, is_continuous: np.ndarray) -> LabelScaling:
    """Scales the Box columns of labels in the form of scores, and leaves the logits as they are."""
    scaling = LabelScaling(np.where(is_continuous, labels, 0))
    scaling.spread[~is_continuous] = 1
    return scaling


class Loss(ABC):
    """Reads a batch's labels, and compares a module's output with them."""

    def __init__(self, scorer: Scorer, examples: Examples) -> None:
        self._scorer, self._actions, self._examples = scorer, scorer.actions, examples
        self._device, self._dtype = device_and_dtype(scorer)
        self._mean_weight = float(examples.weights().mean()) or 1.0

    def read(self, positions: np.ndarray) -> Targets:
        """The labels at these positions. Their "weights" are 1 on average."""
        arrays = self._labels(positions) | {"weights": self._examples.weights(positions) / self._mean_weight}
        masks = self._examples.masks(positions)
        if masks is not None:
            arrays["mask_bias"] = self._actions.mask_bias(masks).clip(-_MOST_MASK_BIAS, _MOST_MASK_BIAS)
        tensors = zip(arrays, to_tensors(arrays.values(), self._device))
        return {name: tensor.to(self._dtype) if tensor.is_floating_point() else tensor for name, tensor in tensors}

    @abstractmethod
    def _labels(self, positions: np.ndarray) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def __call__(self, output: Tensors, targets: Targets) -> Tensor:
        """One loss for each row."""


class DefaultLoss(Loss):
    """Huber's loss in standard units for a Box, and cross-entropy against the expert's probabilities for the rest.

    If whoever calls the module `clips` its output, any output beyond a bound is right for a label at that bound.
    """

    def __init__(self, scorer: Scorer, examples: Examples, sample: np.ndarray, clips: bool) -> None:
        super().__init__(scorer, examples)
        actions = self._actions
        self._is_continuous = continuous_columns(actions)
        self._spread = label_scaling(sample, self._is_continuous).spread
        self._per_spread = torch.tensor(1 / self._spread, dtype=self._dtype, device=self._device)
        self._has_box = bool(self._is_continuous.any())
        self._widths = [part.score_width for part in actions.parts]
        self._low, self._high = np.full((2, actions.score_width), [[-np.inf], [np.inf]])
        self._low[self._is_continuous] = actions.low[actions.in_box]
        self._high[self._is_continuous] = actions.high[actions.in_box]
        self._clips = clips and bool(((sample <= self._low) | (sample >= self._high)).any())

    def _labels(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        values = self._actions.to_scores(self._examples.actions(positions))
        probabilities = self._examples.probabilities(positions)
        if probabilities is None:
            probabilities = values > 0
        wanted = np.where(self._is_continuous, values / self._spread, probabilities)
        if not self._clips:
            return {"wanted": wanted}
        floor = np.where(values <= self._low, wanted, -np.inf)
        ceiling = np.where(values >= self._high, wanted, np.inf)
        return {"wanted": wanted, "floor": floor, "ceiling": ceiling}

    def __call__(self, output: Tensors, targets: Targets) -> Tensor:
        """The mean over an action's entries, and over the leaves of a nested action."""
        scores, parts = self._scorer.scores(output), self._actions.parts
        if self._has_box:
            scores = scores * self._per_spread
        if self._clips:
            scores = scores.clamp(targets["floor"], targets["ceiling"])
        if "mask_bias" in targets:
            scores = scores + targets["mask_bias"]
        if len(parts) == 1:
            return _part_loss(parts[0], scores, targets["wanted"])
        blocks = zip(parts, scores.split(self._widths, 1), targets["wanted"].split(self._widths, 1))
        return torch.stack([_part_loss(*block) for block in blocks]).mean(0)


def _part_loss(part: Actions, scores: Tensor, wanted: Tensor) -> Tensor:
    if part.continuous:
        return functional.smooth_l1_loss(scores, wanted, reduction="none", beta=_HUBER_BETA).mean(1)
    if part.binary:
        return functional.binary_cross_entropy_with_logits(scores, wanted, reduction="none").mean(1)
    if part.width == 1:
        return functional.cross_entropy(scores, wanted, reduction="none")
    sizes = part.sizes.tolist()
    entries = zip(scores.split(sizes, 1), wanted.split(sizes, 1))
    return torch.stack([functional.cross_entropy(*entry, reduction="none") for entry in entries]).mean(0)


class UserLoss(Loss):
    """Gives the user's function the module's output, and labels that are nested as the action space is."""

    def __init__(self, scorer: Scorer, examples: Examples, function: LossFunction) -> None:
        super().__init__(scorer, examples)
        self._function = function

    def _labels(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        labels = {}
        arrays = self._actions.split(self._examples.actions(positions))
        for number, (part, array) in enumerate(zip(self._actions.parts, arrays)):
            if is_categorical(part.space):  # counted from 0, as the logits are
                labels[f"leaf {number}"] = array.astype(np.int64) - part.low.reshape(part.shape).astype(np.int64)
            else:
                labels[f"leaf {number}"] = array.astype(float)
        return labels

    def __call__(self, output: Tensors, targets: Targets) -> Tensor:
        """The function's result. A forbidden choice's logit is far below the others, where the output is the logits."""
        labels = join(self._actions.space, [tensor for name, tensor in targets.items() if name.startswith("leaf")])
        if "mask_bias" in targets and isinstance(output, Tensor) and output.shape == targets["mask_bias"].shape:
            output = output + targets["mask_bias"]
        losses, rows = self._function(output, labels), len(targets["weights"])
        if not isinstance(losses, Tensor) or losses.shape not in ((rows,), (rows, 1)):
            found = f"shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else f"a {type(losses).__name__}"
            raise ValueError(
                f"loss must give a tensor with one number for each of the {rows} rows, so that labels can be weighted, "
                f"but it gave {found}: use reduction='none', and take the mean over each row"
            )
        return losses.reshape(rows).to(self._dtype)
