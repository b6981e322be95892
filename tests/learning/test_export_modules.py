"""torch modules and SB3 models in ONNX files, memory included."""

import gymnasium as gym
import pytest
import torch
from sb3_contrib import RecurrentPPO

import classic
from exported import assert_plays_alike
from file_samples import MIXED, STATE, TORQUES, draw, sb3_policy
from imitation_envs.learning import SB3Learner, TorchLearner
from imitation_envs.learning.torch.policy import module_policy
from imitation_envs.wrappers import DAggerWrapper

pytest.importorskip("onnxscript", reason="needs the onnx extra")
QUICK = {"rounds": 1, "steps_per_round": 40, "eval_episodes": 0, "seed": 0, "progress": False}


def check(policy, steps, tmp_path):
    space = policy.observation_space
    policy.export(tmp_path / "policy.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["policy.onnx"]
    assert __file__.encode() not in (tmp_path / "policy.onnx").read_bytes()
    return assert_plays_alike(
        policy, tmp_path / "policy.onnx", lambda rows: [draw(space, rows, seed=step) for step in range(steps)]
    )


def pendulum():
    return DAggerWrapper(gym.make("Pendulum-v1", max_episode_steps=10), classic.pendulum)


def test_the_default_recurrent_student(tmp_path):
    exported = check(pendulum().learn(TorchLearner(recurrent=True), **QUICK).policy, 200, tmp_path)
    assert exported.inputs[:3] == ["obs", "h_in", "c_in"] and exported.outputs[:3] == ["actions", "h_out", "c_out"]


def test_recurrent_ppo(tmp_path):
    model = RecurrentPPO("MlpLstmPolicy", "Pendulum-v1", policy_kwargs={"lstm_hidden_size": 8, "net_arch": []}, seed=0)
    policy = pendulum().learn(SB3Learner(model, epochs=1, min_steps=3), **QUICK).policy
    assert check(policy, 200, tmp_path).inputs == ["obs", "h_in", "c_in"]


def test_an_sb3_model_of_an_image_and_more_under_vecnormalize(tmp_path):
    assert check(sb3_policy("SAC", "MultiInput", normalize=True), 3, tmp_path).inputs == list(MIXED)


class Branching(torch.nn.Module):
    def forward(self, observations):
        return observations[:, :2] if observations.sum() > 0 else observations[:, 2:]


def test_a_module_that_torch_cannot_export_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"cannot export .* torch cannot export its Branching"):
        module_policy(Branching(), STATE, TORQUES).export(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())
