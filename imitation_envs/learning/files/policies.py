"""A policy as a file: its kind, and the values from which it is built again."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.common.normalizer import Normalizer
from imitation_envs.common.observations import leaves
from imitation_envs.learning.composites import MixturePolicy, StepwisePolicy
from imitation_envs.learning.files.archive import FilePath, read_archive, reading, write_archive
from imitation_envs.learning.files.spaces import check_size, spaces_from_json, spaces_to_json
from imitation_envs.learning.files.values import Reader, Writer, name_of, set_state
from imitation_envs.learning.policy import ACTIVATIONS, NetworkPolicy, Policy

# By name, since importing some of them would import torch or scikit-learn.
_KINDS = {
    "imitation_envs.learning.policy.NetworkPolicy": "network",
    "imitation_envs.learning.sklearn_policy.EstimatorPolicy": "estimators",
    "imitation_envs.learning.sb3_actor.TorchPolicy": "sb3",
    "imitation_envs.learning.composites.MixturePolicy": "mixture",
    "imitation_envs.learning.composites.StepwisePolicy": "stepwise",
}
_FROM_SPACES = ("observation_space", "action_space", "actions", "_batcher", "_rng", "_step")  # `Policy.__init__`'s


def save_policy(policy: Policy, path: FilePath) -> None:
    writer = Writer()
    manifest = spaces_to_json(policy) | {"policy": writer.encode(_describe(policy))}
    write_archive(path, "policy", manifest | {"needs_trust": sorted(writer.needs)}, writer.arrays)


def load_policy(path: FilePath, trusted: Iterable[Any] = ()) -> Policy:
    """A policy that `policy.save` wrote. No code in the file is run.

    If it was made with classes or functions of your own, list them or their dotted names in `trusted`.
    """
    manifest, arrays = read_archive(path, "policy")
    reader = Reader(arrays, trusted)
    with reading(path, "policy"):
        reader.insist_on_trust(manifest["needs_trust"])  # to name them all at once: the reader checks each itself
        return _build(reader.decode(manifest["policy"]), *spaces_from_json(manifest))


def _describe(policy: Any) -> dict[str, Any]:
    kind = _KINDS.get(name_of(type(policy)), "own")
    if kind == "network":
        parts = {"layers": policy.layers, "squashed": policy.squashed, "normalizer": _frozen(policy.normalizer)}
    elif kind == "estimators":
        parts = {"estimators": policy.estimators, "scored": policy.scored, "sparse": policy.sparse}
    elif kind == "sb3":
        from imitation_envs.learning.files import sb3_policies

        parts = sb3_policies.describe(policy) | {"normalizer": _frozen(policy.inputs.normalizer)}
    elif kind == "own":
        state = policy.__getstate__()
        if isinstance(state, dict):
            state = {name: value for name, value in state.items() if name not in _FROM_SPACES}
        parts = {"class": type(policy), "state": state}
    else:
        parts = {"weights": policy.weights} if kind == "mixture" else {"block": policy.block}
        parts["members"] = list(map(_describe, policy.members))
    return {"kind": kind} | parts


def _frozen(normalizer: Normalizer | None) -> Any:
    return normalizer and (normalizer.statistics, normalizer.clip)


def _build(parts: dict[str, Any], observation_space: Any, action_space: Any) -> Policy:
    kind = parts["kind"]
    if kind == "own":
        if not issubclass(parts["class"], Policy):
            raise ValueError(f"{name_of(parts['class'])} is no Policy")
        policy = object.__new__(parts["class"])
        Policy.__init__(policy, observation_space, action_space)
        set_state(policy, parts["state"])
        return policy
    if kind in ("mixture", "stepwise"):
        members = [_build(member, observation_space, action_space) for member in parts["members"]]
        if kind == "mixture" and np.shape(parts["weights"]) == (len(members),):
            return MixturePolicy(members, parts["weights"])
        if kind == "stepwise" and parts["block"] >= 1:
            return StepwisePolicy(members, int(parts["block"]))
        raise ValueError(f"its {kind} policy is damaged")
    for space in (observation_space, action_space):  # a model has a column for each choice
        check_size(sum(map(spaces.flatdim, leaves(space))))
    if kind == "estimators":
        from imitation_envs.learning.sklearn_policy import EstimatorPolicy

        return EstimatorPolicy(observation_space, action_space, parts["estimators"], parts["scored"], parts["sparse"])
    normalizer = parts["normalizer"] and Normalizer(observation_space, *parts["normalizer"])
    if kind == "sb3":
        from imitation_envs.learning.files import sb3_policies

        return sb3_policies.build(parts, observation_space, action_space, normalizer)
    if kind != "network":
        raise ValueError(f"it holds a policy of an unknown kind, {kind!r}")
    _check_layers(parts["layers"], spaces.flatdim(observation_space), spaces.flatdim(action_space))
    return NetworkPolicy(observation_space, action_space, parts["layers"], parts["squashed"], normalizer)


def _check_layers(layers: list[Any], inputs: int, outputs: int) -> None:
    widths = [inputs, *(len(bias) for _, bias, _ in layers[:-1]), outputs]
    for (weights, bias, activation), shape in zip(layers, itertools.pairwise(widths), strict=True):
        if weights.shape != shape or bias.shape != shape[1:] or activation not in ACTIVATIONS:
            raise ValueError(f"its layers do not lead from {inputs} inputs to {outputs} outputs")
