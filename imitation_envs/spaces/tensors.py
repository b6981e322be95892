"""The one place where torch's tensors, and other libraries' arrays, turn into NumPy's and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from imitation_envs.common.lazy import require


def is_tensor(value: object) -> bool:
    """Whether this is an array of another library than NumPy."""
    return not isinstance(value, np.ndarray | np.generic) and hasattr(value, "__dlpack__")


def to_numpy(value: Any) -> Any:
    """A tensor on any device, or a list of them, in NumPy. It may share their memory. All else stays as it is."""
    if type(value) is np.ndarray:
        return value
    if is_tensor(value):
        return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    if isinstance(value, list | tuple) and any(map(is_tensor, value)):
        return [to_numpy(item) for item in value]
    return value


class TensorMaker:
    """Call it with NumPy values, in any dicts and tuples, to get copies of the example's kind, on its device."""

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
