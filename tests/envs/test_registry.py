"""Checks that every one of our envs must pass."""

import copy
import os
import pickle

import gymnasium as gym
import imageio
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.env_checker import check_env as check_env_for_sb3

from imitation_envs import evaluate
from imitation_envs.experts import make_expert
from imitation_envs.wrappers import DAggerWrapper


@pytest.fixture(params=[name for name in gym.registry if name.startswith("imitation_envs/")])
def name(request):
    if "OCR" in request.param and not os.environ.get("IMITATION_ENVS_DATA"):
        pytest.skip("the OCR data is not here: set IMITATION_ENVS_DATA to a folder that holds letter.data.gz")
    return request.param


def play(env, actions):
    steps = []
    for action in actions:
        steps.append(env.step(action))
        if steps[-1][2] or steps[-1][3]:
            steps.append(env.reset())
    return steps


def samples(space, count):
    space.seed(0)
    return [space.sample() for _ in range(count)]


@pytest.mark.filterwarnings("error")
def test_both_checkers_pass_without_a_warning(name):
    check_env(gym.make(name).unwrapped)
    check_env_for_sb3(gym.make(name).unwrapped)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_native_batch_plays_what_single_envs_play(name, mode):
    native = gym.make_vec(name, 3, max_episode_steps=25, autoreset_mode=mode)
    singles = gym.vector.SyncVectorEnv([lambda: gym.make(name, max_episode_steps=25)] * 3, autoreset_mode=mode)
    assert type(native).__name__ == "GameVectorEnv"
    assert np.array_equal(native.reset(seed=7)[0], singles.reset(seed=7)[0])
    oracles = make_expert(native), make_expert(singles)
    for actions in samples(native.action_space, 70):
        ours, theirs = native.step(actions), singles.step(actions)
        assert all(map(np.array_equal, ours[:4], theirs[:4])) and native.observation_space.contains(ours[0])
        assert all(np.array_equal(ours[4][key], theirs[4][key]) for key in native.metadata["metrics"])
        assert np.array_equal(*(oracle(ours[0]) for oracle in oracles))
        if mode is AutoresetMode.DISABLED and (ended := ours[2] | ours[3]).any():
            assert np.array_equal(*(env.reset(options={"reset_mask": ended})[0] for env in (native, singles)))


def test_copies_and_saved_states_keep_the_episode_even_after_rendering(name):
    env = gym.make(name, render_mode="rgb_array")
    env.reset(seed=1)
    actions = samples(env.action_space, 40)
    play(env, actions[:2])
    env.render()
    state, copies = env.unwrapped.get_state(), [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    future = play(env, actions)
    env.unwrapped.set_state(state)
    assert all(data_equivalence(play(one, actions), future, exact=True) for one in [env, *copies])


def test_the_oracle_beats_its_flawed_self_which_beats_chance(name):
    env = gym.make(name)
    actions = iter(samples(env.action_space, 30_000))
    players = make_expert(env), make_expert(env, skill=0.5), lambda obs: next(actions)
    best, flawed, chance = (evaluate(player, env, episodes=20, seed=0).mean_return for player in players)
    assert best > flawed > chance


def test_a_video_records_the_wrappers_overlay(name, tmp_path):
    wrapped, plain = DAggerWrapper(gym.make(name, render_mode="rgb_array")), gym.make(name, render_mode="rgb_array")
    filmed = gym.wrappers.RecordVideo(wrapped, str(tmp_path / "videos"), video_length=3, disable_logger=True)
    for env in (filmed, plain):
        env.reset(seed=0)
        play(env, samples(env.action_space, 2))
    assert wrapped.render().shape == plain.render().shape and (wrapped.render() != plain.render()).any()
    filmed.close()
    with imageio.get_reader(next(tmp_path.glob("videos/*.mp4"))) as video:
        assert video.get_data(0).shape == plain.render().shape


def test_a_bad_action_is_refused_and_changes_nothing(name):
    env = gym.make(name).unwrapped
    env.reset(seed=0)
    before = env.get_state().tobytes()
    for action in (np.full(env.action_space.shape, np.nan), [0] * 9, "left"):
        with pytest.raises(ValueError, match="expected an action"):
            env.step(action)
    assert env.get_state().tobytes() == before
