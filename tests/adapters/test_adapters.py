"""What every kind of env does alike behind its adapter."""

import functools
import os

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.subenvs import SubEnvObjects, in_each
from imitation_envs.wrappers import VectorDAggerWrapper
from toys import KINDS, Clock, drive, wrap

FROZEN = "NormalizeObservation has been frozen"


class Numbered(Clock):
    def reset(self, *, seed=None, options=None):
        self.number = (options or {}).get("number", 0)
        return super().reset(seed=seed)

    def step(self, action):
        return *super().step(action)[:4], {7: self.time, "_hidden": 1, "parts": {"number": self.number}}


@pytest.mark.parametrize("kind", KINDS)
def test_each_sub_env_is_reset_with_its_own_option(kind):
    env = wrap(kind, [Numbered] * 2, lambda obs: 0)
    adapter = env.labeller.adapter
    adapter.reset_each(0, {"number": np.array([5, 8][: adapter.num_envs])})
    assert adapter.obs[:, 1].tolist() == [5, 8][: adapter.num_envs]
    adapter.reset(0)
    assert not adapter.obs.any()
    env.close()


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("outside", [False, True])
def test_info_is_whole_and_belongs_to_the_episode_that_ended(mode, outside):
    record = (lambda env: env) if outside else gym.wrappers.RecordEpisodeStatistics
    env = gym.vector.SyncVectorEnv([lambda n=n: record(Numbered(n)) for n in (2, 3)], autoreset_mode=mode)
    adapter = adapt_env(gym.wrappers.vector.RecordEpisodeStatistics(env) if outside else env)
    adapter.reset(0)
    adapter.step(np.ones(2, int))
    result = adapter.step(np.ones(2, int))
    ended, running = adapter.info(result, 0), adapter.info(result, 1)
    assert ended.pop("episode")["r"] == 2
    assert ended == running == {7: 2, "_hidden": 1, "parts": {"number": 0}}


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_sub_envs_in_other_processes_are_reached_with_no_patch(context):
    env = gym.vector.AsyncVectorEnv([functools.partial(gym.make, "CartPole-v1")], context=context)
    assert in_each(env, lambda sub_env, n: (type(sub_env).__name__, n), [4]) == [("TimeLimit", 4)]
    objects = SubEnvObjects(env, lambda sub_env: {"process": os.getpid()})
    with pytest.raises(KeyError):
        list(objects.call("pop", {0: ("missing",)}))
    assert dict(objects.call("pop", {0: ("process",)})) == {0: env.processes[0].pid}
    env.close()
    assert not [name for name in vars(gym.Env) if "imitation" in name]


class Arm(Clock):
    action_space = spaces.Dict(move=spaces.Box(-9, 9, (2,)), hand=spaces.Tuple([spaces.Discrete(2)]))

    def step(self, action):
        assert self.action_space.contains(action), action
        return super().step(action["move"][0] + action["hand"][0])


@pytest.mark.parametrize("kind", ["single", "next_step", "dummy"])
@pytest.mark.parametrize("beta", [0, 1])
def test_nested_actions_pass_through_step_and_info(kind, beta):
    env = wrap(kind, [Arm] * 2, lambda obs: {"hand": (1,), "move": [3, 4]}, beta=beta)
    mine = {"move": np.float32([1, 2]), "hand": (0,)}
    batch = {"move": np.float32([[1, 2]] * 2), "hand": (np.zeros(2, int),)}
    env.reset()
    _, reward, *_, info = env.step({"single": mine, "next_step": batch, "dummy": [mine] * 2}[kind])
    info = info[0] if kind == "dummy" else info
    assert np.all(reward == (4 if beta else 1))
    assert env.action_space.contains(info["expert_action"]) and env.action_space.contains(info["executed_action"])
    assert np.all(info["executed_action"]["move"] == ([3, 4] if beta else [1, 2]))
    assert np.all(env.dataset.expert_actions["move"] == [3, 4]) and np.all(env.dataset.expert_actions["hand"][0] == 1)
    with pytest.raises(ValueError, match="expected an action in Dict"):
        env.step({"move": mine["move"]})


def scaled_clock():
    return gym.wrappers.NormalizeObservation(Clock(10, number=7))


@pytest.mark.parametrize("kind", ["single", "same_step", "async", "dummy"])
def test_a_blank_normaliser_gets_the_same_real_statistics_everywhere(kind):
    with pytest.warns(UserWarning, match=FROZEN):
        env = wrap(kind, [scaled_clock] * 2, lambda obs: 0)
    drive(env, 20)
    state = env.labeller.adapter.normalizer_state()
    env.close()
    np.testing.assert_allclose(state["0.mean"], [[5, 7]] * len(state["0.mean"]), rtol=1e-2)
    np.testing.assert_allclose(state["0.var"], [[10, 1]] * len(state["0.mean"]), rtol=1e-2)
    np.testing.assert_allclose(np.unique(env.dataset.observations[:, 0]), (np.arange(10) - 5) / 10**0.5, atol=0.01)


def test_filling_a_normaliser_leaves_the_users_seed_and_statistics_alone():
    def first_state(wrapped):
        env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
        env.reset(seed=5)
        if wrapped:
            wrap("single", [lambda: env], lambda obs: 0)
        env.reset()
        return env.unwrapped.state.tolist()

    by_hand, frozen = scaled_clock(), scaled_clock()
    by_hand.obs_rms.mean[:] = 3
    frozen.update_running_mean = False
    with pytest.warns(UserWarning, match=FROZEN):
        assert first_state(True) == first_state(False)
        wrap("next_step", [lambda: by_hand, lambda: frozen], lambda obs: 0)
    assert (by_hand.obs_rms.mean.tolist(), frozen.obs_rms.mean.tolist()) == ([3, 3], [0, 0])


def test_statistics_go_from_one_kind_of_env_to_another():
    vector = gym.wrappers.vector.NormalizeObservation(gym.vector.SyncVectorEnv([lambda: Clock(10, 7)] * 2))
    with pytest.warns(UserWarning, match=FROZEN):
        source = VectorDAggerWrapper(vector, lambda obs: 0).labeller.adapter
    source.reset(0)
    for env in (scaled_clock(), gym.vector.SyncVectorEnv([scaled_clock] * 3)):
        adapter = adapt_env(env)
        adapter.load_normalizer_state(source.normalizer_state())
        adapter.reset(0)
        np.testing.assert_allclose(adapter.obs, np.repeat(source.obs[:1], adapter.num_envs, 0), atol=1e-6)
    assert source.obs[0, 0] == pytest.approx(-5 / 10**0.5, rel=0.02)


def test_one_nan_does_not_ruin_the_statistics():
    glitching = gym.wrappers.TransformObservation(Clock(10), lambda obs: np.where(obs == 4, np.nan, obs), None)
    env = gym.wrappers.NormalizeObservation(glitching)
    with pytest.warns(UserWarning, match=FROZEN):
        wrap("single", [lambda: env], lambda obs: 0)
    assert env.obs_rms.mean[0] == pytest.approx(5.1, abs=0.05)
