"""DAgger and its rivals. Each is `f(wrapped_env, learner, ...)`, takes `learn`'s keywords and returns a `Run`."""

from imitation_envs.algorithms.aggrevate import aggrevate
from imitation_envs.algorithms.backplay import backplay
from imitation_envs.algorithms.behavior_cloning import behavior_cloning
from imitation_envs.algorithms.dagger import dagger
from imitation_envs.algorithms.dart import dart
from imitation_envs.algorithms.fine_tune import fine_tune
from imitation_envs.algorithms.forward_training import forward_training
from imitation_envs.algorithms.lols import lols
from imitation_envs.algorithms.searn import searn
from imitation_envs.algorithms.smile import smile

__all__ = [
    "aggrevate",
    "backplay",
    "behavior_cloning",
    "dagger",
    "dart",
    "fine_tune",
    "forward_training",
    "lols",
    "searn",
    "smile",
]
