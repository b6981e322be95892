"""Settings in ordinary places make another run, and what a run changes by itself does not."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from sklearn.linear_model import Ridge

from imitation_envs.wrappers import DAggerWrapper

SMALL = {"rounds": 1, "steps_per_round": 30, "eval_episodes": 0, "seed": 0}


class Gains(NamedTuple):
    sign: int


class Scaled(gym.ObservationWrapper):
    def __init__(self, env, factor):
        super().__init__(env)
        self.gain = np.full(4, factor, np.float32)

    def observation(self, obs):
        return obs * self.gain


class RandomLength(gym.Wrapper):
    def reset(self, **keywords):
        result = self.env.reset(**keywords)
        self.unwrapped.length = self.np_random.uniform(0.4, 0.6)
        return result


def with_a_named_tuple(sign):
    gains = Gains(sign)
    return DAggerWrapper(gym.make("CartPole-v1"), lambda obs: int(gains.sign * obs[2] > 0))


def with_a_class(sign):
    class Planner:
        def plan(self, obs):
            return int(sign * obs[2] > 0)

    return DAggerWrapper(gym.make("CartPole-v1"), lambda obs: Planner().plan(obs))


def with_an_array_in_the_env(sign):
    return DAggerWrapper(Scaled(gym.make("CartPole-v1"), sign), lambda obs: 0)


@pytest.mark.parametrize("wrapped", [with_a_named_tuple, with_a_class, with_an_array_in_the_env])
def test_the_opposite_sign_is_refused(wrapped, tmp_path):
    for _ in range(2):
        wrapped(1).learn(Ridge(), checkpoint=tmp_path, **SMALL)
    with pytest.raises(ValueError, match="different run"):
        wrapped(-1).learn(Ridge(), checkpoint=tmp_path, **SMALL)


def test_the_same_objects_go_on_with_no_extra_call_until_the_user_changes_them(tmp_path):
    def note(log, entry):
        log.append(entry)

    calls = []
    env = DAggerWrapper(RandomLength(gym.make("CartPole-v1")), lambda obs: note(calls, 1) or 0)
    for rounds in (1, 2, 3):
        env.learn(Ridge(), checkpoint=tmp_path, **SMALL | {"rounds": rounds})
        assert len(calls) == 30 * rounds
    env.unwrapped.gravity = 20
    with pytest.raises(ValueError, match="its env is another"):
        env.learn(Ridge(), checkpoint=tmp_path, **SMALL | {"rounds": 4})
