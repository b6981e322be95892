"""The settings of one fit by gradient descent, for any framework."""

import math
from typing import NamedTuple

_FEW_LABELS = 500  # the more there are beyond these, the less the weights decay
PLENTY_OF_LABELS = 20_000  # from which the noise of small batches hides what the rare cases teach


class FitSettings(NamedTuple):
    """How a network trains. `most_epochs` and `spare_steps` bound the fit's length, as `FitSchedule` explains."""

    batch_size: int
    learning_rate: float
    weight_decay: float
    most_epochs: float
    spare_steps: int = 200
    by_kfac: bool = False  # or else by AdamW


def dense_batch_size(labels: int) -> int:
    """The batch size for a dense network that trains by AdamW on so many labels."""
    return 128 if labels < PLENTY_OF_LABELS else 512


def scarcity(labels: int) -> float:
    """The share of its full weight decay that a network needs with so many labels."""
    return math.sqrt(min(1, _FEW_LABELS / labels))
