"""Looking up what code reads, and telling a setting from memory: a counter, a log or a cache that the code changes."""

import collections
import inspect
import queue
from typing import Any, NamedTuple

import numpy as np

from imitation_envs.training.checkpoint.identity import objects, reach
from imitation_envs.training.checkpoint.identity.objects import MISSING
from imitation_envs.training.checkpoint.identity.source import Chain, read_source

IGNORED = {"env", "venv", "env_fns", "unwrapped", "spec"}  # the env's other layers, which are described in turn
IGNORED |= {"render", "render_mode", "training", "device", "n_jobs", "verbose"}  # which change no label and no fit
_CONTAINERS = dict | list | set | collections.deque | queue.Queue | np.ndarray
_MUTATORS = {"add", "append", "appendleft", "clear", "extend", "fill", "insert", "pop", "popleft", "put", "remove"}
_MUTATORS |= {"setdefault", "update"}

type _Place = tuple[int, object]  # the id of an object, or 0 for a variable, and the name in it


class Found(NamedTuple):
    """How far a chain could be followed."""

    value: Any
    place: _Place
    rest: Chain  # the steps that lead into a library, or to nothing


class Lookup:
    """Follows chains, and notes which places are memory.

    Args:
        answers: whether every value counts, as for an expert, or only settings, as for an env or a learner.
    """

    def __init__(self, answers: bool) -> None:
        self.answers = answers
        self.memory: set[_Place] = set()

    def is_memory(self, owner: object, name: object) -> bool:
        """Whether some code changes this attribute or item."""
        return (id(owner), name) in self.memory

    def note_write(self, start: Any, chain: Chain) -> None:
        """The code assigns to this chain, whose variable has the value `start`."""
        found = self._follow(start, chain, is_self=True)
        if not found.rest or isinstance(found.value, np.ndarray):
            self.memory.add(found.place)
        elif len(found.rest) == 1:  # it is not there yet
            self.memory.add((id(found.value), found.rest[0]))

    def read(self, start: Any, chain: Chain, is_self: bool) -> Found | None:
        """What the code reads by this chain. None if that does not count."""
        found = self._follow(start, chain, is_self)
        next_step = found.rest[0] if found.rest else None
        if next_step in _MUTATORS and isinstance(found.value, _CONTAINERS):
            self.memory.add(found.place)
        is_memory = found.place in self.memory or self.is_memory(found.value, next_step)
        return None if is_memory or found.value is MISSING else found

    def counts(self, owner: object, name: object, value: object) -> bool:
        """Of an env or a learner, only what each instance is given counts, and not what it draws or opens."""
        if self.answers or hasattr(type(value), "fit") or objects.is_network(value):
            return True
        is_own = isinstance(owner, dict | list) or inspect.ismethod(value) or name in objects.attributes_of(owner)
        constructors = [vars(kind).get("__init__") for kind in type(owner).__mro__]
        sources = [read_source(one.__code__) for one in constructors if inspect.isfunction(one)]
        return is_own and name not in IGNORED and not any(name in source.computed for source in sources)

    def _follow(self, start: Any, chain: Chain, is_self: bool) -> Found:
        found = Found(start, (0, chain[0]), chain[1:])
        while found.rest and found.place not in self.memory:
            owner, name = found.value, found.rest[0]
            is_described_env = is_self and owner is start and not self.answers
            if objects.is_env(owner) and not is_described_env:  # another's env, whose state is no setting
                break
            member = reach.member_of(owner, name)
            if member is MISSING:
                break
            found = Found(member if self.counts(owner, name, member) else MISSING, (id(owner), name), found.rest[1:])
        return found
