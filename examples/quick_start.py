"""Teach a linear model to drive the kart from camera pixels."""

import gymnasium as gym
from sklearn.linear_model import Ridge

from imitation_envs import evaluate
from imitation_envs.wrappers import DAggerWrapper

env = DAggerWrapper(gym.make("imitation_envs/KartRacing-v0", obs_type="pixels", obs_size=(19, 25)))
run = env.learn(Ridge(), rounds=5, steps_per_round=1000, seed=0)
result = evaluate(run.policy, env, episodes=5, seed=100)
print(result)
run.policy.save("kart.policy")
run.plot("kart.png")
