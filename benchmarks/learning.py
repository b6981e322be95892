"""The race to 95% of a scripted expert on four classic tasks, against the `imitation` library."""

import warnings
from typing import Any

import gymnasium as gym
from race import TASKS, Race
from stable_baselines3 import PPO

from imitation_envs.wrappers import DAggerWrapper


def ours(task: str, seed: int, learner: Any = None, query: Any = None, **options: Any) -> dict[str, Any]:
    """With no learner, a PPO model as it comes."""
    clock = Race(task)
    env = DAggerWrapper(gym.make(task), TASKS[task], query=query)
    options |= {"rounds": 1000, "seed": seed, "eval_episodes": 0, "progress": False}
    with warnings.catch_warnings(action="ignore"):
        model = PPO("MlpPolicy", env.env) if learner is None else learner
        env.learn(model, callback=lambda run: clock.goes_on(run.policy, run.history[-1]["queries"]), **options)
    return clock.result
