"""Clone the platformer's planner into a Stable-Baselines3 model, which then works as any other does."""

import gymnasium as gym
from stable_baselines3 import PPO

from imitation_envs import evaluate
from imitation_envs.wrappers import VectorDAggerWrapper

model = PPO("MlpPolicy", gym.make("imitation_envs/Platformer-v0"))
env = VectorDAggerWrapper(gym.make_vec("imitation_envs/Platformer-v0", num_envs=16))
env.learn(model, rounds=10, steps_per_round=5000, seed=0)
model.save("platformer")

result = evaluate(PPO.load("platformer"), env, episodes=64, seed=100)
print(result)
