"""A policy as a file: its kind, and the values from which it is built again."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.common.lazy import require
from imitation_envs.learning.composites import MixturePolicy, StepwisePolicy
from imitation_envs.learning.network import ACTIVATIONS, NetworkPolicy
from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.compatibility import check_spaces
from imitation_envs.spaces.nested import leaves
from imitation_envs.spaces.normalizer import Normalizer
from imitation_envs.storage.archive import FilePath, read_archive, reading, write_archive
from imitation_envs.storage.names import name_of
from imitation_envs.storage.spaces import check_size, spaces_to_json
from imitation_envs.storage.values import Reader, Writer, set_state

# By name, since importing some of them would import torch or scikit-learn.
_KINDS = {
    "imitation_envs.learning.network.NetworkPolicy": "network",
    "imitation_envs.learning.sklearn.policy.EstimatorPolicy": "estimators",
    "imitation_envs.learning.sb3.actor.TorchPolicy": "sb3",
    "imitation_envs.learning.composites.MixturePolicy": "mixture",
    "imitation_envs.learning.composites.StepwisePolicy": "stepwise",
}
_FROM_SPACES = ("observation_space", "action_space", "actions", "_batcher", "_rng", "_step")  # `Policy.__init__`'s


def save_policy(policy: Policy, path: FilePath) -> None:
    writer = _PolicyWriter()
    try:
        encoded = writer.encode(policy)
    except (TypeError, RecursionError) as error:
        raise TypeError(
            f"cannot save the policy: {error}. Use def in place of lambda, and give a class that holds anything "
            "unusual a __getstate__ and a __setstate__ that turn it into NumPy arrays and back"
        ) from error
    write_archive(path, "policy", {"needs_trust": sorted(writer.needs), "policy": encoded}, writer.arrays)


def load_policy(path: FilePath, trusted: Iterable[Any] = ()) -> Policy:
    """A policy that `policy.save` wrote. No code in the file is run.

    If it was made with classes or functions of your own, list them or their dotted names in `trusted`.
    """
    manifest, arrays = read_archive(path, "policy")
    reader = _PolicyReader(arrays, trusted)
    with reading(path, "policy"):
        reader.insist_on_trust(manifest["needs_trust"])  # to name them all at once: the reader checks each itself
        if not isinstance(policy := reader.decode(manifest["policy"]), Policy):
            raise ValueError(f"it holds a {type(policy).__name__}")
        return policy


class _PolicyWriter(Writer):
    def describe(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, Policy):
            return super().describe(value)
        kind = _KINDS.get(name_of(type(value)), "own")
        parts = {name: self.encode(part) for name, part in _describe(kind, value).items()}
        return {"policy": kind, **spaces_to_json(value), "parts": parts}


class _PolicyReader(Reader):
    def make(self, content: dict[str, Any]) -> Any:
        if "policy" not in content:
            return super().make(content)
        part = functools.cache(lambda name: self.decode(content["parts"][name]))
        return _build(
            content["policy"], part, self.space(content["observation_space"]), self.space(content["action_space"])
        )


def _describe(kind: str, policy: Any) -> dict[str, Any]:
    if kind == "own":
        state = policy.__getstate__()
        if isinstance(state, dict):
            state = {name: value for name, value in state.items() if name not in _FROM_SPACES}
        return {"class": type(policy), "state": state}
    if kind == "mixture":
        return {"members": policy.members, "weights": policy.weights}
    if kind == "stepwise":
        return {"members": policy.members, "block": policy.block}
    _check_widths(policy.observation_space, policy.action_space)
    if kind == "network":
        return {"layers": policy.layers, "squashed": policy.squashed, "normalizer": _frozen(policy.normalizer)}
    if kind == "estimators":
        from imitation_envs.learning.sklearn import files as sklearn_policies

        return sklearn_policies.describe(policy)
    from imitation_envs.learning.sb3 import files as sb3_policies

    return sb3_policies.describe(policy) | {"normalizer": _frozen(policy.inputs.normalizer)}


def _frozen(normalizer: Normalizer | None) -> Any:
    return normalizer and (normalizer.statistics, normalizer.clip)


def _build(kind: str, part: Callable[[str], Any], observation_space: Any, action_space: Any) -> Policy:
    """`part` decodes a value on demand, so one that is not needed does not have to be readable."""
    if kind == "own":
        if not issubclass(part("class"), Policy):
            raise ValueError(f"{name_of(part('class'))} is no Policy")
        policy = object.__new__(part("class"))
        Policy.__init__(policy, observation_space, action_space)
        set_state(policy, part("state"))
        return policy
    if kind in ("mixture", "stepwise"):
        return _composite(kind, part)
    _check_widths(observation_space, action_space)
    if kind == "estimators":
        from imitation_envs.learning.sklearn import files as sklearn_policies

        return sklearn_policies.build(part, observation_space, action_space)
    if kind not in ("network", "sb3"):
        raise ValueError(f"it holds a policy of an unknown kind, {kind!r}")
    normalizer = part("normalizer") and Normalizer(observation_space, *part("normalizer"))
    if kind == "network":
        _check_layers(part("layers"), spaces.flatdim(observation_space), spaces.flatdim(action_space))
        return NetworkPolicy(observation_space, action_space, part("layers"), part("squashed"), normalizer)
    require("stable_baselines3", "sb3")
    from imitation_envs.learning.sb3 import files as sb3_policies

    return sb3_policies.build(part, observation_space, action_space, normalizer)


def _composite(kind: str, part: Callable[[str], Any]) -> Policy:
    members = part("members")
    for member in members:
        check_spaces("member", member, members[0])
    if kind == "mixture" and np.shape(part("weights")) == (len(members),):
        return MixturePolicy(members, part("weights"))
    if kind == "stepwise" and part("block") >= 1:
        return StepwisePolicy(members, int(part("block")))
    raise ValueError(f"its {kind} policy is damaged")


def _check_widths(*both: Any) -> None:
    """A model has a column for each choice of a discrete space."""
    for space in both:
        check_size(sum(map(spaces.flatdim, leaves(space))))


def _check_layers(layers: list[Any], inputs: int, outputs: int) -> None:
    widths = [inputs, *(len(bias) for _, bias, _ in layers[:-1]), outputs]
    for (weights, bias, activation), shape in zip(layers, itertools.pairwise(widths), strict=True):
        if weights.shape != shape or bias.shape != shape[1:] or activation not in ACTIVATIONS:
            raise ValueError(f"its layers do not lead from {inputs} inputs to {outputs} outputs")
