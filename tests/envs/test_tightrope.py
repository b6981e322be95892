"""The tightrope's rules, oracle and view."""

import gymnasium as gym
import numpy as np
import pytest

from imitation_envs import evaluate
from imitation_envs.envs import hud
from imitation_envs.envs.tightrope.game import CLIMB, LEFT, NOISE, RIGHT
from imitation_envs.experts import make_expert

TIGHTROPE = "imitation_envs/Tightrope-v0"


def in_wind(wind, **settings):
    env = gym.make(TIGHTROPE, **settings).unwrapped
    env.reset(seed=0)
    env.state["wind"] = wind
    return env


@pytest.mark.parametrize("horizon", [1, 7, 300])
def test_an_episode_lasts_the_horizon_and_the_oracle_never_slips(horizon):
    env = gym.make(TIGHTROPE, horizon=horizon)
    result = evaluate(make_expert(env), env, episodes=50, seed=0)
    assert set(result.lengths) == {horizon} and not result.returns.any() and result.metrics["slips"] == 0


@pytest.mark.parametrize(
    ("wind", "action", "depth"), [(1.5, RIGHT, 0), (-2.5, LEFT, 0), (1.5, LEFT, 1), (-2.5, RIGHT, 2), (1.5, CLIMB, 1)]
)
def test_anything_but_leaning_into_the_wind_is_a_slip(wind, action, depth):
    obs, reward, _, _, info = in_wind(wind).step(action)
    assert (obs[1], reward, info["slips"]) == (depth, -(depth > 0), depth > 0)


def test_only_climbing_leads_back_and_each_step_below_costs_one():
    env = in_wind(2.5)
    steps = [env.step(action) for action in (LEFT, RIGHT, LEFT, CLIMB, CLIMB)]
    assert [step[0][1] for step in steps] == [2, 2, 2, 1, 0]
    assert [step[1] for step in steps] == [-1, -1, -1, -1, 0] and steps[-1][4] == {"slips": 1, "cost": 4}


def test_the_wind_is_felt_through_noise_and_does_not_depend_on_the_walker():
    winds = []
    for action in (LEFT, CLIMB):
        env = gym.make_vec(TIGHTROPE, 4000)
        env.reset(seed=0)
        obs = env.step(np.full(4000, action))[0]
        winds.append(env.unwrapped.state["wind"].copy())
    assert np.array_equal(*winds) and 1 <= abs(winds[0]).min() < abs(winds[0]).max() <= 3
    assert np.std(obs[:, 0] - winds[0]) == pytest.approx(NOISE, rel=0.05) and obs in env.observation_space


def test_a_less_skilled_oracle_misses_weak_gusts_from_the_left():
    for wind, action in [(-1.5, RIGHT), (-2.5, LEFT), (1.5, RIGHT)]:
        env = in_wind(wind)
        assert make_expert(env, skill=0.5)(np.zeros(2)) == action
    returns = [evaluate(make_expert(env, skill=skill), env, episodes=50, seed=0).mean_return for skill in (0, 0.5, 1)]
    assert returns[0] < returns[1] < returns[2]


@pytest.mark.parametrize("horizon", [0, 2.5, "10", 10**20])
def test_a_bad_horizon_is_refused(horizon):
    with pytest.raises(ValueError, match="horizon must be"):
        gym.make(TIGHTROPE, horizon=horizon)


def test_the_view_shows_a_slip_and_both_players_moves():
    env = in_wind(2.5, render_mode="rgb_array")

    def shows(colour, rows):
        return (env.render()[rows] == colour).all(axis=-1).any()

    under_the_rope, caption = slice(210, 340), slice(42, 70)
    assert not shows(hud.RED, under_the_rope) and not shows(hud.EXPERT, caption)
    env.annotate(np.array(LEFT), np.array(RIGHT), False)
    env.step(LEFT)
    assert shows(hud.RED, under_the_rope) and shows(hud.EXPERT, caption) and shows(hud.LEARNER, caption)
