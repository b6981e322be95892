"""Scripted experts for Gymnasium's classic control tasks, and one way to score a policy on them.

The benchmarks run this file in the peers' environments too, so it does not import imitation_envs.
"""

import functools
import math

import gymnasium as gym
import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def cartpole(obs):
    return int(0.1 * obs[0] + 0.5 * obs[1] + 10 * obs[2] + 2 * obs[3] > 0)


def acrobot(obs):
    return 2 if obs[5] - obs[4] > 0 else 0


def mountain_car(obs):
    position, velocity = obs
    if -0.49 < position < -0.39 and abs(velocity) < 0.001:  # from here, swinging left first is quicker
        return 0
    return 2 if velocity >= 0 else 0


def pendulum(obs):
    cos, sin, spin = obs
    if cos > 0.85:
        torque = -10 * math.atan2(sin, cos) - 2 * spin
    else:
        torque = -spin * (spin**2 / 30 + cos - 1) * 4 if abs(spin) > 0.1 else 2
    return [max(-2.0, min(2.0, float(torque)))]


EXPERTS = {"CartPole-v1": cartpole, "Acrobot-v1": acrobot, "MountainCar-v0": mountain_car, "Pendulum-v1": pendulum}


@functools.cache
class Scale:
    """Returns on 30 held-out episodes, as a share of the way from a random policy's to the expert's."""

    def __init__(self, name):
        self.envs = [gym.make(name) for _ in range(30)]
        space = self.envs[0].action_space
        space.seed(0)
        self.random = self.mean_return(lambda batch: [space.sample() for _ in batch])
        self.expert = self.mean_return(lambda batch: map(EXPERTS[name], batch))

    def mean_return(self, act):
        total, playing = 0, {env: env.reset(seed=seed)[0] for seed, env in enumerate(self.envs, 10_000)}
        while playing:
            for env, action in zip(list(playing), act(np.array(list(playing.values())))):
                playing[env], reward, terminated, truncated, _ = env.step(action)
                total += reward
                if terminated or truncated:
                    del playing[env]
        return float(total) / len(self.envs)

    def share(self, policy):
        reached = self.mean_return(lambda batch: policy.predict(batch, deterministic=True)[0])
        return (reached - self.random) / (self.expert - self.random)


def network(action_space):
    kind = MLPRegressor if isinstance(action_space, gym.spaces.Box) else MLPClassifier
    return make_pipeline(StandardScaler(), kind(hidden_layer_sizes=(32, 32), learning_rate_init=0.01, max_iter=30))
