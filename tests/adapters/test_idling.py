"""Sub-envs that nobody looks at are not stepped."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from sklearn.linear_model import Ridge

from imitation_envs import evaluate, wrappers
from imitation_envs.learning import History

KINDS = [*AutoresetMode, "sb3"]
pytestmark = pytest.mark.filterwarnings("ignore:the expert does no better than chance")  # the episodes are too short


class Counted(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return super().step(action)


def balance(obs):
    return int(obs[2] + obs[3] > 0)


def batch(kind, name, width, limit=30):
    sub_envs = [Counted(gym.make(name, max_episode_steps=limit)) for _ in range(width)]
    makers = [lambda sub_env=sub_env: sub_env for sub_env in sub_envs]
    if kind == "sb3":
        sb3 = pytest.importorskip("stable_baselines3.common.vec_env", reason="it needs the sb3 extra")
        return sb3.VecMonitor(sb3.DummyVecEnv(makers)), sub_envs
    env = gym.vector.SyncVectorEnv(makers, autoreset_mode=kind)
    return gym.wrappers.vector.TransformReward(env, np.positive), sub_envs


def wrap(kind, env, expert):
    return (wrappers.SB3DAggerWrapper if kind == "sb3" else wrappers.VectorDAggerWrapper)(env, expert)


@pytest.mark.parametrize("kind", KINDS)
def test_an_evaluation_steps_only_the_sub_envs_that_it_needs(kind):
    env, sub_envs = batch(kind, "CartPole-v1", 8)
    result = evaluate(lambda obs: 0, env, episodes=3, seed=5)
    alone = evaluate(lambda obs: 0, gym.make("CartPole-v1", max_episode_steps=30), episodes=3, seed=5)
    assert result.returns.tolist() == alone.returns.tolist()
    assert [sub_env.steps > 0 for sub_env in sub_envs] == [True] * 3 + [False] * 5
    env.reset()
    env.step(np.zeros(8, int))
    assert [sub_env.steps for sub_env in sub_envs[3:]] == [1] * 5


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("learner", [Ridge(), History(Ridge())], ids=["plain", "memory"])
def test_a_wide_batch_collects_what_its_first_sub_envs_would_alone(kind, learner):
    datasets = []
    for width in (2, 9):
        env, sub_envs = batch(kind, "CartPole-v1", width, limit=150)  # in which the expert is plainly above chance
        env = wrap(kind, env, balance)
        env.learn(learner, max_labels=600, seed=0, eval_episodes=2, callback=lambda run: None, progress=False)
        datasets.append(env.dataset)
    narrow, wide = datasets
    assert [sub_env.steps for sub_env in sub_envs[2:]] == [0] * 7
    assert len(wide) == 600
    assert list(map(len, wide.episodes)) == list(map(len, narrow.episodes))
    assert np.array_equal(wide.observations, narrow.observations)


@pytest.mark.parametrize("kind", KINDS)
def test_masks_stay_right_beside_idle_sub_envs(kind):
    env, sub_envs = batch(kind, "Taxi-v4", 6)
    mask_of = sub_envs[0].unwrapped.action_mask
    env = wrap(kind, env, lambda state: int(mask_of(state).argmax()))
    env.learn(Ridge(), max_labels=120, seed=0, eval_episodes=1, progress=False)
    assert np.array_equal(env.dataset.action_masks, [mask_of(state) for state in env.dataset.observations])
