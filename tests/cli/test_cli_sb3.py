"""SB3 and sb3-contrib models on the command line."""

import importlib
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from commands import CART, SMALL, labels_of

from imitation_envs import load_policy


def test_an_sb3_learner_is_fine_tuned_and_its_file_teaches(run, refusal):
    tuned = run(f"train {CART} {SMALL} --learner ppo --fine-tune 200 --out ppo")
    assert Path(tuned["policy"]) == Path("ppo/fine-tuned-200/policy.zip") and Path(tuned["clone"]["policy"]).exists()
    file = "ppo/fine-tuned-200/sb3-model.zip"
    assert "--trust" in refusal(f"evaluate CartPole-v1 --policy {file}")
    assert run(f"evaluate CartPole-v1 --policy {file} --trust --episodes 1")["returns"] == tuned["returns"]
    taught = labels_of(run(f"train {CART} {SMALL} --expert {file} --trust"))
    assert np.array_equal(load_policy(tuned["policy"]).predict(taught.observations)[0], taught.expert_actions)


WATCHED = """
import gymnasium as gym
from stable_baselines3 import PPO

models = []

def normalised():
    return gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))

def ppo(env):
    models.append(PPO("MlpPolicy", env, n_steps=64, seed=0))
    return models[-1]
"""


@pytest.mark.parametrize(("view", "entries"), [("", [0, 1, 2, 3]), ("--learner-obs 2:", [2, 3])])
def test_fine_tuning_sees_the_env_as_the_clone_did(run, view, entries):
    Path("watched.py").write_text(WATCHED)
    learner = f"--learner watched:ppo {view} --fine-tune 200"
    tuned = run(f"train watched:normalised --expert mine:balance {learner} {SMALL} --out run")
    assert run(f"evaluate watched:normalised --policy {tuned['policy']} --episodes 1")["returns"] == tuned["returns"]
    command = "evaluate watched:normalised --policy run/fine-tuned-200/sb3-model.zip --trust --episodes 1"
    assert run(command)["returns"] == tuned["returns"]

    (env,) = sys.modules["watched"].models[-1].get_env().envs
    seen, _ = env.reset(seed=0)
    raw, _ = gym.make("CartPole-v1").reset(seed=0)
    with np.load("run/normalizer.npz") as statistics:
        normalised = (raw - statistics["0.mean"][0]) / np.sqrt(statistics["0.var"][0])
    assert seen == pytest.approx(normalised[entries], abs=1e-4)


def test_compare_trains_copies_of_a_ready_made_model(run):
    Path("ready.py").write_text('from stable_baselines3 import PPO\nmodel = PPO("MlpPolicy", "CartPole-v1")\n')
    model = importlib.import_module("ready").model
    before = model.policy.parameters_to_vector()
    sizes = "--seeds 1 --max-labels 50 --episodes 1 --workers 1"
    run(f"compare CartPole-v1 --expert mine:balance --learner ready:model --algorithms dagger {sizes}")
    assert np.array_equal(model.policy.parameters_to_vector(), before)


def test_an_sb3_expert_gets_the_input_that_it_was_trained_on(run, refusal):
    from stable_baselines3 import A2C
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    env = VecNormalize(make_vec_env("Pendulum-v1", seed=0))
    model = A2C("MlpPolicy", env, seed=0).learn(50)
    model.save("model.zip")
    env.save("statistics.pkl")
    command = f"train Pendulum-v1 --expert model.zip --trust --learner linear {SMALL}"
    assert "--vec-normalize" in refusal(command)
    taught = labels_of(run(f"{command} --vec-normalize statistics.pkl"))
    wanted, _ = model.predict(env.normalize_obs(taught.observations), deterministic=True)
    assert taught.expert_actions == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "policy", "env_id", "keywords"),
    [
        ("A2C", "MlpPolicy", "CartPole-v1", {}),
        ("PPO", "MlpPolicy", "Pendulum-v1", {"use_sde": True}),
        ("DQN", "MlpPolicy", "CartPole-v1", {}),
        ("SAC", "MlpPolicy", "Pendulum-v1", {"use_sde": True}),
        ("TD3", "MlpPolicy", "Pendulum-v1", {}),
        ("DDPG", "MlpPolicy", "Pendulum-v1", {}),
        ("ARS", "LinearPolicy", "Pendulum-v1", {"zero_policy": False}),
        ("ARS", "MlpPolicy", "CartPole-v1", {"zero_policy": False}),
        ("CrossQ", "MlpPolicy", "Pendulum-v1", {}),
        ("TQC", "MlpPolicy", "Pendulum-v1", {}),
        ("QRDQN", "MlpPolicy", "CartPole-v1", {}),
        ("TRPO", "MlpPolicy", "CartPole-v1", {}),
        ("RecurrentPPO", "MlpLstmPolicy", "Pendulum-v1", {}),
        ("MaskablePPO", "MlpPolicy", "CartPole-v1", {}),
    ],
)
def test_the_file_of_every_algorithm_acts_as_its_model(run, algorithm, policy, env_id, keywords):
    import sb3_contrib
    import stable_baselines3

    kind = getattr(stable_baselines3, algorithm, None) or getattr(sb3_contrib, algorithm)
    small = {} if policy == "LinearPolicy" else {"net_arch": [8]}
    model = kind(policy, env_id, seed=0, policy_kwargs=small, **keywords)
    model.save("model.zip")
    env, state, total = gym.make(env_id, max_episode_steps=8), None, 0.0
    obs, _ = env.reset(seed=0)
    for _ in range(8):
        action, state = model.predict(obs, state, deterministic=True)
        obs, reward, *_ = env.step(action)
        total += reward
    result = run(f"evaluate {env_id} max_episode_steps=8 --policy model.zip --trust --episodes 1")
    assert result["returns"] == pytest.approx([total])


@pytest.mark.parametrize(
    ("env", "learner"),
    [
        ("CartPole-v1 --expert mine:balance", "RecurrentPPO"),
        ("CartPole-v1 --expert mine:balance", "maskable_ppo --learner-obs 2:4"),
        ("CartPole-v1 --expert mine:balance", "qrdqn --history 2"),
        ("kart max_episode_steps=20", "tqc"),
    ],
)
def test_sb3_contribs_models_are_learners(run, env, learner):
    result = run(f"train {env} --learner {learner} --rounds 1 --steps-per-round 20 --eval-episodes 0 --test-episodes 0")
    dataset, policy = labels_of(result), load_policy(result["policy"])
    chosen = np.array([policy(obs) for obs in dataset.observations])
    assert np.mean(abs(chosen - dataset.expert_actions) < 0.2) >= 0.8


def test_a_teachers_probabilities_are_stored_for_distillation(run):
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", "CartPole-v1", seed=0)
    model.save("teacher.zip")
    dataset = labels_of(run(f"train CartPole-v1 --expert teacher.zip --trust --distil --learner linear {SMALL}"))
    chances = model.policy.get_distribution(model.policy.obs_to_tensor(dataset.observations)[0]).distribution.probs
    assert dataset.probabilities == pytest.approx(chances.detach().numpy(), abs=1e-6)


def test_a_file_that_was_trained_on_stacked_frames_gets_them(run):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    env = VecFrameStack(make_vec_env("Pendulum-v1", seed=0), 3)
    model = PPO("MlpPolicy", env, seed=0)
    model.save("model.zip")
    env.seed(0)
    obs, total = env.reset(), 0.0
    for _ in range(8):
        obs, reward, *_ = env.step(model.predict(obs, deterministic=True)[0])
        total += reward[0]
    result = run("evaluate Pendulum-v1 max_episode_steps=8 --policy model.zip --trust --episodes 1")
    assert result["returns"] == pytest.approx([total], rel=1e-6)
