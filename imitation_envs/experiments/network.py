"""How the experiments train a PPO model's network. Every setting is named, so that new defaults move no result."""

from typing import TYPE_CHECKING

from imitation_envs.learning.learner import Learner

if TYPE_CHECKING:
    from stable_baselines3 import PPO


def network_learner(model: PPO, width: int = 64) -> Learner:
    """For a model whose hidden layers have `width` units, which by default they do."""
    from imitation_envs.learning.sb3.learner import SB3Learner

    return SB3Learner(model, epochs=8, min_steps=150, batch_size=128, learning_rate=1 / width, weight_decay=0)
