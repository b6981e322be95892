"""A policy's torch module in a graph, by torch's own exporter."""

import contextlib
import logging
import warnings
from collections.abc import Iterator

import numpy as np
import onnx
import torch

from imitation_envs.learning.export.graph import OPSET, Value
from imitation_envs.learning.torch.policy import TorchBackedPolicy
from imitation_envs.learning.trials import trial_observations
from imitation_envs.spaces.nested import split

_EXAMPLE_ROWS = 2  # with 1, the exporter fixes the batch size


def module_scores(policy: TorchBackedPolicy, parts: list[Value]) -> Value:
    """The module's scores for the observation's leaves. Its memory becomes the graph's."""
    graph, space = parts[0].graph, policy.observation_space
    state = policy.initial_state(_EXAMPLE_ROWS)
    recalled = [graph.recall(name, one.dtype, one.shape[1:]) for name, one in zip(policy.state_names, state)]
    leaves = [
        leaf[:_EXAMPLE_ROWS].astype(part.dtype) for leaf, part in zip(split(space, trial_observations(space)), parts)
    ]
    module = policy.as_module()
    try:
        model = _to_onnx(module, [*leaves, *state])
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise NotImplementedError(f"torch cannot export its {type(policy.module).__name__} ({cause})") from error
    scores, *new_state = graph.embed(model, [*parts, *recalled])
    for memory, value in zip(recalled, new_state):
        graph.remember(memory, value)
    return scores


def _to_onnx(module: torch.nn.Module, examples: list[np.ndarray]) -> onnx.ModelProto:
    tensors = tuple(torch.tensor(example) for example in examples)
    shapes = torch.export.ShapesCollection()
    for tensor in tensors:
        shapes[tensor] = {0: torch.export.Dim.DYNAMIC}
    with _quiet():
        program = torch.export.export(module, tensors, dynamic_shapes=shapes)
        exported = torch.onnx.export(program, opset_version=OPSET, verbose=False)
    assert exported is not None  # as it is only for the old exporter
    return exported.model_proto


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, and of libraries that we do not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
