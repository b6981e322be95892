"""A dense network in a file."""

import itertools

from gymnasium import Space, spaces

from imitation_envs.learning.network import ACTIVATIONS, Layer, NetworkPolicy
from imitation_envs.learning.policy_kinds import Part
from imitation_envs.spaces.normalizer import Normalizer


def describe(policy: NetworkPolicy) -> dict[str, object]:
    """What a file holds of the policy."""
    return {"layers": policy.layers, "squashed": policy.squashed, "normalizer": describe_normalizer(policy.normalizer)}


def build(part: Part, observation_space: Space, action_space: Space) -> NetworkPolicy:
    """Undo `describe`."""
    check_layers(part("layers"), spaces.flatdim(observation_space), spaces.flatdim(action_space))
    normalizer = build_normalizer(part, observation_space)
    return NetworkPolicy(observation_space, action_space, part("layers"), part("squashed"), normalizer)


def describe_normalizer(normalizer: Normalizer | None) -> object:
    """What a file holds of a policy's `VecNormalize` statistics."""
    return normalizer and (normalizer.statistics, normalizer.clip)


def build_normalizer(part: Part, observation_space: Space) -> Normalizer | None:
    """Undo `describe_normalizer`."""
    return part("normalizer") and Normalizer(observation_space, *part("normalizer"))


def check_layers(layers: list[Layer], inputs: int, outputs: int) -> None:
    """Raise unless each layer of a stored network fits the one before."""
    widths = [inputs, *(len(bias) for _, bias, _ in layers[:-1]), outputs]
    for (weights, bias, activation), shape in zip(layers, itertools.pairwise(widths), strict=True):
        if weights.shape != shape or bias.shape != shape[1:] or activation not in ACTIVATIONS:
            raise ValueError(f"its layers do not lead from {inputs} inputs to {outputs} outputs")
