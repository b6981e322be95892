"""Torch learners and tensor envs on the command line."""

import shlex
from pathlib import Path

import pytest
from commands import CART, SMALL, labels_of

from imitation_envs import load_policy
from imitation_envs.cli import main

torch = pytest.importorskip("torch")

NETS = """
import gymnasium as gym
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 2)

    def forward(self, obs):
        return self.layer(obs)

made = []

def simulator(num_envs):
    made.append(num_envs)
    return gym.wrappers.vector.NumpyToTorch(gym.make_vec("CartPole-v1", num_envs, "sync", max_episode_steps=20))

def lean(obs):
    return torch.gt(obs[2], 0).long()
"""


@pytest.fixture(autouse=True)
def nets(folder):
    Path("models").mkdir()
    Path("models/nets.py").write_text(NETS)


def test_a_module_of_the_users_is_trained_and_loaded_only_with_trust(run, refusal, capfd):
    assert main(shlex.split(f"train {CART} {SMALL} --learner models/nets.py:Net --out run")) == 0
    printed = capfd.readouterr().out.splitlines()[-1].removeprefix("See it: imitation-envs watch")
    assert "--trust" in refusal("evaluate CartPole-v1 --policy run")
    again = run(f"train {CART} {SMALL} --learner models/nets.py:Net --out run")
    assert run(f"evaluate {printed} --episodes 1")["returns"] == again["returns"]


def test_the_recurrent_learner_has_a_memory(run):
    trained = run(f"train {CART} --learner recurrent --learner-obs 0,2 --rounds 1 --steps-per-round 20 --out run")
    assert load_policy(trained["policy"]).initial_state(1)
    assert run("evaluate CartPole-v1 --policy run")["returns"] == trained["returns"]


def test_a_batched_tensor_env_is_made_once(run):
    result = run(f"train models/nets.py:simulator --num-envs 3 --expert models/nets.py:lean --learner linear {SMALL}")
    import nets

    dataset = labels_of(result)
    assert nets.made == [3] and len(dataset) >= 100
    assert (dataset.expert_actions == (dataset.observations[:, 2] > 0)).all()
