"""A `state_dict` in a checkpoint: plain values in the manifest, arrays beside it, and policies in their own files."""

from pathlib import Path
from typing import Any

import numpy as np

from imitation_envs.learning.composites import MixturePolicy, StepwisePolicy
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.policy_files import Trusted, load_policy
from imitation_envs.storage.archive import Arrays

_POLICIES = "policies"  # the folder inside the checkpoint's


class StateCodec:
    """Encodes and decodes states. A policy is written once, however many states and mixtures it goes into."""

    def __init__(self, folder: Path, trusted: Trusted) -> None:
        self._folder, self._trusted = folder, trusted
        self._held: dict[str, Policy] = {}  # by file name, those of the latest state
        self._before: set[str] = set()  # the names that were held before they last changed

    def encode(self, state: dict[str, Any], part: int) -> tuple[Any, Arrays]:
        """Save the state's new policies, and give the rest as JSON and the arrays that it names."""
        arrays: Arrays = {}
        names = {id(policy): name for name, policy in self._held.items() if name.startswith(_POLICIES)}
        held: dict[str, Policy] = {}

        def refer_to(policy: Policy) -> Any:
            if isinstance(policy, MixturePolicy):
                return {"members": list(map(refer_to, policy.members)), "weights": policy.weights.tolist()}
            if isinstance(policy, StepwisePolicy):
                return {"members": list(map(refer_to, policy.members)), "block": policy.block}
            if id(policy) not in names:
                names[id(policy)] = f"{_POLICIES}/{part:06}-{len(names)}.zip"
                policy.save(self._folder / names[id(policy)])
            held[names[id(policy)]] = policy
            return names[id(policy)]

        def encode(value: Any) -> Any:
            if isinstance(value, Policy):
                return {"$policy": refer_to(value)}
            if isinstance(value, np.ndarray):
                name = f"state.{len(arrays)}"
                arrays[name] = value
                return {"$array": name}
            if isinstance(value, dict):
                return {key: encode(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(encode, value))
            return value.item() if isinstance(value, np.generic) else value

        encoded = encode(state)
        if held.keys() != self._held.keys():
            self._before, self._held = set(self._held), held
        return encoded, arrays

    def decode(self, value: Any, arrays: Arrays) -> Any:
        """Undo `encode`."""
        match value:
            case {"$policy": reference}:
                return self._policy(reference)
            case {"$array": name}:
                return arrays[name]
            case dict():
                return {key: self.decode(item, arrays) for key, item in value.items()}
            case list():
                return [self.decode(item, arrays) for item in value]
        return value

    def prune(self) -> None:
        """Delete the policy files that neither this round nor the one before needs."""
        for path in (self._folder / _POLICIES).glob(f"{'[0-9]' * 6}-*.zip"):
            if f"{_POLICIES}/{path.name}" not in self._before | set(self._held):
                path.unlink()

    def _policy(self, reference: Any) -> Policy:
        if isinstance(reference, dict):
            members = list(map(self._policy, reference["members"]))
            if "block" in reference:
                return StepwisePolicy(members, reference["block"])
            return MixturePolicy(members, reference["weights"])
        if reference not in self._held:
            folder = self._folder / _POLICIES if reference.startswith(_POLICIES) else self._folder  # as in format 1
            path = folder / Path(reference).name
            if not path.exists():
                raise ValueError(f"{path} is gone, so this run cannot go on; Dataset.load(folder) gives its labels")
            self._held[reference] = load_policy(path, trusted=self._trusted)
        return self._held[reference]
