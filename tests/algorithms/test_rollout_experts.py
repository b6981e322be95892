"""In a roll-out, every kind of expert answers for the copy of the env, and is left as it was."""

import threading

import gymnasium as gym
import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from stable_baselines3 import A2C

from imitation_envs import Policy
from imitation_envs.algorithms import aggrevate
from imitation_envs.experts import remote, with_probabilities
from imitation_envs.wrappers import DAggerWrapper
from toys import same_data

FEW = {"rounds": 1, "steps_per_round": 12, "rollout_horizon": 15, "seed": 0, "eval_episodes": 0}
GAINS = np.float32([0, 0, -1, -1])  # a poor expert, so that roll-outs end, and what it does in them shows in the labels


def labelled(make_expert, **views):
    inner = gym.make("CartPole-v1")
    inner.reset(seed=0)
    views = {name: make(inner) for name, make in views.items()}
    env = DAggerWrapper(inner, make_expert(inner), **views)
    aggrevate(env, Ridge(), **FEW)
    return env.dataset


def lean(obs):
    return int(obs @ GAINS > 0)


def module(env):
    layer = torch.nn.Linear(4, 2, bias=False)
    layer.weight.data = torch.tensor(np.stack([-GAINS, GAINS]))
    return with_probabilities(layer)


def model(env):
    a2c = A2C("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": []})
    a2c.policy.action_net.weight.data = module(env).expert.weight.data
    return with_probabilities(a2c)


@pytest.mark.parametrize(
    "make_expert, views",
    [
        (lambda env: remote(lean), {}),
        (lambda env: remote(lambda obs: lean(env.unwrapped.state)), {}),
        (lambda env: lean, {"expert_obs": lambda env: lambda obs: np.float32(env.unwrapped.state)}),
        (module, {}),
        (model, {}),
    ],
)
def test_the_labels_are_those_of_the_plain_function(make_expert, views):
    wanted, dataset = labelled(lambda env: lean), labelled(make_expert, **views)
    assert same_data(wanted, dataset) and np.ptp(dataset.weights) > 0


def locked(function):
    """The function in a closure that cannot be copied."""
    lock = threading.Lock()

    def call(obs):
        with lock:
            return function(obs)

    return call


@pytest.mark.parametrize(
    "make_expert, views",
    [
        (lambda env: locked(lambda obs: lean(env.unwrapped.state)), {}),
        (lambda env: lean, {"expert_obs": lambda env: locked(lambda obs: np.float32(env.unwrapped.state))}),
    ],
)
def test_an_expert_that_cannot_be_kept_from_reading_the_real_env_is_refused(make_expert, views):
    with pytest.raises(ValueError, match="goes on reading the env itself"):
        labelled(make_expert, **views)


def test_an_expert_may_read_what_the_real_env_never_changes():
    dataset = labelled(lambda env: locked(lambda obs: lean(obs) % env.action_space.n))
    assert same_data(labelled(lambda env: lean), dataset)


class Counting(Policy):
    def reset(self, seed=None):
        self.seen = 0

    def act(self, observations):
        self.seen += 1
        return np.array([self.seen % 2])


def test_a_policys_own_memory_does_not_hear_the_roll_outs():
    env = gym.make("CartPole-v1")
    policy = Counting(env.observation_space, env.action_space)
    labelled(lambda env: policy)
    assert policy.seen == 12


@pytest.mark.parametrize("name", ["Pendulum-v1", "imitation_envs/KartRacing-v0"])
def test_clipping_warns_once_and_counts_only_the_steps_played(name):
    env = DAggerWrapper(gym.make(name), lambda obs: [2.5])
    with pytest.warns(UserWarning, match="clipped") as heard:
        run = aggrevate(env, Ridge(), **FEW | {"rollout_horizon": 3})
    assert sum("clipped" in str(warning.message) for warning in heard) == 1 and run.history[-1]["clipped"] == 12
