"""Keep your own loop and trainer. The wrapper only labels, mixes and stores."""

import gymnasium as gym
import numpy as np

from imitation_envs import evaluate
from imitation_envs.wrappers import DAggerWrapper

env = DAggerWrapper(gym.make("imitation_envs/KartRacing-v0"))
weights = np.zeros((9, 1))
obs, _ = env.reset(seed=0)
for number in range(4):
    env.next_round(beta=0.5**number)
    for _ in range(1000):
        obs, _, terminated, truncated, _ = env.step(obs @ weights)
        if terminated or truncated:
            obs, _ = env.reset()
    weights = np.linalg.lstsq(env.dataset.observations, env.dataset.expert_actions)[0]

result = evaluate(lambda obs: np.clip(obs @ weights, -1, 1), env, episodes=3, seed=100)
print(result)
