"""Saving a policy: its kind, and the values from which it is built again."""

from typing import Any

from imitation_envs.learning.policy_kinds import OWN, kind_of, module_for
from imitation_envs.storage.archive import FilePath, write_archive
from imitation_envs.storage.spaces import spaces_to_json
from imitation_envs.storage.values import Writer

# What `Policy.__init__` sets, and so sets again on loading.
_REBUILT = ("observation_space", "action_space", "actions", "_batcher", "_rng", "_step", "_episode_state")


def save_policy(policy: object, path: FilePath, base: type) -> None:
    """Write a policy whole or not at all. `base` is the class of all policies, since one may hold others."""
    writer = _PolicyWriter(base)
    try:
        encoded = writer.encode(policy)
    except (TypeError, RecursionError) as error:
        raise TypeError(
            f"cannot save the policy: {error}. Use def in place of lambda, and give a class that holds anything "
            "unusual a __getstate__ and a __setstate__ that turn it into NumPy arrays and back"
        ) from error
    write_archive(path, "policy", {"needs_trust": sorted(writer.needs), "policy": encoded}, writer.arrays)


class _PolicyWriter(Writer):
    def __init__(self, base: type) -> None:
        super().__init__()
        self._base = base

    def describe(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, self._base):
            return super().describe(value)
        return self._describe_policy(value)

    def _describe_policy(self, policy: Any) -> dict[str, Any]:
        kind = kind_of(policy)
        if kind == OWN:
            state = policy.__getstate__()
            if isinstance(state, dict):
                state = {name: value for name, value in state.items() if name not in _REBUILT}
            parts = {"class": type(policy), "state": state}
        else:
            parts = module_for(kind, policy.observation_space, policy.action_space).describe(policy)
        encoded = {name: self.encode(part) for name, part in parts.items()}
        return {"policy": kind, **spaces_to_json(policy), "parts": encoded}
