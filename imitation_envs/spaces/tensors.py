"""The one place where torch's tensors turn into NumPy's arrays, and back."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from imitation_envs.common.lazy import require

PLAIN_TYPES = frozenset({np.ndarray, int, float, np.int64})  # the commonest that are no tensors: a quick first test


def is_tensor(value: object) -> bool:
    """Whether this is a torch tensor. Whoever has one has imported torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def to_numpy(value: Any) -> Any:
    """A tensor on any device, or a list of them, in NumPy. It may share their memory. All else stays as it is."""
    if type(value) in PLAIN_TYPES:
        return value
    if is_tensor(value):
        return value.numpy(force=True)
    if isinstance(value, list | tuple) and any(map(is_tensor, value)):
        return [to_numpy(item) for item in value]
    return value


class TensorMaker:
    """Call it with NumPy values, in any dicts and tuples, to get copies as tensors on the example's device."""

    def __init__(self, example: Any) -> None:
        require("array_api_compat", "torch")
        import array_api_compat

        self._library = array_api_compat.array_namespace(example)
        self._device = array_api_compat.device(example)

    def __deepcopy__(self, memo: dict[int, Any]) -> TensorMaker:
        return self

    def __call__(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self(part) for key, part in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self, value))
        return self._library.asarray(np.array(value, order="C"), device=self._device)
