"""What goes to a worker arrives whole (views, SB3 experts, tensors on a GPU), and no worker outlives its parent."""

import os
import pickle
import subprocess
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from imitation_envs.experts import with_probabilities
from imitation_envs.training.workers import serialization
from imitation_envs.wrappers import DAggerWrapper


def first_label(labeller):
    adapter, expert = labeller.adapter, labeller.expert_adapter
    adapter.reset(0)
    labels = adapter.actions.blank(1)
    expert.label(adapter.everyone, labels, adapter.nobody.copy())
    return [np.ravel(part).tolist() for part in (adapter.obs, adapter.expert_obs, labels, expert.probabilities)]


def cartpole():
    return gym.make("CartPole-v1")


@pytest.mark.parametrize("factory", [None, cartpole])
def test_views_go_along_and_read_the_workers_own_env(factory):
    inner = cartpole()
    inner.reset(seed=1)
    env = DAggerWrapper(
        inner, lambda obs: int(obs[0] > 0), learner_obs=[0, 1], expert_obs=lambda obs: inner.unwrapped.state[2:]
    )
    sent = first_label(serialization.unpack(serialization.pack(env.labeller, factory)))
    assert sent == first_label(env.labeller) and len(sent[0]) == len(sent[1]) == 2


def test_a_factorys_wrapper_must_have_the_same_views():
    env = DAggerWrapper(cartpole(), lambda obs: 0, expert_obs=[2, 3])
    with pytest.raises(ValueError, match="give the expert the same view"):
        serialization.unpack(serialization.pack(env.labeller, lambda: DAggerWrapper(cartpole(), lambda obs: 0)))


def test_an_sb3_expert_goes_without_its_own_env_but_with_its_statistics_and_frame_stack():
    own = VecFrameStack(VecNormalize(DummyVecEnv([cartpole])), 2)
    model = A2C("MlpPolicy", own, seed=0).learn(20)
    own.unwrapped.lock = threading.Lock()
    env = DAggerWrapper(cartpole(), with_probabilities(model))
    assert first_label(serialization.unpack(serialization.pack(env.labeller, None))) == first_label(env.labeller)
    assert model.get_env() is own


class OnGpu(torch.nn.Parameter):
    """Stands in for a parameter on a GPU that the reader does not have."""

    device = torch.device("cuda:99")

    def __reduce_ex__(self, protocol):
        raise RuntimeError("Attempting to deserialize object on a CUDA device")


def test_tensors_of_a_gpu_that_the_worker_lacks_arrive_on_its_cpu():
    layer = torch.nn.Linear(2, 1, bias=False)
    layer.weight = OnGpu(torch.tensor([[1.0, 2.0]]))
    layer.place = OnGpu.device
    arrived = pickle.loads(serialization.dumps(layer))
    assert type(arrived.weight) is torch.nn.Parameter and arrived.place == torch.device("cpu")
    assert arrived(torch.ones(2, device=arrived.place)).item() == 3


def test_a_worker_ends_with_its_parent_although_getppid_names_that_for_ever(tmp_path):
    """As on Windows. The worker holds the parent's output open, so `run` returns only once it has ended."""
    (tmp_path / "sitecustomize.py").write_text("import os; parent = os.getppid(); os.getppid = lambda: parent")
    program = """
import os
from imitation_envs.training.workers.local import LocalWorker
worker = LocalWorker(1)
try:
    worker.submit(None)()
except AttributeError:
    print("the worker runs", flush=True)
os._exit(1)
"""
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    result = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, text=True, timeout=120)
    assert result.stdout == "the worker runs\n"


@pytest.mark.filterwarnings("ignore:NormalizeObservation")
def test_a_factorys_env_is_given_the_statistics_of_ours():
    def make():
        return gym.wrappers.NormalizeObservation(cartpole())

    inner = make()
    inner.obs_rms.update(np.random.default_rng(0).normal(3, 2, (500, 4)))
    env = DAggerWrapper(inner, lambda obs: 0)
    assert first_label(serialization.unpack(serialization.pack(env.labeller, make))) == first_label(env.labeller)
