"""A wrapped env's spec: made again, compared, pickled and written as JSON."""

import pickle

import gymnasium as gym
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.registration import EnvSpec

from imitation_envs.wrappers import DAggerWrapper, Novelty


def balance(obs):
    return int(obs[2] > 0)


def blind(obs):
    return obs[::2]


def first_label(spec):
    env = gym.make(spec)
    seen, _ = env.reset(seed=0)
    return seen.tolist(), env.step(0)[4]["expert_action"]


@pytest.mark.parametrize("view", [None, [0, 2], blind])
def test_a_spec_makes_the_same_env_after_a_pickle_and_after_json(view):
    spec = DAggerWrapper(gym.make("CartPole-v1"), balance, learner_obs=view).spec
    seen, label = first_label(spec)
    assert (len(seen), label) == (2 if view else 4, 0)
    assert first_label(pickle.loads(pickle.dumps(spec))) == (seen, label)
    assert first_label(EnvSpec.from_json(spec.to_json())) == (seen, label)


def test_an_entry_point_may_wrap():
    spec = EnvSpec("Wrapped-v0", lambda: DAggerWrapper(CartPoleEnv(), lambda obs: 1, query=Novelty(1.0)))
    gym.registry[spec.id] = spec
    try:
        assert first_label(gym.make(spec.id).spec)[1] == 1
    finally:
        del gym.registry[spec.id]


def test_json_says_when_it_could_not_hold_the_expert():
    text = DAggerWrapper(gym.make("CartPole-v1"), lambda obs: 0).spec.to_json()
    with pytest.raises(ValueError, match=r"cannot hold .*lambda"):
        gym.make(EnvSpec.from_json(text))


def test_a_spec_that_the_first_release_stored_still_works():
    text = DAggerWrapper(gym.make("imitation_envs/Tightrope-v0")).spec.to_json()
    old = text.replace("wrappers.single:", "wrappers.faces:")
    assert old != text
    assert first_label(EnvSpec.from_json(old)) == first_label(EnvSpec.from_json(text))
