"""Your own env and expert. The expert knows where the moth is; the learner gets two noisy light sensors."""

import gymnasium as gym
import numpy as np
from sklearn.linear_model import LogisticRegression

from imitation_envs import evaluate
from imitation_envs.experts import privileged
from imitation_envs.wrappers import DAggerWrapper


class Moth(gym.Env):
    """Fly left or right, to stay by a lamp that drifts."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.offset = self.np_random.uniform(-2, 2)
        return self.sense(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.offset += (0.2 if action else -0.2) + self.np_random.normal(0, 0.05)
        return self.sense(), float(abs(self.offset) < 0.5), False, False, {}

    def sense(self) -> np.ndarray:
        light = 1 / (1 + (self.offset + np.array([-0.5, 0.5])) ** 2)
        return self.np_random.normal(light, 0.05).astype(np.float32)


env = DAggerWrapper(gym.wrappers.TimeLimit(Moth(), 50), expert=privileged(lambda moth: int(moth.offset < 0)))
run = env.learn(LogisticRegression(), rounds=3, steps_per_round=300, seed=0)
result = evaluate(run.policy, env, episodes=20, seed=100)
print(result)
