"""Writing a policy as one ONNX file, from raw observations to actions."""

import importlib.util
import os

import numpy as np

from imitation_envs.common.lazy import require

require("onnx", "onnx")

from imitation_envs.learning.export.graph import Graph
from imitation_envs.learning.export.policies import scores_of
from imitation_envs.learning.export.spaces import MASK, action_outputs, input_names, observation_inputs
from imitation_envs.learning.policy import Inputs, Policy
from imitation_envs.learning.trials import trial_observations
from imitation_envs.spaces.nested import count, split
from imitation_envs.storage.atomic import replacing

_MOST_BYTES = 2_000_000_000  # one ONNX file holds 2 GiB
_CHECKED_STEPS = 6  # of an episode, if the policy has a memory
_TOLERANCE = 1e-3
_LEAST_AGREEMENT = 0.9  # made-up observations are far from real ones, and there rounding can decide a few actions


def export_policy(policy: Policy, path: str | os.PathLike[str], *, masked: bool = False) -> None:
    """Write the file whole or not at all. If onnxruntime is installed, it is first played against the policy.

    Args:
        policy: what to export.
        path: the file.
        masked: add the input `action_mask`, and give the best action that it allows.

    Raises:
        ValueError: naming the part of the policy that cannot be exported.
    """
    if masked and not policy.actions.mask_width:
        raise ValueError(f"cannot export a mask: the actions are continuous, in {policy.action_space}")
    graph = Graph()
    parts = observation_inputs(graph, policy.observation_space, keep_nan=policy.accepts_nan)
    mask = graph.input(MASK, bool, [policy.actions.mask_width]) if masked else None
    try:
        action_outputs(policy.actions, scores_of(policy, parts), mask)
        if graph.size() > _MOST_BYTES:
            raise NotImplementedError(f"it takes {graph.size():,} bytes, and one ONNX file holds {_MOST_BYTES:,}")
        content = graph.to_model(f"From {policy.observation_space} to {policy.action_space}").SerializeToString()
        if importlib.util.find_spec("onnxruntime"):
            _check(content, policy, graph.memories, masked)
    except NotImplementedError as error:
        raise ValueError(f"cannot export this {type(policy).__name__}: {error}") from error.__cause__
    with replacing(os.path.expanduser(path)) as file:
        file.write(content)


def _check(content: bytes, policy: Policy, memories: dict[str, np.ndarray], masked: bool) -> None:
    """Raise unless the model plays the start of an episode of made-up observations as the policy does."""
    try:
        agreement = _agreement(content, policy, memories, masked)
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise NotImplementedError(f"onnxruntime cannot run it ({str(error).strip()})") from error
    if agreement < _LEAST_AGREEMENT:
        raise NotImplementedError(f"the exported model differs from it in {1 - agreement:.0%} of some trial actions")


def _agreement(content: bytes, policy: Policy, memories: dict[str, np.ndarray], masked: bool) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors reach us as exceptions
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    space, actions, rng = policy.observation_space, policy.actions, np.random.default_rng(0)
    rows = count(space, trial_observations(space))
    state, agreed = policy.initial_state(rows), []
    feed = {f"{name}_in": np.repeat(zeros, rows, axis=0) for name, zeros in memories.items()}
    if masked:
        feed[MASK] = np.ones((rows, actions.mask_width), bool)
    for step in range(_CHECKED_STEPS if memories else 1):
        observations = trial_observations(space, seed=step, largest=10)
        outputs = session.run(None, feed | dict(zip(input_names(space), split(space, observations))))
        exported, remembered = outputs[: len(actions.parts)], outputs[len(actions.parts) :]
        feed |= {f"{name}_in": value for name, value in zip(memories, remembered)}
        with np.errstate(all="ignore"):
            expected, state = policy.step(Inputs(observations, np.full(rows, step), rng), state)
        for theirs, ours in zip(exported, actions.split(expected)):
            agreed.append(np.isclose(theirs, ours, rtol=_TOLERANCE, atol=_TOLERANCE).ravel())
    return np.concatenate(agreed).mean()
