"""SB3 and sb3-contrib models as learners: what they become, and what must stay as the user made it."""

import copy
import csv

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import QRDQN, TQC, MaskablePPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.logger import configure
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from torch import nn

from imitation_envs import evaluate, load_policy
from imitation_envs.algorithms import dagger, smile
from imitation_envs.learning import SB3Learner
from imitation_envs.wrappers import DAggerWrapper, SB3DAggerWrapper
from toys import Draws

PLANE = spaces.Box(-1, 1, (2,))
SIDES = spaces.Discrete(2)
QUICK = {"rounds": 1, "steps_per_round": 200, "seed": 0, "eval_episodes": 0}
SMALL = {"buffer_size": 10, "policy_kwargs": {"net_arch": [32]}}


def side(obs):
    return int(obs[0] > 0)


def clone(model, env, answer, **settings):
    """The policy and the dataset of a short run."""
    wrapper = DAggerWrapper(env, answer)
    return wrapper.learn(SB3Learner(model, **{"min_steps": 60} | settings), **QUICK).policy, wrapper.dataset


def predicted(model, dataset):
    return model.predict(copy.deepcopy(dataset.observations), deterministic=True)[0]  # torch warns of read-only arrays


def assert_same_weights(module, before):
    for name, tensor in module.state_dict().items():
        assert torch.equal(tensor, before[name]), name


@pytest.mark.parametrize(
    ("family", "space", "answer", "settings"),
    [
        (TQC, spaces.Box(2, 4, (2,)), lambda obs: 3 + obs / 2, SMALL),
        (QRDQN, SIDES, side, {"buffer_size": 10, "policy_kwargs": {"n_quantiles": 5}}),
        (MaskablePPO, spaces.MultiDiscrete([2, 3]), lambda obs: [side(obs), 2 * side(-obs)], {}),
        (MaskablePPO, spaces.MultiBinary(2), lambda obs: obs > 0, {}),
    ],
)
def test_sb3_contrib_models_train_in_place_and_their_policies_save(family, space, answer, settings, tmp_path):
    env = Draws(PLANE, space, answer)
    model = family("MlpPolicy", env, **settings)
    policy, dataset = clone(model, env, answer)
    policy.save(tmp_path / "policy")
    assert np.abs(predicted(model, dataset) - dataset.expert_actions).mean() < 0.05
    assert np.allclose(load_policy(tmp_path / "policy").act(dataset.observations), predicted(model, dataset), atol=1e-4)
    if family is QRDQN:
        assert_same_weights(model.policy.quantile_net_target, model.policy.quantile_net.state_dict())


@pytest.mark.parametrize("normalized", [False, True])
def test_dict_observations_are_matched_by_key(normalized):
    ours = spaces.Dict(position=spaces.Box(0, 50, (2,)), goal=PLANE)
    theirs = spaces.Dict({"position": spaces.Box(0, 50, (2,)), "goal": PLANE})
    assert list(ours) != list(theirs)

    def answer(obs):
        return int(obs["position"][0] > 25)

    model_env = DummyVecEnv([lambda: Draws(theirs, SIDES, answer)])
    model_env = VecNormalize(model_env) if normalized else model_env
    model = PPO("MultiInputPolicy", model_env)
    policy, dataset = clone(model, Draws(ours, SIDES, answer), answer)
    seen = model_env.normalize_obs(dataset.observations) if normalized else copy.deepcopy(dataset.observations)
    assert (model.predict(seen, deterministic=True)[0] == dataset.expert_actions).mean() > 0.95
    assert np.array_equal(model.predict(seen, deterministic=True)[0], policy.act(dataset.observations))


PICTURE = spaces.Box(0, 255, (4, 5, 1), np.uint8)


@pytest.mark.parametrize(
    "change",
    [
        VecNormalize,
        lambda env: VecNormalize(env, norm_obs=False),
        lambda env: VecFrameStack(env, 2),
        lambda env: VecNormalize(VecFrameStack(env, 2)),
    ],
    ids=["normalized", "rewards_alone", "stacked", "stacked_and_normalized"],
)
def test_a_loaded_model_on_changed_images_plays_as_its_policy_does(change, tmp_path):
    def answer(obs):
        return int(obs[1, 2, -1] > 127)

    env = change(DummyVecEnv([lambda: Draws(PICTURE, SIDES, answer)]))
    PPO("MlpPolicy", env, seed=0).save(tmp_path / "model")
    model = PPO.load(tmp_path / "model", env=env)
    policy = SB3DAggerWrapper(env, answer).learn(SB3Learner(model, min_steps=60), **QUICK).policy
    score = evaluate(policy, env, episodes=5, seed=1).mean_return
    env.training = env.norm_reward = False
    env.seed(1)
    obs, total = env.reset(), 0
    for _ in range(50):
        obs, reward, _, _ = env.step(model.predict(obs, deterministic=True)[0])
        total += reward.item()
    assert score > 0.8 and total / 5 == pytest.approx(score, abs=0.1)


def test_a_model_for_other_bounds_is_refused_by_name():
    model = PPO("MlpPolicy", Draws(PLANE, spaces.Box(-1, 1, (1,)), None))
    with pytest.raises(ValueError, match=r"actions in Box\(-1.0, 1.0.*takes Box\(-2.0, 2.0"):
        clone(model, Draws(PLANE, spaces.Box(-2, 2, (1,)), None), side)


def test_the_models_own_predict_counts_from_the_spaces_start(tmp_path):
    env = Draws(spaces.Discrete(3, start=4), spaces.Discrete(3, start=-1), lambda obs: 5 - obs)
    model = PPO("MlpPolicy", env)
    clone(model, env, env.answer)
    model.save(tmp_path / "model")
    for one in (model, PPO.load(tmp_path / "model")):
        assert one.predict(np.array([4, 5, 6]), deterministic=True)[0].tolist() == [1, 0, -1]


class Through(BaseFeaturesExtractor):
    def __init__(self, space, encoder):
        super().__init__(space, 16)
        self.encoder = encoder

    def forward(self, observations):
        return self.encoder(observations)


@pytest.mark.parametrize("restart", [False, True])
def test_frozen_parts_keep_their_weights_and_statistics(restart):

    encoder = nn.Sequential(nn.Linear(2, 16), nn.BatchNorm1d(16), nn.Tanh())
    env = Draws(PLANE, PLANE, lambda obs: obs / 2)
    keywords = {"features_extractor_class": Through, "features_extractor_kwargs": {"encoder": encoder}}
    model = PPO("MlpPolicy", env, policy_kwargs=keywords)
    frozen = nn.ModuleList([encoder, nn.ParameterList([model.policy.log_std, model.policy.action_net.bias])])
    before = copy.deepcopy(frozen.requires_grad_(False).state_dict())
    wrapper = DAggerWrapper(env, env.answer)
    (smile if restart else dagger)(wrapper, SB3Learner(model, min_steps=60), **QUICK | {"rounds": 2})
    assert_same_weights(frozen, before)
    assert np.abs(predicted(model, wrapper.dataset) - wrapper.dataset.expert_actions).mean() < 0.05


@pytest.mark.parametrize("settings", [{"learning_rate": 0}, {"epochs": 0, "min_steps": 0}])
def test_a_zero_leaves_even_a_new_model_as_it_is(settings):
    env = Draws(spaces.Box(0, 100, (2,)), PLANE, lambda obs: obs / 200)
    model = PPO("MlpPolicy", env)
    before = copy.deepcopy(model.policy.state_dict())
    clone(model, env, env.answer, **settings)
    assert_same_weights(model.policy, before)


def test_training_starts_from_weights_that_were_loaded_or_written():
    env = Draws(spaces.Box(0, 100, (2,)), SIDES, side)
    loaded, written = PPO("MlpPolicy", env), PPO("MlpPolicy", env)
    loaded.policy.load_state_dict(PPO("MlpPolicy", env).policy.state_dict())
    for parameter in written.policy.parameters():
        parameter.data.normal_(0, 0.1)
    for model in (loaded, written):
        before = model.policy.parameters_to_vector()
        clone(model, env, side, learning_rate=1e-12, min_steps=2)
        assert np.allclose(model.policy.parameters_to_vector(), before, atol=1e-4)


@pytest.mark.parametrize(("family", "settings"), [(PPO, {}), (SAC, SMALL)])
def test_the_fit_and_the_noise_follow_the_labels_and_not_the_bounds(family, settings):
    env = Draws(PLANE, spaces.Box(-1000, 1000, (2,)), lambda obs: obs * [1, 0.1])
    model = family("MlpPolicy", env, **settings)
    _, dataset = clone(model, env, env.answer, min_steps=100)
    assert (np.abs(predicted(model, dataset) - dataset.expert_actions).mean(0) < [0.03, 0.003]).all()
    tries = model.predict(np.zeros((500, 2), np.float32))[0]
    assert tries.std(0) == pytest.approx([0.1, 0.01], rel=0.2)


def test_noise_that_the_user_named_or_wrote_is_kept():
    env = Draws(PLANE, PLANE, lambda obs: obs)
    named, written = PPO("MlpPolicy", env, policy_kwargs={"log_std_init": 0}), PPO("MlpPolicy", env)
    written.policy.log_std.data.fill_(-0.5)
    for model, log_std in ((named, 0), (written, -0.5)):
        clone(model, env, env.answer, min_steps=2)
        assert model.policy.log_std.tolist() == [log_std] * 2


def test_a_diverged_fit_leaves_the_model_as_it_was():
    env = Draws(PLANE, PLANE, lambda obs: obs)
    model = PPO("MlpPolicy", env, seed=0)
    before = copy.deepcopy(model.policy.state_dict())
    with pytest.raises(ValueError, match="diverged"):
        clone(model, env, env.answer, learning_rate=1e30)
    assert_same_weights(model.policy, before)


def test_any_name_stays_one_column_of_the_csv_log(tmp_path):
    model = PPO("MlpPolicy", "CartPole-v1")
    model.set_logger(configure(str(tmp_path), ["csv"]))
    learner = SB3Learner(model)
    learner.log({"labels": 1, "speed, m/s": 3, 'a "b"\nc': 4})
    learner.log({"labels": 2, "speed, m/s": 5, "=later": 6})
    with open(tmp_path / "progress.csv", newline="") as file:
        first, second = csv.DictReader(file)
    assert first == {"dagger/labels": "1", "dagger/speed, m/s": "3", 'dagger/a "b" c': "4", "dagger/=later": ""}
    assert (second["dagger/speed, m/s"], second["dagger/=later"]) == ("5", "6")


def test_a_maskable_model_learns_among_the_allowed_actions():
    class Doors(Draws):
        """The best door is the first that is open, and the observation does not show which are."""

        def action_masks(self):
            return np.array([self.time % 3 == 0, self.time % 3 != 2, True])

    env = Doors(PLANE, spaces.Discrete(3), lambda obs: int(env.action_masks().argmax()))
    model = MaskablePPO("MlpPolicy", env)
    policy, _ = clone(model, env, env.answer)
    masks = np.array([[1, 1, 1], [0, 1, 1], [0, 0, 1]], bool)
    assert model.predict(np.zeros((3, 2)), action_masks=masks, deterministic=True)[0].tolist() == [0, 1, 2]
    assert evaluate(policy, env, episodes=3, seed=1).mean_return == pytest.approx(1)
