"""A bare torch module as the expert, and experts on an env that speaks tensors."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from asking import Masked, play
from imitation_envs.experts import Answer, Expert, batched, remote, with_probabilities
from toys import Clock, Draws, uneven

UNIT = spaces.Box(-1, 1, (2,))


def constant(*outputs):
    module = nn.Linear(2, len(outputs))
    module.weight.data.zero_()
    module.bias.data = torch.tensor(outputs)
    return module


@pytest.mark.parametrize(
    "space, outputs, label",
    [
        (UNIT, [0.5, -0.25], [0.5, -0.25]),
        (spaces.Discrete(3, start=-1), [2.0, 1, 0], -1),
        (spaces.MultiDiscrete([2, 2]), [0.0, 1, 1, 0], [1, 0]),
        (spaces.MultiBinary(2), [-1.0, 1], [0, 1]),
        (spaces.Tuple([spaces.Box(-1, 1, ()), spaces.Discrete(2)]), [0.5, 0, 1], (0.5, 1)),
    ],
)
def test_a_module_outputs_values_or_logits(space, outputs, label):
    module = nn.Sequential(constant(*outputs), nn.Dropout(0.9))
    assert play(module, Draws(UNIT, space, None), 1, step=False)[0].labels.tolist() == [label]
    assert module.training


def test_a_modules_bad_outputs_are_not_hidden():
    with pytest.warns(UserWarning, match="clipped"):
        (step,) = play(constant(3.0, 0), Draws(UNIT, UNIT, None), 1, step=False)
    assert step.labels.tolist() == [[1, 0]] and step.clipped == 1
    with pytest.raises(ValueError, match="NaN in the module's output"):
        play(constant(np.nan, 0), Clock(), 1)


def test_a_module_obeys_the_mask_and_gives_its_probabilities():
    module = with_probabilities(constant(*np.log([0.75, 0.25]).tolist()))
    assert np.allclose(play(module, Clock(), 1)[0].probabilities, [[0.75, 0.25]])
    assert [step.probabilities[0].tolist() for step in play(module, Masked(), 2)] == [[1, 0], [0, 1]]


class CountsSteps(nn.Module):
    def forward(self, obs, state=None):
        count = torch.zeros(len(obs), 1) if state is None else state
        return torch.cat([1 - count % 2, count % 2], 1)[:, None], count + 1


def test_a_recurrent_module_has_a_memory_for_each_sub_env_and_episode():
    for step in play(CountsSteps(), gym.vector.SyncVectorEnv(uneven()), 12, asked=[True, False, True]):
        assert np.array_equal(step.labels[step.answered], step.observations[step.answered, 0] % 2)


def parity(obs):
    return obs[..., 0].long() % 2


class HearsTensors(Expert):
    def act(self, obs, env):
        return parity(obs)


@pytest.mark.parametrize(
    "expert",
    [
        parity,
        remote(parity),
        HearsTensors(),
        batched(lambda obs: Answer(parity(obs), torch.ones(len(obs), 2, requires_grad=True) / 2, obs[:, 1])),
        CountsSteps(),
    ],
)
def test_on_a_tensor_env_an_expert_gets_tensors(expert):
    pytest.importorskip("array_api_compat", reason="Gymnasium's NumpyToTorch needs it")
    env = gym.wrappers.vector.NumpyToTorch(gym.vector.SyncVectorEnv(uneven()))
    assert [step.labels.tolist() for step in play(expert, env, 2)] == [[0, 0, 0], [1, 1, 1]]
