"""New datasets from old ones: in an env's spaces, joined, filtered and relabelled."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge

import foreign_files as foreign
from imitation_envs import Dataset
from imitation_envs.data import copying
from imitation_envs.experts import Answer, batched, privileged
from imitation_envs.learning.policy import RecurrentPolicy
from imitation_envs.wrappers import DAggerWrapper, Novelty
from toys import Clock, Constant, drive, uneven, wrap


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(copying, "_BLOCK_BYTES", 200)


def played(steps=12, expert=lambda obs: int(obs[0]) % 2, **settings):
    """Three envs whose episodes last 3, 5 and 7 steps. The learner always plays 0."""
    env = wrap("same_step", uneven(), expert, **settings)
    drive(env, steps)
    return env.dataset


def content(episodes):
    return [{name: np.asarray(value).tolist() for name, value in vars(episode).items()} for episode in episodes]


def test_a_sum_keeps_every_episode_apart_and_changes_neither_part(tmp_path):
    first, second = played(query=Novelty(0.5)), played(4, lambda obs: Answer(1, [0.25, 0.75], weight=2))
    sizes = len(first), len(second)
    (first + second).save(tmp_path / "both")
    both = Dataset.load(tmp_path / "both")
    assert content(both.episodes) == content(first.episodes + second.episodes)
    assert both.weights.tolist() == [1] * len(first) + [2] * 12 and (len(first), len(second)) == sizes
    assert np.isnan(both.probabilities[: len(first)]).all() and (both.probabilities[len(first) :, 1] == 0.75).all()
    assert content(sum([first, Dataset(), second]).episodes) == content(both.episodes)


def test_recordings_take_the_spaces_of_the_other_part():
    whole, fractions = Dataset.from_arrays([[1, 2]], [1]), Dataset.from_arrays([[0.5, 2]], [[0.0]])
    assert (whole + fractions).observations.tolist() == [[1, 2], [0.5, 2]]
    for both in (whole + played(2), played(2) + whole):
        assert (len(both), both.observations.dtype, both.action_space) == (7, np.float32, spaces.Discrete(2))
    with pytest.raises(ValueError, match=r"shape \(3,\) do not fit"):
        whole + Dataset.from_arrays([[1, 2, 3]], [1])
    with pytest.raises(ValueError, match="dataset"):
        played(2) + DAggerWrapper(gym.make("CartPole-v1"), lambda obs: 0).dataset


def test_filter_keeps_whole_episodes():
    dataset = played(query=Novelty(0.5)) + Dataset.from_arrays([[1, 2]], [1])
    long = dataset.filter(lambda episode: len(episode) >= 5)
    assert content(long.episodes) == content(episode for episode in dataset.episodes if len(episode) >= 5)
    assert len(long) == sum(episode.labelled.sum() for episode in long.episodes) > 0
    assert len(dataset.filter(lambda episode: False)) == 0
    with pytest.raises(ValueError, match="belong to none"):
        Dataset.from_arrays([[1, 2]], [1]).filter(len)


@pytest.mark.parametrize("expert", [lambda obs: int(obs[1] == 1), batched(lambda rows: (rows[:, 1] == 1) * 1)])
def test_relabel_labels_every_step_and_keeps_what_was_played(expert):
    old = played(expert=lambda obs: Answer(1, weight=3), query=Novelty(0.3), beta=0.3)
    before, new = content(old.episodes), old.relabel(expert)
    assert len(new) == 36 > len(old) and content(old.episodes) == before
    assert_array_equal(new.expert_actions, new.observations[:, 1] == 1)
    assert (new.weights == 1).all() and not new.expert_acted.any()
    for ours, theirs in zip(new.episodes, old.episodes):
        assert_array_equal(ours.executed_actions, theirs.executed_actions)
        assert_array_equal(ours.observations, theirs.observations)


class Alternating(RecurrentPolicy):
    def initial_state(self, num_envs):
        return (np.zeros(num_envs),)

    def advance(self, observations, state):
        return np.column_stack([1 - state[0], state[0]]), (1 - state[0],)


def test_relabel_by_a_policy_with_a_memory_follows_each_episode():
    new = played().relabel(Alternating(Clock.observation_space, Clock.action_space))
    assert_array_equal(new.expert_actions, new.observations[:, 0] % 2)


def test_relabel_of_logs_that_have_met_no_env():
    logs = Dataset.from_arrays([[1, 2], [3, 4]], [0, 1])
    assert_array_equal(logs.relabel(lambda obs: int(obs[0] < 2)).expert_actions, [1, 0], strict=True)
    assert logs.relabel(lambda obs: obs[0] / 4).expert_actions.tolist() == [0.25, 0.75]
    assert logs.relabel(Constant(1)).action_space == Clock.action_space
    assert Dataset.from_arrays([2, 0], [0, 0]).relabel({0: 5, 2: 7}).expert_actions.tolist() == [7, 5]
    with pytest.raises(TypeError, match="needs the env itself"):
        logs.relabel(privileged(lambda env: 0))


def test_whole_observations_go_through_the_views(tmp_path):
    foreign.write_csv(tmp_path / "log", episodes := foreign.play())
    env = gym.wrappers.TransformAction(gym.make("Pendulum-v1"), lambda action: action[:1], spaces.Box(-9, 9, (2,)))
    env = gym.wrappers.TransformObservation(env, lambda obs: obs, spaces.Box(-9, 9, (3,)))
    dataset = DAggerWrapper(env, dataset=Dataset.load(tmp_path / "log"), learner_obs=[0, 1]).dataset
    whole = foreign.flat(episodes)["observations"]
    assert_array_equal(dataset.episodes[0].observations, episodes[0].observations[:, :2])
    assert_array_equal(dataset.relabel(lambda obs: obs[1:]).expert_actions, whole[:, 1:])
    already_seen = Dataset.from_arrays(whole[:, :2], whole[:, :2])
    assert_array_equal(DAggerWrapper(env, dataset=already_seen, learner_obs=[0, 1]).dataset.observations, whole[:, :2])


def test_a_run_goes_on_from_joined_and_relabelled_logs():
    logs = (played() + played(3)).relabel(lambda obs: 1)
    run = DAggerWrapper(Clock(), lambda obs: 1, dataset=logs).learn(Ridge(), rounds=1, steps_per_round=10, seed=0)
    assert len(logs) == 55 and run.policy([0, 0]) == 1 and len(logs.episodes[-1]) == 5
