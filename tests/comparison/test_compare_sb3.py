"""`compare` with learners that train in place."""

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import classic
from imitation_envs import compare

SMALL = {"seeds": 1, "rounds": 1, "steps_per_round": 100, "eval_episodes": 0, "episodes": 2, "workers": 1}


def cartpole():
    return gym.make("CartPole-v1", max_episode_steps=50)


def test_each_run_trains_a_copy_of_the_model():
    model = PPO("MlpPolicy", VecNormalize(DummyVecEnv([cartpole])), seed=0)
    before = torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().clone()
    cloning, dagger = compare(cartpole, classic.EXPERTS["CartPole-v1"], model, **SMALL).records
    assert cloning["loss"] == dagger["loss"] < 0.3  # the first round is the same in both
    assert torch.equal(before, torch.nn.utils.parameters_to_vector(model.policy.parameters()))


def test_a_function_makes_the_learner_for_a_vec_env():
    def make_env():
        return DummyVecEnv([cartpole] * 2)

    result = compare(make_env, classic.EXPERTS["CartPole-v1"], lambda env: PPO("MlpPolicy", env), **SMALL)
    assert [(record["labels"], record["expert_test_return"]) for record in result.records] == [(100, 50)] * 2
