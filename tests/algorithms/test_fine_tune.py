import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import QRDQN, TQC, MaskablePPO, RecurrentPPO
from sklearn.linear_model import Ridge
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from classic import EXPERTS
from imitation_envs import evaluate
from imitation_envs.algorithms import fine_tune
from imitation_envs.learning.sb3.learner import SB3Learner
from imitation_envs.wrappers import DAggerWrapper, SB3DAggerWrapper, VectorDAggerWrapper

pytestmark = pytest.mark.filterwarnings("ignore:no episode ended", "ignore:the expert does no better than chance")
RANDOM = {"CartPole-v1": 22, "Pendulum-v1": -1200}


def build(kind, env, policy="MlpPolicy", **settings):
    if kind in (SAC, TD3, DDPG, TQC):
        settings = {"batch_size": 64, "policy_kwargs": {"net_arch": [48, 48]}} | settings
    if kind in (SAC, TD3, DDPG, DQN, TQC, QRDQN):
        settings["buffer_size"] = 10_000
    return kind(policy, env, seed=0, device="cpu", **settings)


def clone(kind, id, env=None, **settings):
    model = build(kind, env or make_vec_env(id, 4), **settings)
    taught = VectorDAggerWrapper(gym.make_vec(id, 8), EXPERTS[id])
    taught.learn(model, rounds=4, steps_per_round=1200, seed=0, eval_episodes=0)  # two can leave a blind spot
    return model


def score(model, id):
    env = gym.make_vec(id, 16)
    policy = SB3Learner(model).snapshot(env.single_observation_space, env.single_action_space)
    return evaluate(policy, env, episodes=16, seed=0, max_steps=200).mean_return - RANDOM[id]


EAGER_DQN = {"learning_rate": 1e-3, "target_update_interval": 250, "train_freq": 1}


@pytest.mark.parametrize(
    ("kind", "id", "settings"),
    [
        (PPO, "Pendulum-v1", {"n_steps": 128}),
        (A2C, "CartPole-v1", {}),
        (SAC, "Pendulum-v1", {}),
        (TD3, "Pendulum-v1", {}),
        (DDPG, "Pendulum-v1", {}),
        (DQN, "CartPole-v1", EAGER_DQN),
    ],
)
def test_rl_continues_after_cloning_and_the_return_does_not_collapse(kind, id, settings):
    model = clone(kind, id, **settings)
    scores = [score(model, id)]
    assert scores[0] > 150

    def test(*_):
        if model.num_timesteps % 600 == 0:
            scores.append(score(model, id))
        return True

    assert fine_tune(model, 2400, callback=test) is model
    assert model._n_updates > 0 and len(scores) > 3
    assert min(*scores, score(model, id)) >= 0.9 * scores[0]


def test_plain_rl_does_collapse():
    model = clone(TD3, "Pendulum-v1")
    before = score(model, "Pendulum-v1")
    assert score(model.learn(800), "Pendulum-v1") < 0.5 * before


class Dial(gym.Env):
    """One-step episodes, in which the best action is 1."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 10.0 * np.ravel(action).item(), True, False, {}

    def action_masks(self):
        return [True, True]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (PPO, {"n_steps": 32}),
        (A2C, {"use_sde": True}),
        (SAC, {}),
        (TD3, {}),
        (DQN, EAGER_DQN | {"exploration_final_eps": 0.5}),
        (A2C, {}),
        (MaskablePPO, {"n_steps": 32, "learning_rate": 3e-3}),
        (TQC, {}),
        (QRDQN, EAGER_DQN | {"exploration_final_eps": 0.5, "policy_kwargs": {"n_quantiles": 5}}),
    ],
)
def test_it_passes_a_flawed_teacher(kind, settings):
    discrete = kind in (DQN, QRDQN, MaskablePPO) or (kind is A2C and not settings)
    space = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))
    model = build(kind, DummyVecEnv([lambda: Dial(space)] * 4), **settings)
    DAggerWrapper(Dial(space), lambda obs: 0 if discrete else [0.0]).learn(model, rounds=1, steps_per_round=50, seed=0)
    assert evaluate(model, Dial(space), seed=0).mean_return == pytest.approx(0, abs=0.3)
    fine_tune(model, 2400 if kind in (DQN, QRDQN) else 1000)
    assert evaluate(model, Dial(space), seed=0).mean_return > 1


@pytest.mark.parametrize("kind", [PPO, DQN])
def test_the_warm_up_teaches_the_critic_and_keeps_the_actions(kind):
    model = clone(kind, "CartPole-v1", gamma=0.9)
    observations = np.random.default_rng(0).normal(0, 0.02, (200, 4)).astype(np.float32)
    before = model.predict(observations, deterministic=True)[0]
    fine_tune(model, 800, warm_up=800)
    assert model.num_timesteps == 800 and model._n_updates == 0
    assert np.array_equal(model.predict(observations, deterministic=True)[0], before)
    inputs = torch.tensor(observations)
    values = model.policy.predict_values(inputs) if kind is PPO else model.q_net_target(inputs).amax(1)
    assert values.mean().item() == pytest.approx(1 / (1 - 0.9), rel=0.2)


def test_observation_statistics_hold_still_and_the_model_saves(tmp_path):
    env = VecNormalize(make_vec_env("Pendulum-v1", 4))
    model = clone(A2C, "Pendulum-v1", env)
    mean, count = env.obs_rms.mean.copy(), env.obs_rms.count
    fine_tune(model, 400)
    assert np.allclose(env.obs_rms.mean, mean) and env.obs_rms.count == count and env.ret_rms.count > 399
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in model.policy.modules())
    model.save(tmp_path / "model")
    assert A2C.load(tmp_path / "model", env).learn(20).num_timesteps == 20


@pytest.mark.parametrize("kind", [A2C, SAC])
def test_images_in_a_dict(kind):
    game = gym.make("imitation_envs/KartRacing-v0", obs_type="pixels", obs_size=(36, 40), max_episode_steps=4)
    env = gym.wrappers.TransformObservation(game, lambda obs: {"view": obs}, spaces.Dict(view=game.observation_space))
    model = build(kind, env, "MultiInputPolicy")
    DAggerWrapper(env).learn(SB3Learner(model, min_steps=2), rounds=1, steps_per_round=8, seed=0, eval_episodes=0)
    fine_tune(model, 10, warm_up=5)
    assert model._n_updates > 0 and all(weights.isfinite().all() for weights in model.policy.parameters())


@pytest.mark.parametrize("cloned", [True, False])
@pytest.mark.parametrize("kind", [PPO, TD3])
def test_the_noise_follows_the_actions_that_are_used_and_not_the_bounds(kind, cloned):
    wide = spaces.Box(-100, 100, (1,))
    model = build(kind, DummyVecEnv([lambda: Dial(wide)] * 4))
    DAggerWrapper(Dial(wide), lambda obs: obs).learn(model, rounds=1, steps_per_round=100, seed=0, eval_episodes=0)
    if not cloned:  # as far as fine_tune can tell
        del model.imitation_noise
    fine_tune(model, 200, warm_up=200, noise=0.2)
    deviation = model.policy.log_std.exp().item() if kind is PPO else 100 * model.action_noise.base_noise._sigma.item()
    assert deviation == pytest.approx(0.2, rel=0.15)


def test_what_the_user_set_or_froze_is_kept():
    model = clone(PPO, "Pendulum-v1", n_steps=16, target_kl=0, learning_rate=0, policy_kwargs={"log_std_init": -1})
    model.policy.value_net.requires_grad_(False)
    before = model.policy.parameters_to_vector()
    fine_tune(model, 128)
    assert model.target_kl == 0 and np.array_equal(model.policy.parameters_to_vector(), before)


@pytest.mark.parametrize("wrapper", [DAggerWrapper, SB3DAggerWrapper])
def test_a_dagger_wrapper_round_the_models_env_neither_asks_nor_mixes(wrapper):
    asked, weights = [], []

    def expert(obs):
        asked.append(obs)
        return 0

    for is_wrapped in (False, True):
        env = gym.make("CartPole-v1") if wrapper is DAggerWrapper else make_vec_env("CartPole-v1", 2)
        env = wrapper(env, expert, beta=0.5) if is_wrapped else env
        model = fine_tune(build(PPO, env, n_steps=32, batch_size=32), 200)
        weights.append(model.policy.parameters_to_vector())
    assert np.array_equal(*weights) and not asked and len(env.dataset) == 0
    env.learn(model, rounds=1, steps_per_round=20, eval_episodes=0)
    assert len(asked) == len(env.dataset) == 20


def test_bad_input_is_refused():
    model = PPO("MlpPolicy", "CartPole-v1")
    with pytest.raises(TypeError, match="SB3 model"):
        fine_tune(Ridge(), 100)
    with pytest.raises(TypeError, match="needs a memory of its own"):
        fine_tune(RecurrentPPO("MlpLstmPolicy", "CartPole-v1"), 100)
    with pytest.raises(TypeError, match="'rounds'"):
        fine_tune(model, 100, rounds=3)
    for settings in ({"total_timesteps": 0}, {"warm_up": 101}, {"noise": 0}, {"noise": 2}):
        with pytest.raises(ValueError, match=next(iter(settings))):
            fine_tune(model, **{"total_timesteps": 100} | settings)
    model.env = None
    with pytest.raises(ValueError, match="set_env"):
        fine_tune(model, 100)


def test_the_algorithms_do_not_import_torch():
    code = "import sys, imitation_envs.algorithms; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
