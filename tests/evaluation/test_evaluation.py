"""`evaluate` reports what the field means by a score and by success."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.atari_wrappers import ClipRewardEnv, EpisodicLifeEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from imitation_envs import evaluate
from imitation_envs.wrappers import DAggerWrapper
from toys import KINDS, Clock, wrap


class ThreeLives(Clock):
    """A game of 12 steps that each earn 5, in which a life is lost every 4."""

    ale = property(lambda self: self)

    def __init__(self):
        super().__init__(12)

    def lives(self):
        return 3 - self.time // 4

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, 5.0, *rest


class Flags(gym.Wrapper):
    """Sets a key at one step of the episode, and at no other."""

    def __init__(self, key, at, flag=True):
        super().__init__(Clock())
        self.key, self.at, self.flag = key, at, flag

    def step(self, action):
        obs, *middle, _ = self.env.step(action)
        return obs, *middle, {self.key: self.flag} if obs[0] == self.at else {}


def evaluated(kind, make, episodes=3):
    env = wrap(kind, [make] * 2, lambda obs: 1)
    result = evaluate(lambda obs: 1, env, episodes=episodes, seed=0)
    env.close()
    return result


@pytest.mark.parametrize("monitor", [Monitor, gym.wrappers.RecordEpisodeStatistics])
@pytest.mark.parametrize("kind", KINDS)
def test_under_a_monitor_the_return_is_a_whole_games_score(kind, monitor):
    result = evaluated(kind, lambda: ClipRewardEnv(EpisodicLifeEnv(monitor(ThreeLives()))))
    assert result.returns.tolist() == [60] * 3


def test_without_a_monitor_the_return_is_the_sum_of_the_rewards():
    assert evaluated("single", lambda: ClipRewardEnv(EpisodicLifeEnv(ThreeLives()))).returns.tolist() == [4] * 3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("key, at, share", [("success", 2, 1), ("is_success", 2, 0), ("is_success", 5, 1)])
def test_success_counts_however_the_env_flags_it(kind, key, at, share):
    metrics = evaluated(kind, lambda: Flags(key, at)).metrics
    assert (metrics[key], metrics["success_once"], metrics["success_at_end"]) == (share, 1, at == 5)


@pytest.mark.parametrize("kind", ["single", "same_step"])
@pytest.mark.parametrize("key, flag", [("goal_achieved", True), ("is_success", np.ones(1))])
def test_success_may_have_adroits_name_or_be_an_array(kind, key, flag):
    metrics = evaluated(kind, lambda: Flags(key, 5, flag)).metrics
    assert metrics[key] == metrics["success_once"] == 1


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_all_of_a_fixed_set_is_played_once_on_any_vector_env(mode):
    name, settings = "imitation_envs/Handwriting-v0", {"split": "validation"}
    wanted = evaluate(lambda obs: 0, gym.make(name, **settings), episodes="all", seed=0).lengths
    assert np.array_equal(
        evaluate(lambda obs: 0, gym.make_vec(name, 7, mode, **settings), episodes="all").lengths, wanted
    )


def test_a_wrappers_own_expert_gets_its_own_view():
    def expert(obs):
        return int(obs[2] + 0.2 * obs[3] > 0)

    env = DAggerWrapper(gym.make("CartPole-v1", max_episode_steps=80), expert, learner_obs=lambda obs: obs[:2])
    assert evaluate(expert, env, episodes=2, seed=0).mean_return == 80
    assert evaluate(lambda obs: len(obs) - 2, env, episodes=2, seed=0).mean_return < 20
    assert len(env.dataset) == 0


@pytest.mark.parametrize("vector", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv, DummyVecEnv])
def test_wrappers_inside_sub_envs_neither_label_nor_mix(vector):
    def make():
        return DAggerWrapper(gym.make("CartPole-v1"), lambda obs: int(obs[2] + obs[3] > 0), beta=1)

    alone = evaluate(lambda obs: 0, gym.make("CartPole-v1"), episodes=4, seed=0)
    env = vector([make] * 2)
    assert evaluate(lambda obs: 0, env, episodes=4, seed=0).returns.tolist() == alone.returns.tolist()
    assert [len(dataset) for dataset in env.get_attr("dataset")] == [0, 0]
    env.reset()
    env.step(np.zeros(2, int))
    assert [len(dataset) for dataset in env.get_attr("dataset")] == [1, 1]
    env.close()


def test_a_method_is_known_as_the_wrappers_own_expert():
    class Planner:
        def act(self, obs):
            return int(obs[2] + obs[3] > 0)

    planner = Planner()
    env = DAggerWrapper(gym.make("CartPole-v1"), planner.act, learner_obs=[3, 0, 0, 1])
    alone = evaluate(planner.act, gym.make("CartPole-v1"), episodes=2, seed=0)
    assert evaluate(planner.act, env, episodes=2, seed=0).returns.tolist() == alone.returns.tolist()


@pytest.mark.filterwarnings("ignore:.*ERROR")
def test_a_sub_envs_error_is_the_one_that_is_told():
    def make():
        return DAggerWrapper(gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda _: 1 / 0), lambda obs: 0)

    env = gym.vector.AsyncVectorEnv([make])
    with pytest.raises(ZeroDivisionError):
        evaluate(lambda obs: 0, env)
    env.close(terminate=True)
