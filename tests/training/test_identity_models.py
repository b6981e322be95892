"""A torch or SB3 model is known by its layers as a learner, and by its weights as an expert."""

import gymnasium as gym
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from imitation_envs.training.checkpoint.identity import classes_in, describe_env, fingerprint
from imitation_envs.training.checkpoint.identity.description import describe


class Student(nn.Module):
    def __init__(self, width, dropout=0.0):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, width), nn.Dropout(dropout), nn.Linear(width, 2))

    def forward(self, observations):
        return self.layers(observations)


def ppo(width):
    return PPO("MlpPolicy", gym.make("CartPole-v1"), policy_kwargs={"net_arch": [width]}, seed=0)


def seeded_student(width):
    torch.manual_seed(0)
    return Student(width)


@pytest.mark.parametrize("make", [ppo, seeded_student])
def test_training_changes_an_expert_and_not_a_learner(make):
    model = make(8)
    as_learner, as_expert = describe({"learner": model}), fingerprint(lambda obs: model(obs))
    assert fingerprint(model) == fingerprint(make(8))
    with torch.no_grad():
        next(getattr(model, "policy", model).eval().parameters()).add_(1)
    assert describe({"learner": model}) == as_learner != describe({"learner": make(16)})
    assert fingerprint(lambda obs: model(obs)) != as_expert


def test_a_layers_setting_counts_and_its_classes_are_trusted():
    assert describe({"learner": Student(8)}) != describe({"learner": Student(8, dropout=0.5)})
    assert {Student, nn.Dropout} <= set(classes_in(Student(8)))


def test_a_normalized_vec_env_stays_the_same_as_it_plays():
    env = VecNormalize(make_vec_env("CartPole-v1", 2))
    before = describe_env(env)
    env.reset()
    for _ in range(30):
        env.step([0, 0])
    env.training = False
    assert describe_env(env) == before != describe_env(VecNormalize(make_vec_env("CartPole-v1", 2), clip_obs=1.0))
