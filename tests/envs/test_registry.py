"""Checks that every one of our envs must pass."""

import copy
import functools
import os
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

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


def started(env):
    env.reset(seed=0)
    return env


def native_and_sync(name, **keywords):
    return gym.make_vec(name, 3, **keywords), gym.make_vec(name, 3, "sync", **keywords)


def assert_same(ours, theirs):
    """In keys, types, shapes and values."""
    assert data_equivalence(ours, theirs, exact=True), (ours, theirs)


@pytest.mark.filterwarnings("error")
def test_gymnasiums_checker_passes_without_a_warning(name):
    check_env(gym.make(name).unwrapped)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_native_batch_plays_what_single_envs_play(name, mode):
    native = gym.make_vec(name, 3, max_episode_steps=25, autoreset_mode=mode)
    singles = gym.vector.SyncVectorEnv([lambda: gym.make(name, max_episode_steps=25)] * 3, autoreset_mode=mode)
    assert type(native).__name__ == "GameVectorEnv"
    assert_same(native.reset(seed=7), singles.reset(seed=7))
    oracles = make_expert(native), make_expert(singles)
    for actions in samples(native.action_space, 70):
        ours, theirs = native.step(actions), singles.step(actions)
        assert_same(ours, theirs)
        assert native.observation_space.contains(ours[0])
        assert np.array_equal(*(oracle(ours[0]) for oracle in oracles))
        if mode is AutoresetMode.DISABLED and (ended := ours[2] | ours[3]).any():
            assert_same(*(env.reset(options={"reset_mask": ended}) for env in (native, singles)))


@pytest.mark.parametrize("seed", [None, 5, [1, 2, 3], [None, 9, None], (4, 4, 4)])
@pytest.mark.parametrize("mask", [None, [True, False, True], [False, True, False]])
def test_a_native_reset_agrees_for_every_seed_and_mask(name, seed, mask):
    outcomes = []
    for env in native_and_sync(name):
        actions = samples(env.action_space, 3)
        env.reset(seed=0)
        env.step(actions[0])
        options = None if mask is None else {"reset_mask": np.array(mask)}
        outcomes.append([env.reset(seed=seed, options=options), env.step(actions[1]), env.step(actions[2])])
    assert_same(*outcomes)


@pytest.mark.parametrize(
    "keywords",
    [{"max_episode_steps": -1}, {"max_episode_steps": None}, {"max_episode_steps": 1}, {"disable_env_checker": True}],
)
def test_a_native_batch_takes_the_keywords_of_make(name, keywords):
    outcomes = []
    for env in native_and_sync(name, **keywords):
        again = gym.make_vec(env.spec)
        outcomes.append([again.reset(seed=0), *map(again.step, samples(env.action_space, 4))])
    assert_same(*outcomes)


def test_the_action_of_an_env_that_is_being_reset_is_ignored(name):
    outcomes = []
    for env in native_and_sync(name, max_episode_steps=1):
        env.reset(seed=0)
        env.step(samples(env.action_space, 1)[0])
        outcomes.append(env.step(np.full(env.action_space.shape, np.nan)))
    assert_same(*outcomes)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda make: make(max_episode_steps=0),
        lambda make: make(max_episode_steps=-2),
        lambda make: make(max_episode_steps=2.5),
        lambda make: make().reset(seed=-1),
        lambda make: make().reset(seed=[1, 2]),
        lambda make: make().reset(seed=[1, 2, 2.5]),
        lambda make: started(make()).reset(options={"reset_mask": np.zeros(3, bool)}),
        lambda make: started(make()).reset(options={"reset_mask": np.ones(3, int)}),
        lambda make: started(make()).reset(options={"colour": 1}),
        lambda make: started(make()).step(np.zeros((4, 3), np.int8)),
        lambda make: make().step(np.zeros((3, 4), np.int8)),
    ],
)
@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_what_gymnasium_refuses_a_native_batch_refuses(mistake, mode):
    with pytest.raises((ValueError, TypeError, gym.error.Error)):
        mistake(functools.partial(gym.make_vec, "imitation_envs/Platformer-v0", 3, mode))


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


def test_a_video_records_the_wrappers_overlay(name):
    wrapped, plain = DAggerWrapper(gym.make(name, render_mode="rgb_array")), gym.make(name, render_mode="rgb_array")
    filmed = gym.wrappers.RenderCollection(wrapped)
    for env in (filmed, plain):
        env.reset(seed=0)
        play(env, samples(env.action_space, 2))
    assert wrapped.render().shape == plain.render().shape and (wrapped.render() != plain.render()).any()
    assert np.array_equal(filmed.render()[-1], wrapped.render())


def test_a_bad_action_is_refused_and_changes_nothing(name):
    env = gym.make(name).unwrapped
    env.reset(seed=0)
    before = env.get_state().tobytes()
    for action in (np.full(env.action_space.shape, np.nan), [0] * 9, "left"):
        with pytest.raises(ValueError, match="expected an action"):
            env.step(action)
    assert env.get_state().tobytes() == before
