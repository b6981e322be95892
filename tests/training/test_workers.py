"""Collecting in other processes, and on a Ray cluster of two nodes."""

import functools
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from sklearn.linear_model import Ridge

from imitation_envs import Dataset
from imitation_envs.experts import privileged
from imitation_envs.training import collector
from imitation_envs.training.checkpoint.checkpoint import Checkpoint
from imitation_envs.training.workers import serialization
from imitation_envs.wrappers import DAggerWrapper, VectorDAggerWrapper
from toys import dying_expert, same_data

KART = "imitation_envs/KartRacing-v0"
OPTIONS = {"rounds": 3, "steps_per_round": 61, "beta": 0.5, "seed": 0, "workers": 2}


def kart_run(trap=None, **options):
    """With a trap, one worker dies in the middle of round 1."""
    expert = dying_expert(trap)
    kart = gym.make(KART, track="random", max_episode_steps=17)
    env = DAggerWrapper(gym.wrappers.TransformReward(kart, lambda reward: 2 * reward), expert)
    env.learn(Ridge(), **OPTIONS | options)
    return env.dataset


@functools.cache
def unbroken():
    return kart_run()


def test_workers_give_the_asked_number_of_rows_in_whole_episodes():
    dataset = unbroken()
    assert np.bincount(dataset.rounds).tolist() == [61] * 3
    assert len(np.unique(dataset.observations, axis=0)) == 183 == sum(map(len, dataset.episodes))
    assert all(episode.truncated == (len(episode) == 17) for episode in dataset.episodes)


def test_a_worker_that_dies_loses_and_doubles_nothing(tmp_path):
    assert same_data(kart_run(str(tmp_path / "died")), unbroken())
    assert (tmp_path / "died").exists()


def test_a_worker_whose_memory_grows_keeps_its_episodes():
    def expert(obs, cache=[]):  # noqa: B006
        cache.append(np.ones(400_000_000 if len(cache) == 45 else 0, np.uint8))
        time.sleep(1.1 * (len(cache) == 46))  # loky looks at the memory once a second
        return np.zeros(1)

    env = DAggerWrapper(gym.make(KART), expert)
    env.learn(Ridge(), **OPTIONS | {"beta": 1})
    assert np.bincount(env.dataset.rounds).tolist() == [61] * 3


def test_a_run_with_workers_resumes(tmp_path):
    kart_run(checkpoint=tmp_path, rounds=2)
    assert same_data(kart_run(checkpoint=tmp_path), unbroken())


def test_a_privileged_expert_works_on_any_env_and_its_error_keeps_the_labels(tmp_path):
    def expert(env):
        env.asked = getattr(env, "asked", 0) + 1
        return int(env.state[2] > 0) if env.asked <= 20 else 1 // 0

    env = VectorDAggerWrapper(gym.make_vec("CartPole-v1", 2, vectorization_mode="sync"), privileged(expert))
    with pytest.raises(ZeroDivisionError) as caught:
        env.learn(Ridge(), checkpoint=tmp_path, **OPTIONS)
    assert "In the worker" in caught.value.__notes__[0]
    assert 70 <= len(env.dataset) == len(Dataset.load(tmp_path)) <= 80
    assert np.array_equal(env.dataset.expert_actions, env.dataset.observations[:, 2] > 0)


def test_an_env_that_cannot_travel_is_made_by_a_factory():
    def make():
        env = gym.make("CartPole-v1")
        env.unwrapped.lock = threading.Lock()
        return env

    env = DAggerWrapper(make(), lambda obs: int(env.unwrapped.state[2] > 0))
    with pytest.raises(ValueError, match="pass env_factory="):
        env.learn(Ridge(), **OPTIONS)
    env.learn(Ridge(), env_factory=make, max_labels=101, **OPTIONS)
    assert len(env.dataset) == 101 and np.array_equal(env.dataset.expert_actions, env.dataset.observations[:, 2] > 0)


def test_sb3s_wrappers_travel():
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

    from imitation_envs.wrappers import SB3DAggerWrapper

    inner = VecFrameStack(VecNormalize(VecMonitor(DummyVecEnv([lambda: gym.make("CartPole-v1")]))), 2)
    env = SB3DAggerWrapper(inner, lambda obs: int(obs[-2] > 0))
    env.learn(Ridge(), **OPTIONS)
    assert len(env.dataset) == 183 and np.array_equal(env.dataset.expert_actions, env.dataset.observations[:, -2] > 0)


class Rebuilt(PendulumEnv, gym.utils.EzPickle):
    """Like MuJoCo's envs, it is pickled as its constructor's arguments."""

    def __init__(self):
        PendulumEnv.__init__(self)
        gym.utils.EzPickle.__init__(self)


def test_an_env_whose_copy_would_lose_a_change_is_refused():
    env = DAggerWrapper(Rebuilt(), lambda obs: [0])
    assert serialization.unpack(serialization.pack(env.labeller, None)).adapter.env.g == 10
    env.unwrapped.g = 1.6
    with pytest.raises(ValueError, match=r"changed after it was made.*env_factory"):
        env.learn(Ridge(), **OPTIONS)


def test_an_extended_run_on_any_env_plays_new_episodes(tmp_path):
    for rounds in (1, 2, 3):
        env = DAggerWrapper(gym.make("CartPole-v1"), lambda obs: int(obs[2] > 0))
        env.learn(Ridge(), checkpoint=tmp_path, eval_episodes=0, **OPTIONS | {"rounds": rounds, "beta": 1})
    assert len(np.unique(env.dataset.observations, axis=0)) == 183


def slow_while_told(folder):
    def expert(obs):
        if (folder / "slow").exists():
            time.sleep(0.02)
            with open(folder / "asked", "a") as file:
                file.write("x")
        return np.clip(obs[3:4] - obs[:1], -1, 1)

    return DAggerWrapper(gym.make("imitation_envs/KartRacing-v0"), expert)


def test_workers_that_turn_slow_save_as_they_go_and_give_the_same_dataset(tmp_path, monkeypatch):
    how = {"rounds": 2, "steps_per_round": 120, "workers": 2, "seed": 0, "eval_episodes": 0}
    quick, slow, unsaved = slow_while_told(tmp_path), slow_while_told(tmp_path), []
    quick.learn(Ridge(), **how)
    save = Checkpoint.save

    def count_then_save(checkpoint):
        if (tmp_path / "asked").exists():
            unsaved.append((tmp_path / "asked").stat().st_size + 120 - len(Dataset.load(tmp_path / "run")))
        save(checkpoint)

    monkeypatch.setattr(Checkpoint, "save", count_then_save)
    monkeypatch.setattr(collector, "PAUSE_SECONDS", 0.1)
    slow.learn(Ridge(), checkpoint=tmp_path / "run", callback=lambda run: (tmp_path / "slow").touch(), **how)
    assert 0 < max(unsaved) <= 2 * 8  # each worker reports after 0.15 seconds, in which at most 8 answers fit
    assert same_data(slow.dataset, quick.dataset) and same_data(Dataset.load(tmp_path / "run"), quick.dataset)
