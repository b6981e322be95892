"""The training settings that suit a module, for those that the user has not named."""

from torch import nn

from imitation_envs.learning.fit_settings import PLENTY_OF_LABELS, FitSettings, dense_batch_size, scarcity
from imitation_envs.learning.torch.scorer import Scorer

_MOST_RATE = 0.02
_MOST_BOX_RATE = 0.01  # more can drive a squashed output so far that no gradient is left
_CNN_RATE = 0.001
_RNN_RATE = 0.005

# The share of each weight that a step at the full rate takes away. It helps a smooth map to generalise from few labels,
# but blurs the edges between choices. A recurrent network needs it for any actions, or it learns its episodes by heart.
_BOX_DECAY = 0.002
_RNN_DECAY = 0.003
_CHOICE_DECAY = 0.0005  # only with plenty of labels, where it was measured to help

# Passes over the new labels, after which a fit ends even if its loss still falls.
_MOST_EPOCHS = 200  # for a network of up to `_FEW_WEIGHTS`. A larger one learns in fewer, and each costs more
_FEW_WEIGHTS = 10_000
_LARGE_NETWORK_EPOCHS = 10
_RNN_EPOCHS = 100
_FIRST_FIT_FACTOR = 4  # for a large network, since recordings get no second fit


def choose_defaults(scorer: Scorer, trainable: list[nn.Parameter], labels: int, is_first_fit: bool) -> FitSettings:
    """AdamW's settings for fitting these parameters of the scorer's module to so many labels."""
    extra_epochs = _FIRST_FIT_FACTOR if is_first_fit else 1
    if any(parameter.ndim > 2 for parameter in trainable):
        return FitSettings(64 if scorer.recurrent else 32, _CNN_RATE, 0, extra_epochs * _LARGE_NETWORK_EPOCHS)
    if scorer.recurrent:
        return FitSettings(256, _RNN_RATE, _RNN_DECAY * scarcity(labels) / _RNN_RATE, _RNN_EPOCHS)

    in_box = scorer.actions.in_box
    matrices = [parameter for parameter in trainable if parameter.ndim == 2]
    width = max((len(matrix) for matrix in matrices[:-1]), default=1)
    rate = min(1 / width, _MOST_BOX_RATE if in_box.any() else _MOST_RATE)
    if in_box.all():
        decay = _BOX_DECAY * scarcity(labels) / rate
    else:
        decay = _CHOICE_DECAY / rate if labels >= PLENTY_OF_LABELS else 0
    weights = sum(parameter.numel() for parameter in trainable)
    epochs = max(_MOST_EPOCHS * _FEW_WEIGHTS / weights, _LARGE_NETWORK_EPOCHS)
    return FitSettings(dense_batch_size(labels), rate, decay, min(extra_epochs * epochs, _MOST_EPOCHS))
