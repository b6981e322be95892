"""The wrappers in a user's own loop."""

import copy
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import classic
from imitation_envs import Dataset
from imitation_envs.wrappers import DAggerWrapper, Intervention, SB3DAggerWrapper, VectorDAggerWrapper
from toys import KINDS, VECTOR_KINDS, Clock, Counting, drive, uneven, wrap


@pytest.mark.parametrize("kind", [*KINDS, "subproc"])
def test_first_observations_are_labelled_and_terminal_ones_never(kind):
    expert = Counting()
    env = wrap(kind, uneven(), expert)
    drive(env, 30)
    env.close()
    times, numbers = env.dataset.observations.T
    assert len(env.dataset) == expert.calls
    assert np.array_equal(env.dataset.expert_actions, times % 2)
    for number in np.unique(numbers):
        own = times[numbers == number]
        assert np.array_equal(own, np.arange(len(own)) % (3 + 2 * number))
    for episode in env.dataset.episodes:
        assert np.array_equal(episode.observations[:, 0], np.arange(len(episode) + 1))
        assert episode.terminated == (len(episode) == 3 + 2 * episode.observations[0, 1])


@pytest.mark.parametrize("kind", KINDS)
def test_labels_are_stored_apart_from_what_was_executed(kind):
    env = wrap(kind, uneven(), lambda obs: 1, beta=0.5)
    drive(env, 300)
    env.close()
    data = env.dataset
    assert data.expert_actions.all()
    assert 0.4 < data.executed_actions.mean() < 0.6
    assert np.array_equal(data.executed_actions, data.expert_acted)
    assert all(np.array_equal(episode.rewards, episode.executed_actions) for episode in data.episodes)


def test_info_tells_of_the_step_in_each_apis_own_form():
    wanted = {"expert_action": 1, "executed_action": 0, "expert_acted": False, "expert_queried": True}
    assert drive(wrap("single", uneven(), lambda obs: 1), 1)[0] == wanted
    assert drive(wrap("dummy", uneven(), lambda obs: 1), 1)[0][2].items() >= wanted.items()
    info = drive(wrap("next_step", uneven(), lambda obs: 1), 4)[-1]  # the first env is being reset
    assert info["_expert_action"].tolist() == info["expert_queried"].tolist() == [False, True, True]
    assert info["expert_action"][1:].tolist() == [1, 1]


@pytest.mark.parametrize("beta", [0, 0.5])
def test_mixing_does_not_draw_on_the_envs_random_numbers(beta):
    bare, wrapped = gym.make("CartPole-v1"), DAggerWrapper(gym.make("CartPole-v1"), lambda obs: 0, beta=beta)
    drive(bare, 100), drive(wrapped, 100)
    assert np.array_equal(bare.reset()[0], wrapped.reset()[0])


def test_rounds_are_numbered_and_set_beta():
    env = DAggerWrapper(Clock(), lambda obs: 1)
    for beta in (1, 0, 1):
        env.next_round(beta=beta)
        drive(env, 2)
    assert env.dataset.rounds.tolist() == [0, 0, 1, 1, 2, 2]
    assert env.dataset.expert_acted.tolist() == [True, True, False, False, True, True]


def test_stored_observations_survive_an_env_or_expert_that_writes_into_them():
    class Reuses(Clock):
        buffer = np.zeros(2, np.float32)

        def step(self, action):
            self.buffer[:], *rest = super().step(action)
            return self.buffer, *rest

    env = DAggerWrapper(Reuses(), lambda obs: obs.fill(99) or 0)
    drive(env, 4)
    assert env.dataset.observations[:, 0].tolist() == [0, 1, 2, 3]


def test_a_takeover_keeps_one_whole_episode_with_who_acted():
    env = DAggerWrapper(Clock(20), lambda obs: 1 if 5 <= obs[0] <= 9 else None, query=Intervention())
    drive(env, 20)
    (episode,) = env.dataset.episodes
    assert len(episode) == 20 and episode.terminated
    assert np.flatnonzero(episode.expert_acted).tolist() == [5, 6, 7, 8, 9] == env.dataset.observations[:, 0].tolist()


@pytest.mark.parametrize(
    "answer, shown", [([np.nan], "nan"), ([1, 1], r"shape \(2,\)"), ([np.inf], "inf"), (None, "None")]
)
def test_a_bad_answer_names_the_value_and_the_space(answer, shown):
    answers = iter([[0.5], [2.00001], answer])
    env = DAggerWrapper(gym.make("Pendulum-v1"), lambda obs: next(answers))
    with pytest.raises(ValueError, match=rf"{shown}.*Box\(-2.0, 2.0"):
        drive(env, 3, np.float32([0]))
    assert env.dataset.expert_actions.tolist() == [[0.5], [2]]


@pytest.mark.parametrize("kind", VECTOR_KINDS)
def test_answers_given_before_an_error_in_the_same_step_are_kept(kind):
    env = wrap(kind, uneven(), Counting(fail_at=6))
    with pytest.raises(RuntimeError, match="broke"):
        drive(env, 5)
    env.close()
    assert len(env.dataset) == 5


def test_the_wrong_kind_of_env_is_sent_to_the_right_wrapper():
    envs = {
        DAggerWrapper: Clock(),
        VectorDAggerWrapper: gym.vector.SyncVectorEnv([Clock]),
        SB3DAggerWrapper: DummyVecEnv([Clock]),
    }
    for right, env in envs.items():
        for wrong in set(envs) - {right}:
            with pytest.raises(TypeError, match=f"use {right.__name__}"):
                wrong(env, lambda obs: 0)


def test_a_wrapped_env_passes_the_checker_and_keeps_a_heavy_expert_out_of_copies():
    lock = threading.Lock()
    env = DAggerWrapper(gym.make("CartPole-v1"), lambda obs: int(lock.locked()), beta=0.5)
    with pytest.warns(UserWarning):
        check_env(env, skip_render_check=True)
    rebuilt = gym.make(env.spec)
    drive(rebuilt, 3)
    assert len(rebuilt.dataset) == 3 and rebuilt.dataset is not env.dataset


def test_a_copy_of_a_wrapped_env_has_its_own_labels():
    env = DAggerWrapper(gym.make("imitation_envs/KartRacing-v0"))
    drive(env, 3, np.float32([0]))
    twin = copy.deepcopy(env)
    twin.step(np.float32([0]))
    assert (len(env.dataset), len(twin.dataset)) == (3, 4)


def test_two_wrappers_can_fill_one_dataset():
    shared = Dataset()
    first, second = (DAggerWrapper(Clock(3, number), lambda obs: 0, dataset=shared) for number in range(2))
    drive(first, 2), drive(second, 3), first.step(0)
    assert [episode.observations[:, 1].tolist() for episode in shared.episodes] == [[0] * 4, [1] * 4]


@pytest.mark.parametrize("kind", ["single", "dummy"])
@pytest.mark.parametrize("algorithm", [A2C, DQN])
def test_labelling_under_rl_changes_nothing_in_the_training(kind, algorithm):
    makers = [lambda: gym.make("CartPole-v1")] * 2
    env, weights = wrap(kind, makers, classic.cartpole), []
    for one in (env, makers[0]() if kind == "single" else DummyVecEnv(makers)):
        weights.append(algorithm("MlpPolicy", one, seed=0).learn(200).policy.parameters_to_vector())
    assert np.array_equal(*weights)
    assert env.dataset.expert_actions.tolist() == [classic.cartpole(obs) for obs in env.dataset.observations]
    assert len(env.dataset) == 200


@pytest.mark.parametrize("stack", [1, 3])
def test_rows_are_raw_under_a_normaliser_that_keeps_updating(stack):
    datasets = []
    for normalise in (VecNormalize, lambda env: env):
        inner = normalise(DummyVecEnv(uneven()))
        env = SB3DAggerWrapper(VecFrameStack(inner, stack) if stack > 1 else inner, lambda obs: int(obs[-2]) % 2)
        drive(env, 20, 1)
        datasets.append(env.dataset)
    assert np.array_equal(datasets[0].observations, datasets[1].observations)
    for ours, plain in zip(*(dataset.episodes for dataset in datasets), strict=True):
        assert np.array_equal(ours.expert_actions, plain.expert_actions) and ours.rewards.sum() == len(ours)
        assert np.allclose(ours.observations[-1, -2:], plain.observations[-1, -2:], atol=1e-4)


def test_gymnasiums_own_normaliser_is_frozen():
    inner = gym.wrappers.NormalizeObservation(Clock())
    drive(inner, 20)
    with pytest.warns(UserWarning, match="frozen"):
        env = DAggerWrapper(inner, lambda obs: 0)
    drive(env, 50)
    assert np.array_equal(env.dataset.observations[:5], env.dataset.observations[-5:])
