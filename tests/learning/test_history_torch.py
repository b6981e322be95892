"""History round torch modules and SB3 models, and the defaults with and without torch."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import FlattenObservation, FrameStackObservation, TransformObservation
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

import classic
import outside
from imitation_envs import evaluate, load_policy
from imitation_envs.experts import privileged
from imitation_envs.learning import History, SB3Learner, TorchLearner
from imitation_envs.wrappers import DAggerWrapper

QUIET = {"seed": 0, "eval_episodes": 0, "progress": False}


def blind_pole():
    pole = gym.make("CartPole-v1")
    return TransformObservation(pole, lambda obs: obs[::2], gym.spaces.Box(-5, 5, (2,)))


def blind_wrapper():
    return DAggerWrapper(gym.make("CartPole-v1"), classic.cartpole, learner_obs=lambda obs: obs[::2])


LEARNERS = {
    "module": lambda: torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2)),
    "FrameStackObservation": lambda: PPO("MlpPolicy", FrameStackObservation(blind_pole(), 4)),
    "VecFrameStack": lambda: PPO("MlpPolicy", VecFrameStack(DummyVecEnv([blind_pole]), 4)),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_a_network_for_stacked_frames_learns_velocities_from_positions(name, tmp_path):
    torch.manual_seed(0)
    env = blind_wrapper()
    env.learn(History(LEARNERS[name]()), max_labels=300, **QUIET).policy.save(tmp_path / "policy")
    assert (
        evaluate(load_policy(tmp_path / "policy"), env, episodes=2, seed=9).mean_return > 120
    )  # with one frame, about 40


def test_a_model_for_single_frames_is_refused_with_the_shape_that_it_needs():
    with pytest.raises(ValueError, match=r"History\(steps=4\) gives inputs of shape \(8,\)"):
        blind_wrapper().learn(History(PPO("MlpPolicy", blind_pole())), **QUIET)


def test_a_cnn_gets_the_frames_that_vec_frame_stack_would_give_it():
    def kart():
        return gym.make("imitation_envs/KartRacing-v0", obs_type="pixels", obs_size=(36, 40))

    stacked = VecFrameStack(DummyVecEnv([kart]), 2)
    model = PPO("CnnPolicy", stacked, n_steps=64)
    learner = History(SB3Learner(model, min_steps=5, epochs=0, batch_size=8), steps=2)
    policy = DAggerWrapper(kart()).learn(learner, rounds=1, steps_per_round=100, **QUIET).policy
    policy(stacked.reset()[0, ..., 3:])
    frames = stacked.step(np.ones((1, 1)))[0][0]
    np.testing.assert_allclose(policy(frames[..., 3:]), model.predict(frames, deterministic=True)[0], atol=1e-5)


def small_frames():
    space = gym.spaces.Box(0, 255, (2, 3, 3), np.uint8)
    return TransformObservation(
        blind_pole(), lambda obs: np.resize(99 + 300 * obs, space.shape).astype(np.uint8), space
    )


@pytest.mark.parametrize(
    ("plain", "stack"),
    [
        (blind_pole, lambda env: VecFrameStack(DummyVecEnv([lambda: env]), 4)),
        (blind_pole, lambda env: FrameStackObservation(env, 4, padding_type="zero")),
        (blind_pole, lambda env: FrameStackObservation(env, 4)),
        (small_frames, lambda env: FlattenObservation(FrameStackObservation(env, 4))),
        (small_frames, lambda env: VecFrameStack(DummyVecEnv([lambda: FlattenObservation(env)]), 4)),
    ],
)
def test_the_model_acts_in_its_own_env_as_the_policy_does(plain, stack, tmp_path):
    model, env = PPO("MlpPolicy", stack(plain()), device="cpu"), plain()
    teacher = privileged(lambda pole: classic.cartpole(pole.state))
    DAggerWrapper(env, teacher).learn(History(model), max_labels=100, **QUIET).policy.save(tmp_path / "policy")
    policy = load_policy(tmp_path / "policy")
    for seed in range(10):
        model.env.seed(seed)
        stacked, (obs, _) = model.env.reset(), env.reset(seed=seed)
        policy.reset()
        for _ in range(5):
            actions, _ = model.predict(stacked, deterministic=True)
            assert policy(obs) == actions[0]
            stacked, obs = model.env.step(actions)[0], env.step(actions[0])[0]


def test_zeros_before_an_episode_are_exported_too(tmp_path):
    pytest.importorskip("onnxruntime")  # with which the export checks itself against the policy
    model = PPO("MlpPolicy", VecFrameStack(DummyVecEnv([lambda: gym.make("Pendulum-v1")]), 3), device="cpu")
    policy = (
        DAggerWrapper(gym.make("Pendulum-v1"), classic.pendulum).learn(History(model, 3), max_labels=50, **QUIET).policy
    )
    policy.export(tmp_path / "policy.onnx")
    assert policy.stacker.zero_padding and (tmp_path / "policy.onnx").exists()


def test_a_flat_model_for_nested_frames_is_refused():
    model = PPO("MlpPolicy", VecFrameStack(DummyVecEnv([lambda: FlattenObservation(gym.make("Blackjack-v1"))]), 4))
    with pytest.raises(ValueError, match=r"round FlattenObservation\(env\)"):
        DAggerWrapper(gym.make("Blackjack-v1"), lambda obs: 0).learn(History(model), **QUIET)


def test_a_recurrent_student_keeps_its_own_memory_beside_the_window():
    learner = History(TorchLearner(recurrent=True, min_steps=3, epochs=0), steps=2)
    policy = blind_wrapper().learn(learner, rounds=2, steps_per_round=30, **QUIET).policy
    _, state = policy.predict(np.float32([0.1, 0.02]))
    assert len(state) == 3 + len(policy.inner.initial_state(1))
    assert all(part.any() for part in state)


@pytest.mark.filterwarnings("ignore:.*clipped")
def test_ppo_runs_like_the_cheetahs_expert_after_a_third_of_1500_labels():
    env = DAggerWrapper(outside.make_body("HalfCheetah"), outside.expert("HalfCheetah"))
    assert outside.reaches("HalfCheetah", env.learn(PPO("MlpPolicy", env), max_labels=500, **QUIET).policy, episodes=2)


def test_the_default_learner_needs_no_other_framework():
    code = """if True:
        import sys, gymnasium as gym
        from imitation_envs.wrappers import DAggerWrapper
        DAggerWrapper(gym.make("CartPole-v1"), lambda obs: 0).learn(max_labels=4, eval_episodes=0, progress=False)
        assert not {"torch", "sklearn"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)
