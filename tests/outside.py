"""Experts and recordings that others made, from the folder `shared` beside the project, which never holds them."""

import functools
import importlib.util
import os
import warnings
from pathlib import Path
from unittest import SkipTest  # pytest obeys it, and the peers of the benchmarks have no pytest

import gymnasium as gym
import numpy as np

SHARED = Path(os.environ.get("IMITATION_ENVS_SHARED", Path(__file__).parents[2] / "shared"))
BODIES = ("Hopper", "Walker2d", "HalfCheetah")
POSITIONS = {"Hopper": 5, "Walker2d": 8, "HalfCheetah": 8}  # the entries of an observation before its velocities
TEST_SEED = 10_000


def arrays(name):
    """The content of a file in the shared folder. A test that needs a missing one is skipped."""
    if not (SHARED / name).exists():
        raise SkipTest(f"needs {name} in {SHARED}, which is not part of the project")
    with np.load(SHARED / name) as file:
        return dict(file)


def make_body(body):
    """The MuJoCo env that CS285's expert for this body was trained on."""
    if not importlib.util.find_spec("mujoco"):
        raise SkipTest("needs mujoco")
    with warnings.catch_warnings(action="ignore"):  # that there is a newer version
        return gym.make(f"{body}-v4")


def expert(body):
    """CS285's expert, as a function of one observation or of a batch. Its actions often leave the env's bounds."""
    net = arrays(f"experts/cs285_{body}.npz")
    mean, deviation = net["obs_mean"].ravel(), net["obs_std"].ravel() + 1e-6
    activation = {"tanh": np.tanh, "relu": lambda x: np.maximum(x, 0)}[str(net["activation"])]

    def act(obs):
        hidden = activation((obs - mean) / deviation @ net["W0"] + net["b0"])
        hidden = activation(hidden @ net["W1"] + net["b1"])
        return hidden @ net["W2"] + net["b2"]

    return act


def recordings(body):
    """The observations and the unclipped actions that CS285 recorded, for Walker2d or HalfCheetah."""
    content = arrays(f"demonstrations/cs285_{body}_demonstrations.npz")
    return content["observations"], content["actions"]


def blind(body):
    """What a blind student sees of an observation: its positions."""
    count = POSITIONS[body]
    return lambda obs: obs[:count]


def returns(body, policy, episodes, view=None, first=0):
    """The return of each held-out episode in turn, for a policy or an expert that sees `view(obs)`."""
    env = make_body(body)
    for seed in range(TEST_SEED + first, TEST_SEED + first + episodes):
        obs, _ = env.reset(seed=seed)
        if hasattr(policy, "reset"):
            policy.reset()
        total, ended = 0.0, False
        while not ended:
            action = policy(view(obs) if view else obs)
            obs, reward, terminated, truncated, _ = env.step(np.clip(action, -1, 1))
            total += float(reward)
            ended = terminated or truncated
        yield total


@functools.cache
def expert_return(body, episodes=3, first=0):
    return np.mean(list(returns(body, expert(body), episodes, first=first)))


def share(body, policy, episodes=3, view=None):
    """The policy's mean return as a share of the expert's on the same episodes."""
    return np.mean(list(returns(body, policy, episodes, view))) / expert_return(body, episodes)


def reaches(body, policy, episodes=3, view=None, goal=0.9, first=0):
    """Whether `share` is at least `goal`. It stops once episodes a tenth above the expert's could not make up."""
    wanted, total = expert_return(body, episodes, first), 0.0
    for played, episode_return in enumerate(returns(body, policy, episodes, view, first), 1):
        total += episode_return
        if total + 1.1 * wanted * (episodes - played) < goal * wanted * episodes:
            return False
    return True
