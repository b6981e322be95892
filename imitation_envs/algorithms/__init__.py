"""DAgger and its rivals. Each is `f(wrapped_env, learner, ...)`, takes `learn`'s keywords and returns a `Run`."""

from imitation_envs.algorithms.backplay import backplay
from imitation_envs.algorithms.behavior_cloning import behavior_cloning
from imitation_envs.algorithms.dagger import dagger
from imitation_envs.algorithms.forward_training import forward_training
from imitation_envs.algorithms.searn import searn
from imitation_envs.algorithms.smile import smile

__all__ = [
    "backplay",
    "behavior_cloning",
    "dagger",
    "forward_training",
    "searn",
    "smile",
]
