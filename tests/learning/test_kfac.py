"""K-FAC: where it is used, and that it does there what it is chosen for."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from scipy.special import expit

from imitation_envs.learning.default.backprop import DenseLayers
from imitation_envs.learning.default.kfac import suits_kfac
from imitation_envs.spaces.actions import Actions


def draw_layers(rng, widths):
    activations = ["tanh"] * (len(widths) - 2) + ["identity"]
    return [
        (rng.standard_normal((inputs, outputs)) / np.sqrt(inputs), np.zeros(outputs), activation)
        for inputs, outputs, activation in zip(widths, widths[1:], activations)
    ]


def train(network, inputs, labels, steps, rng):
    """The mean squared error after so many steps, at a rate that falls to zero."""
    for rate in np.linspace(0.01, 0, steps):
        rows = rng.integers(len(inputs), size=64)
        network.backward(network.forward(inputs[rows]) - labels[rows])
        network.update(rate, 0)
    return np.mean((network.forward(inputs) - labels) ** 2)


@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_map_is_fitted_closer_than_by_adam_in_as_many_steps(seed):
    rng = np.random.default_rng(seed)
    inputs = (rng.standard_normal((500, 4)) @ rng.standard_normal((4, 10)) / 2).astype(np.float32)
    labels = expit(2 * np.sin(inputs @ rng.standard_normal((10, 3)) / 3)).astype(np.float32)
    layers = draw_layers(rng, [10, 32, 32, 3])
    by_adam, by_kfac = (train(DenseLayers(layers, by_kfac), inputs, labels, 300, rng) for by_kfac in (False, True))
    assert by_kfac < by_adam / 2


def test_weights_stay_where_there_is_nothing_to_learn():
    rng = np.random.default_rng(0)
    layers = draw_layers(rng, [3, 8, 2])
    network = DenseLayers(layers, by_kfac=True)
    for _ in range(50):
        network.backward(0 * network.forward(np.zeros((4, 3), np.float32)))
        network.update(0.01, 0)
    for (before, _, _), (after, _, _) in zip(layers, network.layers):
        np.testing.assert_allclose(after, before, atol=1e-4)


def test_an_input_too_large_to_square_does_not_spoil_the_fit():
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((64, 3)).astype(np.float32)
    labels = np.tanh(inputs[:, :1])
    inputs[0, 0], labels[0] = 1e30, 1
    assert train(DenseLayers(draw_layers(rng, [3, 16, 1]), by_kfac=True), inputs, labels, 200, rng) < 1e-3


def test_it_is_for_narrow_networks_with_box_actions_alone():
    box = gym.make("Pendulum-v1").action_space
    assert suits_kfac([3, 64, 64], Actions(box))
    assert not suits_kfac([3], Actions(box))
    assert not suits_kfac([3, 256, 256], Actions(box))
    assert not suits_kfac([3, 64, 64], Actions(spaces.Discrete(3)))
    assert not suits_kfac([3, 64, 64], Actions(spaces.Tuple([box, spaces.Discrete(3)])))
