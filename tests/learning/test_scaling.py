"""Standard units: taken from the data, foldable into a layer, and gentle with what hardly varies."""

import numpy as np
import pytest

from imitation_envs.learning.scaling import InputScaling, LabelScaling


def correlated(rows, width=5):
    rng = np.random.default_rng(0)
    return 7 + rng.normal(size=(rows, width)) @ (np.eye(width) + 0.4) * np.logspace(-3, 3, width)


@pytest.mark.parametrize("continuous", [None, np.zeros(5, bool), np.arange(5) > 1])
def test_a_folded_layer_computes_the_same_from_raw_features_and_unfolds_again(continuous):
    features, rng = correlated(300), np.random.default_rng(1)
    weights, bias = rng.normal(size=(5, 3)), rng.normal(size=3)
    scaling = InputScaling(features, continuous)
    raw_weights, raw_bias = scaling.fold(weights, bias)
    np.testing.assert_allclose(features @ raw_weights + raw_bias, scaling(features) @ weights + bias, atol=1e-3)
    for again, original in zip(scaling.unfold(raw_weights, raw_bias), (weights, bias)):
        np.testing.assert_allclose(again, original, atol=1e-6)


def test_a_large_sample_is_whitened_whatever_its_units():
    features = correlated(20_000)
    standard = InputScaling(features)(features)
    np.testing.assert_allclose(standard.mean(0), 0, atol=1e-3)
    np.testing.assert_allclose(np.cov(standard.T), np.eye(5), atol=0.08)


def test_a_small_sample_of_stacked_frames_shows_their_difference():
    rng = np.random.default_rng(0)
    position, velocity = rng.normal(size=(2, 60))
    frames = np.stack([position - 0.05 * velocity, position], axis=1)
    difference = InputScaling(frames)(frames)[:, 0]
    assert abs(np.corrcoef(difference, velocity)[0, 1]) > 0.98
    assert 0.7 < difference.std() < 1.1


def test_what_hardly_varies_is_not_blown_up():
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(2, 2000))
    rare = np.arange(2000) == 0
    features = np.stack([signal, signal + 1e-7 * noise, 5 + 1e-7 * noise, 1e-9 * noise, np.zeros(2000), rare], axis=1)
    scaling = InputScaling(features)
    assert abs(scaling(features)).max() < 10
    assert abs(scaling(features + np.array([0, 0.01, 1, 1, 1, 0]))).max() < 10


def test_inputs_that_are_all_tiny_are_still_scaled():
    features = 1e-8 * np.random.default_rng(0).normal(size=(500, 2))
    np.testing.assert_allclose(InputScaling(features)(features).std(0), 1, atol=0.05)


def test_wide_inputs_are_only_standardised():
    features = np.random.default_rng(0).normal(3, 2, size=(64, 5000)).astype(np.float32)
    scaling = InputScaling(features)
    assert scaling.whitening.size == 0
    np.testing.assert_allclose(scaling(features).std(0), 1, atol=1e-3)


def test_labels_are_scaled_by_their_own_spread_and_a_constant_one_by_the_others():
    labels = np.stack([np.tile([1.0, 1.002], 50), np.full(100, 40.0)], axis=1)
    scaling = LabelScaling(labels)
    np.testing.assert_allclose(scaling.spread, 0.001)
    weights, bias = scaling.fold(np.eye(2), np.zeros(2))
    np.testing.assert_allclose(scaling(labels) @ weights + bias, labels)
    np.testing.assert_allclose(scaling.unfold(weights, bias)[0], np.eye(2))
