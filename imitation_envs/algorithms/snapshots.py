"""Playing on from an env's present state, again and again, without disturbing it."""

import contextlib
import copy
import pickle
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from imitation_envs.common.rebinding import Detached
from imitation_envs.common.stepper import Stepper, stepper_for
from imitation_envs.common.subenvs import is_game, is_native, layers
from imitation_envs.experts.base import Expert, Oracle, privileged
from imitation_envs.experts.kinds import teacher_for
from imitation_envs.experts.teachers import BatchTeacher, FunctionTeacher, Teacher

# Wrappers that change no observation, action or reward. They go by name, as SB3 may not be installed.
_ONLOOKERS = {"OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "RecordEpisodeStatistics"}
_ONLOOKERS |= {"Monitor", "VecMonitor", "GameVecEnv"}
_FIXED = ("spec", "_cached_spec", "_saved_kwargs", "class_attributes")  # of envs, and so left uncopied
_DRAWING = {("pygame.time", "Clock"), ("pygame.surface", "Surface")}
_CHECKS = (1, 12, 6, 18)  # steps between two test copies; uneven, so that some fall in the middle of an episode
_MEND = "Give the env, or a wrapper round it, get_state() and set_state(state) that cover all of its state"


class Branch:
    """A batch of slots that plays on from saved states. Trial `i` plays candidate `i % count` in state `i // count`."""

    def __init__(self, teacher: Teacher, trials: np.ndarray) -> None:
        self.teacher, self.stepper = teacher, teacher.stepper
        self.trials = trials  # of each slot; -1 where it has none, or its episode has ended

    def observations(self) -> Any:
        return self.stepper.obs

    def ask(self, where: np.ndarray, actions: np.ndarray) -> None:
        """Write the expert's actions into these slots."""
        self.teacher.label(where, actions, np.zeros(len(where), bool))

    def step(self, actions: np.ndarray, returns: np.ndarray, weight: float) -> None:
        """Play, and add each reward, at this weight, to its trial's return."""
        stepper, running = self.stepper, self.trials >= 0
        self.teacher.observe(actions)
        stepper.step(actions)
        returns[self.trials[running]] += weight * np.ravel(stepper.reward)[running]
        if stepper.ended is not None:
            self.trials = np.where(stepper.ended, -1, self.trials)
            if self.trials.max() >= 0:
                stepper.revive()


class _Rows(Branch):
    """State rows of one of our games, one for each trial. A row is dropped as soon as its episode ends."""

    def __init__(self, teacher: Teacher, state: np.ndarray) -> None:
        super().__init__(teacher, np.arange(len(state)))
        self._base = self.stepper.env
        self._load(state)

    def _load(self, state: np.ndarray) -> None:
        self._base.state, self.stepper.obs = state, None
        self.stepper.num_envs = self._base.num_envs = len(state)

    def observations(self) -> Any:
        if self.stepper.obs is None:
            self.stepper.obs = self._base.game.observe(self._base.state)
        return self.stepper.obs

    def ask(self, where: np.ndarray, actions: np.ndarray) -> None:
        game, state, expert = self._base.game, self._base.state, self.teacher.expert
        if isinstance(expert, Oracle):  # it needs no observation, and its answers no check
            actions[where] = expert.label(game, state if where.all() else _take(state, where))
        else:
            self.observations()
            self.stepper.began = self.stepper.clock - state["steps"]
            super().ask(where, actions)

    def step(self, actions: np.ndarray, returns: np.ndarray, weight: float) -> None:
        state = self._base.state
        self._base.game.advance(state, actions.astype(float).reshape(len(state), -1))
        returns[self.trials] += weight * state["reward"]
        ended = state["terminated"] | state["truncated"] | (state["steps"] >= self.stepper.facts["max_steps"])
        if np.count_nonzero(ended):
            state, self.trials = _take(state, ~ended), self.trials[~ended]
        self._load(state)


def _take(state: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Rows as plain bytes, which is many times faster than NumPy's copy of field after field."""
    return state.view((np.void, state.itemsize))[index].view(state.dtype)


class Snapshots(ABC):
    def __init__(self, teacher: Teacher) -> None:
        self.teacher, self.stepper = teacher, teacher.stepper

    @abstractmethod
    def branches(self, slots: np.ndarray, count: int) -> Iterator[contextlib.AbstractContextManager[Branch]]:
        """Branches that between them have `count` trials for the present state of each of these slots."""

    def verify(self) -> None:  # noqa: B027
        """Raise unless branches can be trusted. It may play the env, which then needs a reset."""


class _GameSnapshots(Snapshots):
    """Every trial in one native batch."""

    def __init__(self, teacher: Teacher, twin: Stepper) -> None:
        super().__init__(teacher)
        self._twin_teacher = teacher_for(teacher.expert, twin)
        self._bases = [stack[-1] for stack in _stacks(self.stepper.env) if is_game(stack[-1])]

    def branches(self, slots: np.ndarray, count: int) -> Iterator[contextlib.AbstractContextManager[Branch]]:
        state = self._bases[0].state if len(self._bases) == 1 else np.concatenate([b.state for b in self._bases])
        yield contextlib.nullcontext(_Rows(self._twin_teacher, _take(state, np.repeat(slots, count))))


class _CopySnapshots(Snapshots):
    """For each candidate, a deep copy of the whole env with its wrappers, and of the expert's memory.

    An env with `get_state` and `set_state` is not copied: copies of its wrappers play it, and it is then set back.
    """

    def __init__(self, teacher: Teacher, closure: Detached | None) -> None:
        super().__init__(teacher)
        self._closure = closure
        stepper, stacks = self.stepper, _stacks(self.stepper.env)
        if len(stacks) == 1 and not isinstance(stepper.env, gym.Env) and not is_native(stepper.env):
            raise ValueError(
                f"roll-outs cannot save the state of {type(stacks[0][-1]).__name__}, whose envs live in other "
                "processes: use SyncVectorEnv or DummyVecEnv"
            )
        self._bases = [stack[-1] for stack in stacks]
        savers = [[layer for layer in stack if _saves_state(layer)] for stack in stacks]
        self._restored = [(found[0], stack[-1]) for found, stack in zip(savers, stacks) if found]
        shared = [stepper.actions, stepper.batcher, *(base for _, base in self._restored)]
        shared += [] if isinstance(teacher.expert, Expert) else [teacher.expert]
        everything = [vars(layer) for stack in stacks for layer in stack]
        shared += [each.get(name) for each in everything for name in _FIXED]
        shared += [value for each in everything for value in each.values() if _is_scenery(value)]
        self._memo = {id(one): one for one in shared}
        self._memo |= {id(each.get("results_writer")): None for each in everything}  # SB3's monitors log no copy

    def branches(self, slots: np.ndarray, count: int) -> Iterator[contextlib.AbstractContextManager[Branch]]:
        for candidate in range(count):
            trials = np.full(self.stepper.num_envs, -1)
            trials[slots] = np.arange(len(slots)) * count + candidate
            yield self._branch(trials)

    @contextlib.contextmanager
    def _branch(self, trials: np.ndarray) -> Iterator[Branch]:
        with contextlib.ExitStack() as undo:
            undo.callback(random.setstate, random.getstate())  # some envs draw on the global generators
            undo.callback(np.random.set_state, np.random.get_state())
            for saver, base in self._restored:
                undo.callback(setattr, base, "_np_random", copy.deepcopy(getattr(base, "_np_random", None)))
                undo.callback(saver.set_state, copy.deepcopy(saver.get_state()))
            for base in self._bases:
                if vars(base).get("render_mode"):
                    undo.callback(setattr, base, "render_mode", base.render_mode)
                    base.render_mode = None
            yield Branch(self._copy(), trials)

    def _copy(self) -> Teacher:
        memo = dict(self._memo)
        for layer in reversed(layers(self.stepper.env)):
            if "venv" in vars(layer):  # an SB3 wrapper; VecNormalize would leave its env out of a copy
                twin = memo[id(layer)] = object.__new__(type(layer))
                vars(twin).update(copy.deepcopy(vars(layer), memo))
        memo[id(self.teacher.on_answer)] = None  # a checkpoint hears of no roll-out
        teacher = copy.deepcopy(self.teacher, memo)
        return teacher_for(self._closure.attached(teacher.stepper.env), teacher.stepper) if self._closure else teacher

    def verify(self) -> None:
        stepper, rng = self.stepper, np.random.default_rng(0)
        with stepper.frozen():
            stepper.reset(0)
            for steps in _CHECKS:
                self._compare([stepper.actions.random(stepper.num_envs, rng) for _ in range(steps)])

    def _compare(self, actions: list[np.ndarray]) -> None:
        stepper = self.stepper
        try:
            with self._branch(np.arange(stepper.num_envs)) as branch:
                copied = _play(branch.stepper, actions)
        except Exception as error:
            raise ValueError(
                f"roll-outs need a snapshot of {stepper.env} and of the expert's memory, but copying them and "
                f"playing on failed with {error!r}, as with envs that use EzPickle. {_MEND}"
            ) from error
        if not data_equivalence(copied, _play(stepper, actions)):
            raise ValueError(
                f"roll-outs need a snapshot of {stepper.env}, but a copy does not play on as the env does: "
                f"it has lost its state, as envs that use EzPickle do. {_MEND}"
            )


def _play(stepper: Stepper, actions: list[np.ndarray]) -> list[Any]:
    seen = []
    for action in actions:
        stepper.step(action)
        seen.append((stepper.obs, np.array(stepper.reward, float), stepper.ended))
        stepper.revive()
    return seen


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


def _twin(stepper: Stepper) -> Stepper | None:
    """A native batch of the game that the env plays, or that all its sub-envs play, if no wrapper changes it."""
    stacks = _stacks(stepper.env)
    if not all(type(layer).__name__ in _ONLOOKERS for stack in stacks for layer in stack[:-1]):
        return None
    playing = stacks[1:] or stacks
    if not all(is_game(stack[-1]) for stack in playing):
        return None
    if stacks[1:] and len({cloudpickle.dumps((s[-1].game, stepper_for(s[0]).facts)) for s in playing}) > 1:
        return None
    twin = stepper_for(playing[0][-1].batched(1))
    twin.facts = stepper.facts
    return twin


def _closure(teacher: Teacher) -> Detached | None:
    """A function that refers to the env itself. In a roll-out it must refer to the copy."""
    if type(teacher) in (FunctionTeacher, BatchTeacher):
        with contextlib.suppress(TypeError, pickle.PicklingError):  # then it can only be shared
            detached = Detached(teacher.expert, teacher.stepper.env)
            return detached if detached.refers_to_env else None
    return None


def snapshots_for(teacher: Teacher) -> Snapshots:
    """The fastest way to branch off the env that this teacher is tied to."""
    reads_one_env = isinstance(teacher.expert, privileged) and not is_native(teacher.stepper.env)
    closure = _closure(teacher)
    twin = None if reads_one_env or closure or teacher.remembers else _twin(teacher.stepper)
    return _GameSnapshots(teacher, twin) if twin else _CopySnapshots(teacher, closure)
