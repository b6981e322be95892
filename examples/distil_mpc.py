"""Distil a sampling model-predictive controller into a small network, and compare their speed."""

import timeit

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO

from imitation_envs import evaluate
from imitation_envs.wrappers import DAggerWrapper

# Each plan holds 5 torques for 5 steps each. The same plans serve every step, so a state has one label.
PLANS = np.random.default_rng(0).normal(0, 2, (5, 500)).clip(-2, 2).repeat(5, axis=0)


def mpc(obs: np.ndarray) -> np.ndarray:
    """Play every plan on a model of the pendulum, and average the first torque of the best ones."""
    angle, spin, cost = np.arctan2(obs[1], obs[0]), obs[2], 0.0
    for torque in PLANS:
        spin = np.clip(spin + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
        angle = angle + 0.05 * spin
        cost = cost + ((angle + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * spin**2
    return PLANS[:1, np.argsort(cost)[:5]].mean(1)


env = DAggerWrapper(gym.make("Pendulum-v1"), expert=mpc)
policy = env.learn(PPO("MlpPolicy", "Pendulum-v1"), rounds=8, seed=0).policy

teacher, result = (evaluate(one, env, episodes=10, seed=100) for one in (mpc, policy))
obs, _ = env.reset(seed=0)
slow, fast = (min(timeit.repeat(lambda one=one: one(obs), number=1, repeat=100)) for one in (mpc, policy))
print(f"MPC:     {teacher}, {1e6 * slow:.0f} µs an action")
print(f"network: {result}, {1e6 * fast:.0f} µs an action: {slow / fast:.0f} times as fast")
