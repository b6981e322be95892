"""Loading a policy that `policy.save` wrote."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from imitation_envs.learning.policy import Policy
from imitation_envs.learning.policy_kinds import OWN, module_for
from imitation_envs.storage.archive import FilePath, read_archive, reading
from imitation_envs.storage.names import name_of
from imitation_envs.storage.values import Reader, set_state

type Trusted = Iterable[type | Callable[..., object] | str]


def load_policy(path: FilePath, trusted: Trusted = ()) -> Policy:
    """A policy that `policy.save` wrote. No code in the file is run.

    Args:
        path: the file.
        trusted: your own classes or functions that the policy was made with, or their dotted names. The file can call
            these with any arguments. If one is missing, the error lists all that the file needs.
    """
    manifest, arrays = read_archive(path, "policy")
    reader = _PolicyReader(arrays, trusted)
    with reading(path, "policy"):
        reader.insist_on_trust(manifest["needs_trust"])  # to name them all at once: the reader checks each itself
        policy = reader.decode(manifest["policy"])
        if not isinstance(policy, Policy):
            raise ValueError(f"it holds a {type(policy).__name__}")
        return policy


class _PolicyReader(Reader):
    def make(self, content: dict[str, Any]) -> Any:
        if "policy" not in content:
            return super().make(content)
        part = functools.cache(lambda name: self.decode(content["parts"][name]))
        both_spaces = self.space(content["observation_space"]), self.space(content["action_space"])
        if content["policy"] != OWN:
            return module_for(content["policy"], *both_spaces).build(part, *both_spaces)
        if not issubclass(part("class"), Policy):
            raise ValueError(f"{name_of(part('class'))} is no Policy")
        policy = object.__new__(part("class"))
        Policy.__init__(policy, *both_spaces)
        set_state(policy, part("state"))
        return policy
