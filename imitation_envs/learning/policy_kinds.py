"""The kinds of policy that a file can hold, beside a user's own.

Each kind has a module with `describe(policy)`, which gives the values to store, and
`build(part, observation_space, action_space)`, which makes the policy from them. They go by name, since importing some
of them would import torch or scikit-learn.
"""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from gymnasium import Space, spaces

from imitation_envs.spaces.nested import leaves
from imitation_envs.storage.names import name_of
from imitation_envs.storage.spaces import check_size

type Part = Callable[[str], Any]
"""Decodes a stored value on demand, so one that is not needed does not have to be readable. KeyError if absent."""

OWN = "own"


class _Kind(NamedTuple):
    policy_class: str
    module: str


_PACKAGE = "imitation_envs.learning."
_KINDS = {
    "network": _Kind("network.NetworkPolicy", "network_files"),
    "image": _Kind("default.images.ImagePolicy", "default.files"),
    "estimators": _Kind("sklearn.policy.EstimatorPolicy", "sklearn.files"),
    "sb3": _Kind("sb3.policy.SB3Policy", "sb3.files"),
    "sb3-recurrent": _Kind("sb3.policy.RecurrentSB3Policy", "sb3.files"),
    "torch": _Kind("torch.policy.ModulePolicy", "torch.files"),
    "torch-recurrent": _Kind("torch.policy.RecurrentModulePolicy", "torch.files"),
    "lstm": _Kind("torch.lstm_policy.LstmPolicy", "torch.files"),
    "history": _Kind("history.HistoryPolicy", "history"),
    "mixture": _Kind("composites.MixturePolicy", "composites"),
    "stepwise": _Kind("composites.StepwisePolicy", "composites"),
}


def kind_of(policy: object) -> str:
    """The name under which a file holds this policy."""
    name = name_of(type(policy))
    return next((kind for kind, entry in _KINDS.items() if _PACKAGE + entry.policy_class == name), OWN)


def module_for(kind: str, observation_space: Space, action_space: Space) -> ModuleType:
    """The module that describes and builds this kind, if a model for these spaces is within a file's limits."""
    if kind not in _KINDS:
        raise ValueError(f"it holds a policy of an unknown kind, {kind!r}")
    for space in (observation_space, action_space):  # a model has a column for each choice of a discrete space
        check_size(sum(spaces.flatdim(leaf) for leaf in leaves(space)))
    return importlib.import_module(_PACKAGE + _KINDS[kind].module)
