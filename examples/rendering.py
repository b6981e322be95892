"""Film a half-trained driver beside its expert. With render_mode="human", a window shows the same."""

import gymnasium as gym
import imageio.v3 as imageio
from sklearn.linear_model import Ridge

from imitation_envs.wrappers import DAggerWrapper

policy = DAggerWrapper(gym.make("imitation_envs/KartRacing-v0")).learn(Ridge(), rounds=1, steps_per_round=100).policy

env = DAggerWrapper(gym.make("imitation_envs/KartRacing-v0", render_mode="rgb_array"))
obs, _ = env.reset(seed=0)
frames = []
for _ in range(100):
    obs, *_ = env.step(policy(obs))
    frames.append(env.render())
imageio.imwrite("kart.mp4", frames, fps=env.metadata["render_fps"])
