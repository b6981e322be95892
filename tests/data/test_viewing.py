"""A dataset that was stored through some views, given to a wrapper with others."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from imitation_envs import Dataset
from imitation_envs.wrappers import DAggerWrapper

VIEWS = [None, [0, 1], [2, 3], [3, 2, 1, 0], lambda obs: obs[:2] * 2, lambda obs: obs[2:] * 2]


def wrapped(learner_obs=None, expert_obs=None, dataset=None):
    views = {"learner_obs": learner_obs, "expert_obs": expert_obs}
    return DAggerWrapper(gym.make("CartPole-v1"), lambda obs: 1, dataset=dataset, **views)


def played(*views):
    env = wrapped(*views)
    for seed in range(2):
        env.reset(seed=seed)
        for _ in range(5):
            env.step(0)
    return env.dataset


@pytest.mark.filterwarnings("ignore:the dataset's learner saw")
@pytest.mark.parametrize("stored", [(view, None) for view in VIEWS[1:]] + [(None, view) for view in VIEWS[1:]])
def test_whole_observations_on_either_side_give_any_other_views(stored, tmp_path):
    played(*stored).save(tmp_path / "labels")
    for wanted in itertools.product(VIEWS, VIEWS[::2]):
        given, truth = Dataset.load(tmp_path / "labels"), played(*wanted)
        assert wrapped(*wanted, dataset=given).dataset is given
        assert_array_equal(given.observations, truth.observations)
        assert_array_equal(given.expert_observations, truth.expert_observations)
        assert [len(episode) for episode in given.episodes] == [5, 5]


def test_another_wrappers_dataset_is_converted_in_a_copy():
    given = played([3, 2, 1, 0])
    with pytest.warns(UserWarning, match="whole observations take their place"):
        converted = wrapped(dataset=given).dataset
    assert_array_equal(converted.observations, given.observations[:, ::-1])


def test_a_view_that_differs_on_a_few_steps_is_another():
    given = played(lambda obs: obs[2:])
    converted = wrapped(lambda obs: np.minimum(obs[2:], 1), dataset=given).dataset
    assert 0 < (given.observations > 1).any(1).mean() <= 0.2 and converted.observations.max() == 1


def test_an_empty_dataset_in_the_envs_spaces_takes_on_the_view():
    given = Dataset(wrapped().observation_space, wrapped().action_space)
    assert wrapped([0, 1], dataset=given).dataset.observation_space.shape == (2,)


def test_with_no_whole_observations_the_learners_view_must_stay():
    given = played([0, 1], [2, 3])
    with pytest.raises(ValueError, match=r"saw \[0, 1\], but this one sees \[2, 3\]"):
        wrapped([2, 3], [2, 3], given)
    converted = wrapped([0, 1], [1, 2], given).dataset
    assert_array_equal(converted.observations, given.observations)
    with pytest.raises(ValueError, match="without the expert's view"):
        converted.relabel(lambda obs: 0)
    with pytest.raises(ValueError, match="other views cannot be joined"):
        given + played([2, 3], [2, 3])


@pytest.mark.parametrize("chance", [0.05, 0.2, 0.5, 1])
def test_a_view_that_adds_noise_keeps_what_it_stored(chance):
    rng = np.random.default_rng(0)

    def noisy(obs):
        return obs + rng.normal(size=4) * (rng.random() < chance)

    for _ in range(10):
        given = played(noisy)
        assert wrapped(noisy, dataset=given).dataset is given


def test_a_view_that_looks_at_the_env_is_not_applied_to_stored_steps():
    env = gym.make("CartPole-v1")
    env.reset(seed=0)
    with pytest.raises(ValueError, match="looks at the env itself"):
        DAggerWrapper(env, dataset=played(), learner_obs=lambda obs: env.unwrapped.state[:2])
    teaching = DAggerWrapper(env, dataset=played(), expert_obs=lambda obs: env.unwrapped.state[:2])
    assert_array_equal(teaching.dataset.observations, played().observations)
