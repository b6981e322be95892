"""Learners, experts and envs on a GPU. Without one, all of these skip."""

import json
import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import QRDQN, TQC, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, TD3
from torch import nn

from classic import EXPERTS
from cue import Cue, knows_the_cue
from imitation_envs import evaluate
from imitation_envs.algorithms import fine_tune
from imitation_envs.experts import batched
from imitation_envs.learning import History, TorchLearner
from imitation_envs.wrappers import DAggerWrapper, VectorDAggerWrapper

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
GOOD = {"CartPole-v1": 450, "Pendulum-v1": -300}


def cartpole(**settings):
    return DAggerWrapper(gym.make("CartPole-v1"), EXPERTS["CartPole-v1"], **settings)


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2)).cuda()


def acts_without_a_gpu(policy, observation, folder):
    """The action of the saved policy, in a process that sees no GPU."""
    policy.save(folder / "policy")
    program = f"""
import numpy, imitation_envs
policy = imitation_envs.load_policy({str(folder / "policy")!r})
print(numpy.array(policy(numpy.float32({observation.tolist()}))).tolist())
"""
    variables = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return np.array(json.loads(subprocess.check_output([sys.executable, "-c", program], env=variables)))


@pytest.mark.parametrize(
    ("kind", "task"),
    [
        *((kind, "CartPole-v1") for kind in (PPO, DQN, QRDQN, RecurrentPPO)),
        *((kind, "Pendulum-v1") for kind in (PPO, SAC, TD3, TQC)),
    ],
)
def test_an_sb3_model_learns_there_and_its_policy_opens_anywhere(kind, task, tmp_path):
    model = kind("MlpLstmPolicy" if kind is RecurrentPPO else "MlpPolicy", task, device="cuda", seed=0)
    policy = DAggerWrapper(gym.make(task), EXPERTS[task]).learn(model, max_labels=1000, seed=0).policy
    assert all(parameter.is_cuda for parameter in model.policy.parameters())
    assert evaluate(model, gym.make(task), episodes=5, seed=0).mean_return > GOOD[task]
    observation, _ = gym.make(task).reset(seed=0)
    expected = model.predict(observation, deterministic=True)[0]
    np.testing.assert_allclose(acts_without_a_gpu(policy, observation, tmp_path), expected, atol=1e-3)


def test_a_module_learns_there_and_leaves_the_users_random_numbers_alone():
    module = network()
    before = torch.cuda.get_rng_state()
    cartpole().learn(module, max_labels=600, seed=0)
    assert module[0].weight.is_cuda and torch.equal(torch.cuda.get_rng_state(), before)
    assert evaluate(module, gym.make("CartPole-v1"), episodes=5, seed=0).mean_return > GOOD["CartPole-v1"]


def test_students_with_a_memory():
    learner = TorchLearner(recurrent=True, device="cuda")
    policy = DAggerWrapper(Cue(), knows_the_cue).learn(learner, max_labels=500, seed=0).policy
    assert next(learner.network.parameters()).is_cuda
    assert evaluate(policy, Cue(), episodes=50, seed=0).mean_return == 1
    policy = cartpole(learner_obs=[0, 2]).learn(History(TorchLearner(device="cuda")), max_labels=1000, seed=0).policy
    assert evaluate(policy, cartpole(learner_obs=[0, 2]), episodes=5, seed=0).mean_return > GOOD["CartPole-v1"]


@pytest.mark.parametrize("is_sb3", [False, True])
def test_a_cnn_learns_there_and_exports(is_sb3, tmp_path):
    from exported import Exported

    kart = gym.make("imitation_envs/KartRacing-v0", obs_type="pixels", obs_size=(48, 48))
    learner = PPO("CnnPolicy", kart, device="cuda", seed=0) if is_sb3 else TorchLearner(device="cuda")
    policy = DAggerWrapper(kart).learn(learner, max_labels=2000, seed=0).policy
    assert evaluate(policy, kart, episodes=2, seed=0).metrics["falls"] <= 1
    policy.export(tmp_path / "policy.onnx")
    observation, _ = kart.reset(seed=0)
    (actions,) = Exported(tmp_path / "policy.onnx", 1).step(obs=observation[None]).values()
    np.testing.assert_allclose(actions[0], policy(observation), atol=1e-2)  # a GPU's convolutions round to TF32


def test_a_stopped_run_ends_as_a_whole_one(tmp_path):
    sizes = {"rounds": 3, "steps_per_round": 200, "seed": 0}

    def weights(**options):
        learner = TorchLearner(device="cuda")
        DAggerWrapper(gym.make("imitation_envs/KartRacing-v0")).learn(learner, **sizes, **options)
        return list(learner.network.parameters())

    weights(checkpoint=tmp_path, callback=lambda run: False)
    assert all(map(torch.equal, weights(), weights(checkpoint=tmp_path)))


def test_an_expert_and_a_student_go_to_workers():
    teacher = PPO("MlpPolicy", "CartPole-v1", device="cuda:0", seed=0)
    cartpole().learn(teacher, max_labels=400, seed=0)
    env = DAggerWrapper(gym.make("CartPole-v1"), teacher)
    env.learn(TorchLearner(recurrent=True, device="cuda"), rounds=2, steps_per_round=200, workers=2, seed=0)
    answers = teacher.predict(np.asarray(env.dataset.observations), deterministic=True)[0]
    assert len(answers) == 400 and np.mean(answers == env.dataset.expert_actions) > 0.99


def test_an_env_and_an_expert_get_tensors_on_the_envs_device():
    @batched
    def expert(observations):
        assert observations.is_cuda
        return (observations[:, 2] + observations[:, 3] > 0).long()

    def poles():
        return gym.make_vec("CartPole-v1", 4, "sync")

    on_gpu = VectorDAggerWrapper(gym.wrappers.vector.NumpyToTorch(poles(), "cuda"), expert)
    plain = VectorDAggerWrapper(poles(), lambda obs: int(obs[2] + obs[3] > 0))
    for env in (on_gpu, plain):
        env.learn(rounds=2, steps_per_round=200, seed=0)
    assert on_gpu.reset(seed=0)[0].is_cuda
    assert np.array_equal(on_gpu.dataset.observations, plain.dataset.observations)
    assert np.array_equal(on_gpu.dataset.expert_actions, plain.dataset.expert_actions)


@pytest.mark.parametrize(("kind", "task"), [(PPO, "Pendulum-v1"), (SAC, "Pendulum-v1"), (DQN, "CartPole-v1")])
def test_fine_tuning_keeps_a_clone_good(kind, task):
    model = kind("MlpPolicy", task, device="cuda", seed=0)
    DAggerWrapper(gym.make(task), EXPERTS[task]).learn(model, max_labels=1000, seed=0)
    fine_tune(model, 1200)
    assert model._n_updates > 0
    assert evaluate(model, gym.make(task), episodes=5, seed=0).mean_return > GOOD[task]
