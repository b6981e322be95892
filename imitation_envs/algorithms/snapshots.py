"""Playing on from an env's present state, again and again, without disturbing it."""

import contextlib
import copy
import itertools
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from imitation_envs.adapters import gymnasium as internals
from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.detached import Detached, detach_if_tied
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.layers import is_game, is_native, is_single, layers
from imitation_envs.adapters.pausing import labellers_in
from imitation_envs.adapters.references import env_objects, first_reached
from imitation_envs.algorithms.branches import Branch, GameBranch, take_rows
from imitation_envs.common import pickling
from imitation_envs.experts.adapters.base import BatchAdapter, ExpertAdapter, FunctionAdapter
from imitation_envs.experts.adapters.kinds import adapt_expert
from imitation_envs.experts.adapters.remote import RemoteAdapter
from imitation_envs.experts.base import privileged
from imitation_envs.runner import ExpertDriver, play

# Wrappers that change no observation, action or reward. They go by name, as SB3 may not be installed.
_ONLOOKERS = {"OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "RecordEpisodeStatistics"}
_ONLOOKERS |= {"Monitor", "VecMonitor", "GameVecEnv"}
_FIXED = (*internals.SPEC_ATTRIBUTES, "class_attributes")  # of envs, and so left uncopied
_DRAWING = {("pygame.time", "Clock"), ("pygame.surface", "Surface")}
_FUNCTIONS = (FunctionAdapter, BatchAdapter, RemoteAdapter)
_CHECKS = (1, 12, 6, 18)  # steps between two test copies; uneven, so that some fall in the middle of an episode
_MEND = "Give the env, or a wrapper round it, get_state() and set_state(state) that cover all of its state"


class Snapshots(ABC):
    """A way to branch off the env that an expert is tied to."""

    def __init__(self, expert_adapter: ExpertAdapter) -> None:
        self.expert_adapter, self.adapter = expert_adapter, expert_adapter.adapter
        if labellers_in(self.adapter.env):
            raise ValueError("the env is in two DAgger wrappers, and roll-outs would ask the inner one's expert too")

    @abstractmethod
    def branches(self, asked: np.ndarray, count: int) -> Iterator[contextlib.AbstractContextManager[Branch]]:
        """Branches that between them have `count` trials for the present state of each of these sub-envs."""

    def verify(self) -> None:  # noqa: B027
        """Raise unless branches can be trusted. It may play the env, which then needs a reset."""


class _GameSnapshots(Snapshots):
    """Every trial in one native batch."""

    def __init__(self, expert_adapter: ExpertAdapter, twin: EnvAdapter) -> None:
        super().__init__(expert_adapter)
        self._twin_expert = adapt_expert(expert_adapter.expert, twin)
        self._bases = [stack[-1] for stack in _stacks(self.adapter.env) if is_game(stack[-1])]

    def branches(self, asked: np.ndarray, count: int) -> Iterator[contextlib.AbstractContextManager[Branch]]:
        state = self._bases[0].state if len(self._bases) == 1 else np.concatenate([b.state for b in self._bases])
        yield contextlib.nullcontext(GameBranch(self._twin_expert, take_rows(state, np.repeat(asked, count))))


class _CopySnapshots(Snapshots):
    """For each candidate, a deep copy of the whole env with its wrappers, and of the expert's memory.

    An env with `get_state` and `set_state` is not copied: copies of its wrappers play it, and it is then set back.
    """

    def __init__(self, expert_adapter: ExpertAdapter, closures: dict[int, Detached]) -> None:
        super().__init__(expert_adapter)
        self._closures = closures
        adapter, stacks = self.adapter, _stacks(self.adapter.env)
        if len(stacks) == 1 and not is_single(adapter.env) and not is_native(adapter.env):
            raise ValueError(
                f"roll-outs cannot save the state of {type(stacks[0][-1]).__name__}, whose envs live in other "
                "processes: use SyncVectorEnv or DummyVecEnv"
            )
        self._bases = [stack[-1] for stack in stacks]
        savers = [[layer for layer in stack if _saves_state(layer)] for stack in stacks]
        self._restored = [(found[0], stack[-1]) for found, stack in zip(savers, stacks) if found]
        shared = [adapter.actions, adapter.batcher, *(base for _, base in self._restored)]
        shared += expert_adapter.unchanging_parts()
        everything = [vars(layer) for stack in stacks for layer in stack]
        shared += [each.get(name) for each in everything for name in _FIXED]
        shared += [value for each in everything for value in each.values() if _is_scenery(value)]
        self._memo = {id(one): one for one in shared}
        self._memo |= {id(each.get("results_writer")): None for each in everything}  # SB3's monitors log no copy

    def branches(self, asked: np.ndarray, count: int) -> Iterator[contextlib.AbstractContextManager[Branch]]:
        for candidate in range(count):
            trials = np.full(self.adapter.num_envs, -1)
            trials[asked] = np.arange(len(asked)) * count + candidate
            yield self._branch(trials)

    @contextlib.contextmanager
    def _branch(self, trials: np.ndarray) -> Iterator[Branch]:
        with contextlib.ExitStack() as undo:
            undo.callback(random.setstate, random.getstate())  # some envs draw on the global generators
            undo.callback(np.random.set_state, np.random.get_state())
            for saver, base in self._restored:
                undo.callback(internals.set_generator, base, copy.deepcopy(internals.generator_of(base)))
                undo.callback(saver.set_state, copy.deepcopy(saver.get_state()))
            for base in self._bases:
                if vars(base).get("render_mode") not in (None, "rgb_array"):  # a view may render an array
                    undo.callback(setattr, base, "render_mode", base.render_mode)
                    base.render_mode = None
            yield Branch(self._copy(), trials)

    def _copy(self) -> ExpertAdapter:
        memo = dict(self._memo)
        for layer in reversed(layers(self.adapter.env)):
            if "venv" in vars(layer):  # an SB3 wrapper; VecNormalize would leave its env out of a copy
                twin = memo[id(layer)] = object.__new__(type(layer))
                vars(twin).update(copy.deepcopy(vars(layer), memo))
        env = copy.deepcopy(self.adapter.env, memo)
        memo |= {key: closure.attached(env) for key, closure in self._closures.items()}
        memo[id(self.expert_adapter.on_answer)] = None  # a checkpoint hears of no roll-out
        copied = copy.deepcopy(self.expert_adapter, memo)
        copied.expert = memo.get(id(copied.expert), copied.expert)  # deepcopy looks no function up in its memo
        return copied

    def verify(self) -> None:
        adapter, rng = self.adapter, np.random.default_rng(0)
        with adapter.frozen():
            adapter.reset(0)
            for steps in _CHECKS:
                self._compare([adapter.actions.random(adapter.num_envs, rng) for _ in range(steps)])

    def _compare(self, actions: list[np.ndarray]) -> None:
        adapter = self.adapter
        # An expert that cannot be pointed at the copy may go on reading the env itself. Its answers show that.
        asks = _refers_to_env(self.expert_adapter) and not self._closures
        try:
            with self._branch(np.arange(adapter.num_envs)) as branch:
                copy_played, copy_expert_saw = _play(branch.expert_adapter, actions, asks)
        except Exception as error:
            raise ValueError(
                f"roll-outs need a snapshot of {adapter.env} and of the expert's memory, but copying them and "
                f"playing on failed with {error!r}, as with envs that use EzPickle. {_MEND}"
            ) from error
        played, expert_saw = _play(self.expert_adapter, actions, asks)
        if not data_equivalence(copy_played, played):
            raise ValueError(
                f"roll-outs need a snapshot of {adapter.env}, but a copy does not play on as the env does: "
                f"it has lost its state, as envs that use EzPickle do. {_MEND}"
            )
        if not data_equivalence(copy_expert_saw, expert_saw):
            raise ValueError(
                f"roll-outs play on a copy of {adapter.env}, but the expert or its view goes on reading the env "
                f"itself. Pass the expert as privileged(fn), which is handed the env to read. Or: {_MEND}"
            )


def _play(expert_adapter: ExpertAdapter, actions: list[np.ndarray], asks: bool) -> tuple[list[Any], list[Any]]:
    """What the env gave for these actions; and what the expert saw, with its answers if it `asks` for them."""
    adapter, remaining = expert_adapter.adapter, iter(actions)
    played, expert_saw = [], []

    def allowed_actions() -> np.ndarray:
        expert_saw.append(adapter.expert_obs)
        if asks:
            expert_saw.append(ExpertDriver(expert_adapter).propose())
        return next(remaining) if adapter.mask is None else adapter.actions.obey(next(remaining), adapter.mask)

    for _ in itertools.islice(play(adapter, allowed_actions), len(actions)):
        played.append((adapter.obs, np.array(adapter.reward, float), adapter.ended))
    adapter.reset_ended()
    return played, expert_saw


def _is_scenery(value: Any) -> bool:
    """A space, or what an env keeps once it has rendered. Copying it is slow or impossible, and not needed."""
    kind = type(value)
    return isinstance(value, gym.Space) or (kind.__module__, kind.__name__) in _DRAWING


def _saves_state(layer: Any) -> bool:
    return all(callable(getattr(type(layer), name, None)) for name in ("get_state", "set_state"))


def _stacks(env: Any) -> list[list[Any]]:
    """The layers of an env, then those of each of its sub-envs in this process."""
    stack = layers(env)
    return [stack, *map(layers, [] if isinstance(env, gym.Env) else vars(stack[-1]).get("envs", []))]


def _twin(adapter: EnvAdapter) -> EnvAdapter | None:
    """A native batch of the game that the env plays, or that all its sub-envs play, if no wrapper changes it."""
    stacks = _stacks(adapter.env)
    if not all(type(layer).__name__ in _ONLOOKERS for stack in stacks for layer in stack[:-1]):
        return None
    playing = stacks[1:] or stacks
    if not all(is_game(stack[-1]) for stack in playing) or adapter.views_read_env:
        return None
    if stacks[1:] and len({pickling.dumps((s[-1].game, adapt_env(s[0]).metadata)) for s in playing}) > 1:
        return None
    twin = adapt_env(playing[0][-1].batched(1))
    twin.metadata = adapter.metadata
    twin.copy_views(adapter)
    return twin


def _refers_to_env(expert_adapter: ExpertAdapter) -> bool:
    """Whether the expert is a function that can reach the env, as through a closure or a global."""
    if type(expert_adapter) not in _FUNCTIONS:
        return False
    return first_reached(expert_adapter.expert, env_objects(expert_adapter.adapter.env)) is not None


def _closures(expert_adapter: ExpertAdapter) -> dict[int, Detached]:
    """By its id, an expert that refers to the env itself. In a roll-out it must refer to the copy."""
    if type(expert_adapter) not in _FUNCTIONS:
        return {}
    detached = detach_if_tied(expert_adapter.expert, expert_adapter.adapter.env)
    return {id(expert_adapter.expert): detached} if detached else {}


def snapshots_for(expert_adapter: ExpertAdapter) -> Snapshots:
    """The fastest way to branch off the env that this expert is tied to."""
    reads_one_env = isinstance(expert_adapter.expert, privileged) and not is_native(expert_adapter.adapter.env)
    closures = _closures(expert_adapter)
    needs_copies = reads_one_env or closures or _refers_to_env(expert_adapter) or expert_adapter.remembers
    twin = None if needs_copies else _twin(expert_adapter.adapter)
    return _GameSnapshots(expert_adapter, twin) if twin else _CopySnapshots(expert_adapter, closures)
