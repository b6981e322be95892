"""A fitted estimator as the expert gets the input that it was fitted on."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from asking import play
from toys import Draws


def kart(discrete):
    env = gym.make("imitation_envs/KartRacing-v0", obs_type="pixels", obs_size=(12, 16))
    return gym.wrappers.DiscretizeAction(env, 3) if discrete else env


@functools.cache
def recorded():
    steps = play(None, kart(False), 300)
    pixels = np.array([step.observations.ravel() for step in steps])
    return pixels, np.ravel([step.labels for step in steps])


@pytest.mark.parametrize("brightest", [1, 255])
@pytest.mark.parametrize(
    "make, discrete",
    [
        (Ridge, False),
        (LinearRegression, False),
        (RidgeClassifier, True),
        (lambda: make_pipeline(StandardScaler(), Ridge(100)), False),
        (lambda: DecisionTreeRegressor(random_state=0), False),
        (KNeighborsRegressor, False),
        (SVC, True),
        (lambda: make_pipeline(StandardScaler(), RidgeClassifier(100)), True),
    ],
)
def test_an_estimator_gets_pixels_on_the_scale_that_it_was_fitted_on(make, discrete, brightest):
    pixels, steering = recorded()
    model = make().fit(pixels * (brightest / 255), np.digitize(steering, [-0.2, 0.2]) if discrete else steering)
    steps = play(model, kart(discrete), 30)
    seen = np.array([step.observations.ravel() for step in steps]) * (brightest / 255)
    wanted = model.predict(seen) if discrete else model.predict(seen).clip(-1, 1)
    assert np.allclose(np.ravel([step.labels for step in steps]), wanted, atol=1e-3)


def test_categories_may_have_been_plain_numbers():
    cells = np.arange(16)
    for inputs in (cells[:, None], np.eye(16)):
        steps = play(DecisionTreeClassifier().fit(inputs, (cells + 1) % 4), gym.make("FrozenLake-v1"), 20)
        assert all(step.labels == (step.observations + 1) % 4 for step in steps)


def test_a_regressor_is_clipped_and_its_nan_is_an_error():
    box = spaces.Box(-1, 1, (1,))
    model = Ridge().fit([[0], [1]], [5, 5])
    assert play(model, Draws(box, box, abs), 1)[0].labels == 1
    model.intercept_ = np.nan
    with pytest.raises(ValueError, match=r"answered \[nan\]"):
        play(model, Draws(box, box, abs), 1)
