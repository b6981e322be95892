"""Taking and restoring the state of an env that is one of our games, or whose sub-envs are."""

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.gymnasium import set_elapsed_steps, set_pending_resets
from imitation_envs.adapters.layers import AnyEnv, is_game, is_native, is_single, layers
from imitation_envs.adapters.subenvs import in_each
from imitation_envs.spaces.types import Flags

# Wrappers that pass on the same after a reset and `restore_games`. They go by name, as SB3 may not be installed.
_FORGETFUL = {"OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "Monitor", "RecordEpisodeStatistics"}
_FORGETFUL |= {"VecMonitor", "VecNormalize", "VecTransposeImage", "GameVecEnv"}
_FUNCTIONS = (gym.wrappers.TransformObservation, gym.wrappers.TransformAction, gym.wrappers.TransformReward)


def can_restore(env: AnyEnv) -> bool:
    """Whether the env plays on exactly as it would have, after a reset and `restore_games`."""
    *wrappers, base = layers(env)
    if not all(type(layer).__name__ in _FORGETFUL or isinstance(layer, _FUNCTIONS) for layer in wrappers):
        return False
    if is_single(env) or is_native(env):
        return is_game(base)
    if isinstance(base, gym.vector.AsyncVectorEnv) and base.autoreset_mode is gym.vector.AutoresetMode.NEXT_STEP:
        return False  # whether a sub-env owes a reset is kept out of reach, in its worker
    return all(in_each(env, can_restore))


def game_states(env: AnyEnv) -> np.ndarray:
    """The bytes of the game's state, with a row for each sub-env if there are such."""
    if is_single(env) or is_native(env):
        return layers(env)[-1].get_state().view(np.uint8)
    return np.stack(in_each(env, game_states))


def restore_games(env: AnyEnv, states: np.ndarray, steps: np.ndarray, live: Flags) -> None:
    """Undo `game_states`, given how many steps each episode has had, and which have not ended."""
    *wrappers, base = layers(env)
    if is_single(env) or is_native(env):
        base.set_state(np.array(states).view(base.state.dtype))
    else:
        in_each(env, restore_games, list(states), list(steps[:, None]), list(live[:, None]))
    if isinstance(base, gym.vector.SyncVectorEnv):
        set_pending_resets(base, ~live)
    for layer in wrappers:
        if isinstance(layer, gym.wrappers.TimeLimit):
            set_elapsed_steps(layer, int(steps[0]))
