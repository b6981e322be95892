"""Datasets, and policies, come back from their files over any spaces."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from classic import cartpole
from file_samples import CHOICE, assert_same, draw, played
from imitation_envs import Dataset, load_policy
from imitation_envs.data.examples import Examples
from imitation_envs.learning.kinds import as_learner
from imitation_envs.wrappers import DAggerWrapper
from space_strategies import ACTION_SPACES, observation_spaces


def again(dataset, folder):
    dataset.save(folder / "labels")
    return Dataset.load(folder / "labels")


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(observation_spaces(st.text(max_size=3) | st.integers(0, 3)), ACTION_SPACES, st.integers(0, 5), st.booleans())
def test_any_spaces(tmp_path_factory, observation_space, action_space, steps, linear):
    folder, dataset = tmp_path_factory.getbasetemp(), played(observation_space, action_space, steps)
    assert_same(again(dataset, folder), dataset)
    policy = as_learner(Ridge() if linear else DecisionTreeRegressor()).fit(Examples(dataset), 0)
    policy.save(folder / "policy")
    loaded, observations = load_policy(folder / "policy"), draw(observation_space, 5, seed=1)
    assert (loaded.observation_space, loaded.action_space) == (observation_space, action_space)
    np.testing.assert_array_equal(loaded.act(observations), policy.act(observations), strict=True)


def test_frames_stay_bytes_under_a_path_with_spaces(tmp_path):
    frames = np.frombuffer(np.random.default_rng(0).bytes(2000 * 84 * 84 * 3), np.uint8).reshape(2000, 84, 84, 3)
    Dataset.from_arrays(frames, np.arange(2000) % 3).save(path := tmp_path / "my runs" / "día 1.frames")
    loaded = Dataset.load(str(path)).observations
    assert loaded.dtype == np.uint8 and np.array_equal(loaded, frames)
    assert path.stat().st_size < 1.01 * frames.nbytes


def test_the_same_content_gives_the_same_bytes(tmp_path):
    again(played(), tmp_path).save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == (tmp_path / "labels").read_bytes()


@pytest.mark.parametrize("dataset", [Dataset(), Dataset(spaces.MultiBinary(3), CHOICE)])
def test_an_empty_dataset(dataset, tmp_path):
    assert_same(again(dataset, tmp_path), dataset)


def test_an_unbounded_box_of_whole_numbers(tmp_path):
    space = again(Dataset(spaces.Box(-np.inf, 5, (2,), np.int64), CHOICE), tmp_path).observation_space
    assert not space.is_bounded("below") and space.is_bounded("above") and (space.high == 5).all()


def test_learning_goes_on_from_a_loaded_dataset(tmp_path):
    first = DAggerWrapper(gym.make("CartPole-v1"), cartpole)
    first.learn(Ridge(), rounds=2, steps_per_round=40, seed=0, eval_episodes=0)
    second = DAggerWrapper(gym.make("CartPole-v1"), cartpole, dataset=again(first.dataset, tmp_path))
    second.learn(Ridge(), rounds=1, steps_per_round=40, seed=1, eval_episodes=0)
    grown = again(second.dataset, tmp_path)
    assert len(grown) == sum(map(len, grown.episodes)) == 120
    np.testing.assert_array_equal(grown.observations[:80], first.dataset.observations)
    with pytest.raises(ValueError, match="dataset is for observations in"):
        DAggerWrapper(gym.make("Acrobot-v1"), cartpole, dataset=grown)


def test_saved_recordings_still_take_on_an_envs_spaces(tmp_path):
    recordings = again(Dataset.from_arrays(np.zeros((2, 4)), [0.0, 1.0]), tmp_path)
    dataset = DAggerWrapper(gym.make("CartPole-v1"), cartpole, dataset=recordings).dataset
    assert (dataset.observations.dtype, dataset.expert_actions.dtype) == (np.float32, np.int64)


def test_keys_that_would_not_come_back_are_refused_when_saving(tmp_path):
    with pytest.raises(ValueError, match="keys of a Dict space"):
        Dataset(spaces.Dict({(0, 1): CHOICE}), CHOICE).save(tmp_path / "labels")
