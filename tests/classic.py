"""Scripted experts for Gymnasium's classic control tasks."""

import functools
import math

import gymnasium as gym
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from imitation_envs import evaluate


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
        self.env = gym.make_vec(name, 30, vectorization_mode="sync")
        self.env.single_action_space.seed(0)
        self.random = self.mean_return(lambda obs: self.env.single_action_space.sample())
        self.expert = self.mean_return(EXPERTS[name])

    def mean_return(self, policy):
        return evaluate(policy, self.env, episodes=30, seed=10_000).mean_return

    def share(self, policy):
        return (self.mean_return(policy) - self.random) / (self.expert - self.random)


def network(action_space):
    kind = MLPRegressor if isinstance(action_space, gym.spaces.Box) else MLPClassifier
    return make_pipeline(StandardScaler(), kind(hidden_layer_sizes=(32, 32), learning_rate_init=0.01, max_iter=30))
