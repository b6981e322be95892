"""Where a labeller stands between two steps, as arrays: enough to go on exactly, if the env is one of our games."""

import json
from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.subenvs import SubEnvObjects, in_each, is_game, is_native, layers
from imitation_envs.spaces.nested import join, leaves, split
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import Labeller

Position = dict[str, np.ndarray]

_FORGETFUL = {"OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "Monitor", "RecordEpisodeStatistics"}
_FORGETFUL |= {"VecMonitor", "VecNormalize", "VecTransposeImage", "GameVecEnv"}
_FUNCTIONS = (gym.wrappers.TransformObservation, gym.wrappers.TransformAction, gym.wrappers.TransformReward)


def _forgets(layer: Any) -> bool:
    """Whether what a wrapper passes on is the same after a reset and `_Game.restore`."""
    return type(layer).__name__ in _FORGETFUL or isinstance(layer, _FUNCTIONS)


def _is_plain_game(env: Any) -> bool:
    *wrappers, base = layers(env)
    return is_game(base) and all(map(_forgets, wrappers))


class _Game:
    def __init__(self, env: Any) -> None:
        self._layers = layers(env)

    def state(self) -> np.ndarray:
        return self._layers[-1].get_state().view(np.uint8)

    def restore(self, state: np.ndarray, steps: int) -> None:
        self._layers[-1].set_state(np.array(state).view(self._layers[-1].state.dtype))
        for layer in self._layers:
            if isinstance(layer, gym.wrappers.TimeLimit):
                vars(layer)["_elapsed_steps"] = steps


class Positions:
    """Takes and restores a labeller's position. Unless it is `exact`, there is none, and episodes begin anew."""

    def __init__(self, labeller: Labeller) -> None:
        self._labeller = labeller
        env = labeller.adapter.env
        *wrappers, self._base = layers(env)
        self._whole = isinstance(env, gym.Env) or is_native(env)
        if self._whole:
            self.exact = _is_plain_game(env)
        else:  # whether an async env owes a reset is kept out of reach, in its workers
            owes = isinstance(self._base, gym.vector.AsyncVectorEnv) and self._base.autoreset_mode.name == "NEXT_STEP"
            self.exact = not owes and all(map(_forgets, wrappers)) and all(in_each(env, _is_plain_game))
        self.exact &= not labeller.expert_adapter.remembers  # a memory cannot be saved
        self._games = SubEnvObjects(env, _Game) if self.exact and not self._whole else None

    def take(self, rules: list[StepHook]) -> Position:
        adapter = self._labeller.adapter
        if not self.exact or adapter.obs is None:
            return {}
        if self._games:
            slots = dict.fromkeys(range(adapter.num_envs), ())
            states = np.stack([state for _, state in self._games.call("state", slots)])
        else:
            states = _Game(adapter.env).state()
        position = {"env": states, "live": adapter.live, "steps": adapter.steps}
        position["rng"] = np.frombuffer(json.dumps(adapter.rng.bit_generator.state).encode(), np.uint8)
        position |= {f"obs{index}": part for index, part in enumerate(split(adapter.observation_space, adapter.obs))}
        for index, rule in enumerate(rules):
            position |= {f"rule{index}.{name}": np.array(value) for name, value in rule.memory.items()}
        return position

    def restore(self, position: Position) -> None:
        adapter = self._labeller.adapter
        adapter.reset(0)
        if self._games:
            states = zip(position["env"], position["steps"].tolist())
            list(self._games.call("restore", dict(enumerate(states))))
        else:
            _Game(adapter.env).restore(position["env"], int(position["steps"][0]))
        if isinstance(self._base, gym.vector.SyncVectorEnv):
            self._base._autoreset_envs = ~position["live"]
        space = adapter.observation_space
        adapter.obs = join(space, [np.array(position[f"obs{index}"]) for index in range(len(leaves(space)))])
        adapter.live, adapter.began = np.array(position["live"]), adapter.clock - position["steps"]
        adapter.rng.bit_generator.state = json.loads(position["rng"].tobytes())


def restore_memory(rules: list[StepHook], position: Position) -> None:
    """Give prepared rules what they remembered at this position."""
    for key, value in position.items():
        if key.startswith("rule"):
            index, name = key.removeprefix("rule").split(".", 1)
            rules[int(index)].memory[name] = np.array(value)
