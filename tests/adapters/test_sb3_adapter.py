"""SB3's `VecNormalize` and frame stacks, seen through."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize, VecTransposeImage

from imitation_envs import evaluate
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.spaces.nested import split
from imitation_envs.spaces.normalizer import Normalizer
from imitation_envs.wrappers import SB3DAggerWrapper
from toys import Clock, Draws, drive


def draws(space):
    def make():
        env = gym.Wrapper(Draws(space(), spaces.Discrete(2), lambda obs: 0))
        env.observation_space = space()  # for VecNormalize to write over
        return env

    return make


def picture():
    return spaces.Box(0, 255, (2, 5, 6), np.uint8)


def scene():
    return spaces.Dict(state=spaces.Box(-50, 50, (2,)), picture=picture(), field=spaces.Box(-0.5, 0.5, (2, 2, 2)))


@pytest.mark.parametrize(
    ("space", "settings", "stacks", "base"),
    [
        (scene, {}, [], DummyVecEnv),
        (scene, {}, [], lambda makers: SubprocVecEnv(makers, "fork")),
        (scene, {"norm_obs_keys": ["state"]}, ["first"], DummyVecEnv),
        (scene, {"norm_obs": False}, ["last"], DummyVecEnv),
        (picture, {}, ["last"], DummyVecEnv),
        (picture, {}, ["first", "first"], DummyVecEnv),
    ],
)
def test_vec_normalize_changes_nothing_that_the_adapter_holds(space, settings, stacks, base):
    adapters = []
    for normalise in (lambda env: VecNormalize(env, clip_obs=0.5, **settings), lambda env: env):
        env = normalise(base([draws(space)] * 2))
        for order in stacks:
            env = VecFrameStack(env, 2, order)
        adapters.append(adapt_env(env))
        adapters[-1].reset(0)
    ours, plain = adapters
    assert ours.observation_space == plain.observation_space
    for _ in range(12):
        seen, *_ = ours.step(np.zeros(2, int))
        plain.step(np.zeros(2, int))
        np.testing.assert_equal((ours.obs, ours.next_obs, ours.reward), (plain.obs, plain.next_obs, plain.reward))
    if len(stacks) < 2 and (normalizer := Normalizer.of(ours.vec_normalize, ours.observation_space)):
        newest = (0, *[-1] * 3)  # older frames were scaled by older statistics
        for again, part in zip(*(split(ours.raw_space, batch) for batch in (normalizer(ours.obs), seen))):
            assert again[newest[: part.ndim]] == pytest.approx(part[newest[: part.ndim]], abs=1e-5)
    ours.env.close(), plain.env.close()


def test_a_vec_normalize_outside_leaves_the_datasets_space_alone():
    env = SB3DAggerWrapper(DummyVecEnv([draws(scene)]), lambda obs: 0)
    drive(VecNormalize(env), 2)
    assert env.dataset.observation_space == scene()


def test_statistics_of_transposed_images_fit_the_plain_env():
    space = spaces.Box(0, 255, (5, 7, 3), np.uint8)
    env = VecNormalize(VecTransposeImage(DummyVecEnv([draws(lambda: space)] * 2)))
    drive(env, 3)
    raw = env.get_original_obs()
    normalizer = Normalizer.of(env, space)
    np.testing.assert_allclose(normalizer(raw.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2), env.normalize_obs(raw))


def test_a_model_on_the_wrapper_sees_the_learners_view_and_not_the_teachers_statistics():
    inner = VecNormalize(DummyVecEnv([Clock] * 2))
    env = SB3DAggerWrapper(inner, lambda obs: 1, learner_obs=[0])
    model = PPO("MlpPolicy", env, n_steps=8, batch_size=16, n_epochs=1, seed=0).learn(16)
    assert model.observation_space.shape == (1,) and model.get_vec_normalize_env() is None
    assert np.array_equal(np.sort(model.rollout_buffer.observations, 0), np.sort(env.dataset.observations, 0))
    assert evaluate(lambda obs: 1, env, episodes=2).mean_return == 5
