import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from sklearn.linear_model import Ridge
from stable_baselines3 import PPO
from stable_baselines3.common import env_util
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from imitation_envs import evaluate, make_vec_env
from imitation_envs.wrappers import SB3DAggerWrapper

KART = "imitation_envs/KartRacing-v0"


def comparable(infos):
    for info in infos:
        info.get("episode", {}).pop("t", None)
    return infos


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("KartRacing", {"max_episode_steps": 25}),
        ("KartRacing", {"max_episode_steps": 25, "obs_type": "pixels", "obs_size": (8, 12)}),
        ("Platformer", {"max_episode_steps": 40, "action_type": "discrete"}),
        ("Handwriting", {}),
        ("Handwriting", {"max_episode_steps": -1}),
        ("Tightrope", {"horizon": 9}),
    ],
)
def test_it_plays_as_sb3s_own_vec_env(name, settings):
    id = f"imitation_envs/{name}-v0"
    ours, theirs = make_vec_env(id, 3, seed=4, **settings), env_util.make_vec_env(id, 3, seed=4, env_kwargs=settings)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert data_equivalence(ours.reset(), theirs.reset(), exact=True)
    assert data_equivalence(ours.action_space.sample(), theirs.action_space.sample(), exact=True)
    episodes = 0
    for _ in range(60):
        actions = np.array([theirs.action_space.sample() for _ in range(3)])
        (*got, infos), (*wanted, their_infos) = ours.step(actions), theirs.step(actions)
        assert data_equivalence(got, wanted, exact=True)
        np.testing.assert_equal(comparable(infos), comparable(their_infos))
        assert ours.reset_infos == theirs.reset_infos
        episodes += got[2].sum()
    assert episodes >= 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["KartRacing", "Platformer", "Handwriting", "Tightrope"])
def test_sb3s_checker_passes_without_a_warning(name):
    check_env(gym.make(f"imitation_envs/{name}-v0").unwrapped)


@pytest.mark.filterwarnings("ignore:.*latest versioned environment")
@pytest.mark.parametrize("id", ["imitation_envs:imitation_envs/Tightrope-v0", "imitation_envs/Tightrope"])
def test_it_is_called_as_sb3s_own_is(id):
    ours, theirs = (make(id, 2, 7, env_kwargs={"horizon": 1}) for make in (make_vec_env, env_util.make_vec_env))
    assert np.array_equal(ours.reset(), theirs.reset())
    assert ours.step(np.zeros(2, int))[2].all()


def test_sb3_trains_and_evaluates_on_it():
    env = VecNormalize(VecFrameStack(make_vec_env(KART, 4, max_episode_steps=10), 2))
    model = PPO("MlpPolicy", env, n_steps=16, n_epochs=1, seed=0).learn(64)
    assert [episode["l"] for episode in model.ep_info_buffer] == [10] * 4
    assert evaluate_policy(model, env, 4)[0] == pytest.approx(8, abs=0.5)  # raw rewards, through the episode reports


def test_dagger_finds_the_oracle_behind_it():
    env = SB3DAggerWrapper(make_vec_env(KART, 4))
    run = env.learn(Ridge(1e-3), rounds=3, steps_per_round=800, seed=0, eval_episodes=0)
    assert evaluate(run.policy, env, episodes=2, seed=0).metrics["falls"] == 0


def test_it_renders_a_frame_for_each_env():
    env = make_vec_env("imitation_envs/Tightrope-v0", 2, render_mode="rgb_array")
    env.reset()
    frames = env.get_images()
    assert len(frames) == 2 and env.render().size == 2 * frames[0].size


def test_attributes_are_shared():
    env = make_vec_env(KART, 2)
    env.set_attr("note", 3)
    assert env.get_attr("note", 1) == [3] and env.has_attr("game") and not env.has_attr("action_masks")
    with pytest.raises(ValueError, match="one object"):
        env.set_attr("note", 4, indices=0)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="not one of our envs"):
        make_vec_env("CartPole-v1")
    with pytest.raises(ValueError, match="n_envs"):
        make_vec_env(KART, 0)
    env = make_vec_env(KART, 2)
    env.set_options([{"word": 1}, {}])
    with pytest.raises(ValueError, match="same reset options"):
        env.reset()
