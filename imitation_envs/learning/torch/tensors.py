"""Tensors, alone or nested in dicts and tuples."""

from collections.abc import Callable, Iterable
from typing import Any, TypeIs

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from imitation_envs.spaces.features import categories
from imitation_envs.spaces.nested import is_image

type Tensors = Tensor | dict[str, Tensors] | tuple[Tensors, ...] | list[Tensors] | None


def map_tensors(function: Callable[[Tensor], Tensor], nest: Tensors) -> Tensors:
    """The same nesting, with the function applied to each tensor."""
    if isinstance(nest, dict):
        return {key: map_tensors(function, part) for key, part in nest.items()}
    if isinstance(nest, tuple | list):
        parts = [map_tensors(function, part) for part in nest]
        kind: Any = type(nest)
        return kind(*parts) if hasattr(nest, "_fields") else kind(parts)  # a named tuple takes them one by one
    return function(nest) if isinstance(nest, Tensor) else nest


def list_tensors(nest: Tensors) -> list[Tensor]:
    """The tensors in the order in which `map_tensors` visits them."""
    if isinstance(nest, dict | tuple | list):
        parts = nest.values() if isinstance(nest, dict) else nest
        return [tensor for part in parts for tensor in list_tensors(part)]
    return [nest] if isinstance(nest, Tensor) else []


def to_tensors(arrays: Iterable[np.ndarray], device: torch.device) -> list[Tensor]:
    """Copies, since a module may write to its input, and the dataset's arrays are read-only."""
    return [torch.from_numpy(np.array(array, order="C")).to(device) for array in arrays]


def device_and_dtype(module: nn.Module) -> tuple[torch.device, torch.dtype]:
    """Where a module's weights are, and their precision."""
    for tensor in (*module.parameters(), *module.buffers()):
        if tensor.is_floating_point():
            return tensor.device, tensor.dtype
    return torch.device("cpu"), torch.float32


def is_categorical(leaf: Space) -> TypeIs[spaces.Discrete | spaces.MultiDiscrete]:
    """Whether an array space holds choices, which are whole numbers with no order."""
    return isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)


def flat_features(leaf: Space, batch: Tensor, scale_images: bool = True) -> Tensor:
    """What `spaces.features.Features` gives for one array space: a matrix, with choices one-hot."""
    matrix = batch.reshape(batch.shape[0], -1)
    if is_categorical(leaf):
        sizes, starts = categories(leaf)
        choices = np.concatenate([start + np.arange(size) for size, start in zip(sizes, starts)])
        entry_of_column = np.repeat(np.arange(len(sizes)), sizes)
        return (matrix[:, matrix.new_tensor(entry_of_column)] == matrix.new_tensor(choices)).float()
    return matrix / 255 if scale_images and is_image(leaf) else matrix
