"""The policy files of a checkpoint. A policy is written once, however many mixtures it goes into."""

from pathlib import Path
from typing import Any

from imitation_envs import load_policy
from imitation_envs.learning.composites import MixturePolicy, StepwisePolicy
from imitation_envs.learning.policy import Policy


class PolicyStore:
    def __init__(self, folder: Path, trusted: list[Any]) -> None:
        self._folder, self._trusted = folder, trusted
        self._held: dict[str, Policy] = {}  # by file name, those of the latest part
        self._before: set[str] = set()  # the names that were held before they last changed

    def write(self, policies: list[Policy | None], part: int) -> list[Any]:
        """Save what is new, and return references for the part's manifest."""
        known, held = {id(policy): name for name, policy in self._held.items()}, {}

        def refer(policy: Policy | None) -> Any:
            if isinstance(policy, MixturePolicy):
                return {"members": list(map(refer, policy.members)), "weights": policy.weights.tolist()}
            if isinstance(policy, StepwisePolicy):
                return {"members": list(map(refer, policy.members)), "block": policy.block}
            if policy is None:
                return None
            if id(policy) not in known:
                known[id(policy)] = f"policy-{part:06}-{len(known)}.zip"
                policy.save(self._folder / known[id(policy)])
            held[known[id(policy)]] = policy
            return known[id(policy)]

        references = list(map(refer, policies))
        if held.keys() != self._held.keys():
            self._before, self._held = set(self._held), held
        return references

    def prune(self) -> None:
        """Delete the files that neither this round nor the one before needs."""
        for path in self._folder.glob(f"policy-{'[0-9]' * 6}-*.zip"):
            if path.name not in self._before | set(self._held):
                path.unlink()

    def read(self, reference: Any) -> Any:
        if isinstance(reference, dict):
            members = list(map(self.read, reference["members"]))
            if "block" in reference:
                return StepwisePolicy(members, reference["block"])
            return MixturePolicy(members, reference["weights"])
        if reference is not None and reference not in self._held:
            if not (path := self._folder / Path(reference).name).exists():
                raise ValueError(f"{path} is gone, so this run cannot go on; Dataset.load(folder) gives its labels")
            self._held[reference] = load_policy(path, trusted=self._trusted)
        return self._held.get(reference)
