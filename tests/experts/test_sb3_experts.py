"""An SB3 model as the expert gets the input that it was trained on, or is refused with the cause."""

import copy
import io

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize, VecTransposeImage

from asking import Masked, play
from imitation_envs.experts import with_probabilities
from imitation_envs.wrappers import DAggerWrapper
from toys import Clock, Draws

UNIT, PICTURE = spaces.Box(-1, 1, (2,)), spaces.Box(0, 255, (36, 37, 3), np.uint8)
LOST = "trained under VecNormalize"


def pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=6)


def float64_pendulum():
    return gym.wrappers.TransformObservation(pendulum(), np.float64, spaces.Box(-8, 8, (3,), float))


def draws(observation_space, action_space=UNIT):
    """The outer layer has a space of its own, since a VecNormalize rewrites a Dict in place."""
    shown = copy.deepcopy(observation_space)
    return lambda: gym.wrappers.TransformObservation(
        Draws(observation_space, action_space, lambda obs: 0), copy.copy, shown
    )


def small(kind, env, steps=0, **settings):
    """A model that has played for some steps. It has not learned, so its actions still depend on every input."""
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    settings |= {"n_steps": 16} if kind is A2C else {"buffer_size": 100} if kind in (DQN, SAC, TD3) else {}
    model = kind(policy, env, seed=0, policy_kwargs={"net_arch": [8]}, **settings)
    return model.learn(steps) if steps else model


def reloaded(model, **settings):
    model.save(file := io.BytesIO())
    return type(model).load(io.BytesIO(file.getvalue()), **settings)


def assert_labels_as_in_its_own_env(model, own_env, expert, env):
    """Both envs play the same episodes when the actions agree."""
    steps = play(expert, env, 14)
    own_env.seed(0)
    obs = own_env.reset()
    for step in steps:
        action, _ = model.predict(obs, deterministic=True)
        assert np.allclose(step.labels, action, atol=1e-6)
        obs, *_ = own_env.step(action)


@pytest.mark.parametrize("kind", [A2C, SAC])
@pytest.mark.parametrize("make", [pendulum, float64_pendulum])
def test_a_model_gets_observations_normalised_as_in_its_training(kind, make):
    own = VecNormalize(DummyVecEnv([make]))
    model = small(kind, own, 64)
    own.training = False
    for expert, env in [(model, make()), (reloaded(model, env=own), make()), (reloaded(model), own)]:
        assert_labels_as_in_its_own_env(model, own, expert, env)


@pytest.mark.parametrize(
    "kind, make", [(A2C, pendulum), (SAC, float64_pendulum), (DQN, lambda: gym.make("MountainCar-v0"))]
)
def test_a_model_that_lost_its_statistics_is_refused(kind, make):
    model = small(kind, VecNormalize(DummyVecEnv([make])), 64)
    for expert, env in [
        (reloaded(model), make()),
        (reloaded(model), VecNormalize(DummyVecEnv([make]))),
        (reloaded(model, env=VecNormalize(DummyVecEnv([make]))), make()),
    ]:
        with pytest.raises(ValueError, match=LOST):
            play(expert, env, 1)


def test_a_model_that_only_we_trained_shows_its_lost_statistics_too():
    clone = small(TD3, VecNormalize(DummyVecEnv([pendulum])))
    DAggerWrapper(pendulum(), lambda obs: [0]).learn(clone, rounds=1, steps_per_round=20, eval_episodes=0)
    with pytest.raises(ValueError, match=LOST):
        play(reloaded(clone), pendulum(), 1)


@pytest.mark.parametrize("kind", [A2C, SAC])
def test_a_model_that_had_no_normaliser_takes_none(kind):
    model = small(kind, pendulum(), 20)
    other = VecNormalize(DummyVecEnv([pendulum]))
    small(A2C, other, 32)
    for expert in (reloaded(model), reloaded(model, env=pendulum())):
        for env in (pendulum(), other):
            assert_labels_as_in_its_own_env(model, DummyVecEnv([pendulum]), expert, env)


@pytest.mark.parametrize(
    "kind, make",
    [
        (SAC, pendulum),
        (A2C, draws(spaces.Box(-1, 1, (2,), float))),
        (A2C, draws(PICTURE)),
        (A2C, draws(spaces.Discrete(5))),
    ],
)
def test_a_normaliser_of_rewards_alone_is_not_missed(kind, make):
    model = small(kind, VecNormalize(DummyVecEnv([make]), norm_obs=False), 20)
    assert_labels_as_in_its_own_env(model, DummyVecEnv([make]), reloaded(model), make())


@pytest.mark.parametrize(
    "space, wrap",
    [
        (PICTURE, VecNormalize),
        (PICTURE, lambda env: VecNormalize(VecTransposeImage(env))),
        (spaces.Dict(picture=PICTURE, speed=UNIT), VecNormalize),
        (spaces.Dict(picture=PICTURE, speed=UNIT), lambda env: VecNormalize(env, norm_obs_keys=["speed"])),
        (UNIT, lambda env: VecFrameStack(env, 3)),
        (UNIT, lambda env: VecFrameStack(VecNormalize(env), 3)),
        (UNIT, lambda env: VecNormalize(VecFrameStack(env, 3))),
        (spaces.Box(0, 255, (7, 8, 1), np.uint8), lambda env: VecFrameStack(env, 4)),
        (
            spaces.Dict(picture=PICTURE, speed=UNIT),
            lambda env: VecFrameStack(env, 2, {"picture": "last", "speed": "first"}),
        ),
    ],
)
def test_the_wrappers_of_a_models_own_env_are_applied_to_a_plain_env(space, wrap):
    own = wrap(DummyVecEnv([draws(space)]))
    model = small(A2C, own, 32)
    if model.get_vec_normalize_env():
        model.get_vec_normalize_env().training = False
    assert_labels_as_in_its_own_env(model, own, model, draws(space)())


def test_a_stacked_model_is_not_stacked_twice():
    own = VecFrameStack(VecNormalize(DummyVecEnv([pendulum])), 3)
    model = small(A2C, own, 32)
    own.venv.training = False
    for expert in (model, reloaded(model)):
        assert_labels_as_in_its_own_env(model, own, expert, own)


def test_dict_keys_are_matched_by_name_and_others_are_left_out():
    model = small(A2C, draws(spaces.Dict(goal=UNIT, place=UNIT))())
    (step,) = play(model, draws(spaces.Dict(place=UNIT, picture=PICTURE, goal=UNIT))(), 1)
    wanted, _ = model.predict({key: step.observations[key] for key in ("goal", "place")}, deterministic=True)
    assert np.array_equal(step.labels, wanted)


def test_choices_that_do_not_start_at_zero_are_shifted():
    model = small(A2C, draws(spaces.Discrete(5), spaces.Discrete(3))())
    steps = play(model, draws(spaces.Discrete(5, start=-2), spaces.Discrete(3, start=10))(), 20)
    assert all(step.labels == 10 + model.predict(step.observations + 2, deterministic=True)[0] for step in steps)


@pytest.mark.parametrize(
    "theirs, ours, message",
    [
        ((UNIT, UNIT), (UNIT, spaces.Box(-2, 2, (2,))), "RescaleAction"),
        ((UNIT, spaces.Discrete(2)), (UNIT, spaces.Discrete(3)), "acts in Discrete"),
        ((spaces.Box(-1, 1, (4,)), UNIT), (UNIT, UNIT), "expert_obs=.*VecFrameStack"),
        ((spaces.Dict(goal=UNIT), UNIT), (spaces.Dict(place=UNIT), UNIT), "is for observations"),
        ((PICTURE, UNIT), (spaces.Box(0, 1, (3, 36, 37)), UNIT), "is for observations"),
    ],
)
def test_a_model_for_other_spaces_is_refused(theirs, ours, message):
    with pytest.raises(ValueError, match=message):
        play(small(A2C, draws(*theirs)()), draws(*ours)(), 1)


@pytest.mark.parametrize("kind", [ARS, TQC, QRDQN, TRPO, CrossQ])
def test_sb3_contribs_models_are_experts(kind):
    make = (lambda: gym.make("CartPole-v1")) if kind is QRDQN else pendulum
    settings = {ARS: {"zero_policy": False}, TRPO: {}}.get(kind, {"buffer_size": 100})
    model = small(kind, make(), 0 if kind in (ARS, TRPO) else 20, **settings)
    for expert in (reloaded(model, env=make()), model.policy):
        assert_labels_as_in_its_own_env(model, DummyVecEnv([make]), expert, make())


def test_a_recurrent_model_keeps_its_memory_through_each_episode():
    model = RecurrentPPO("MlpLstmPolicy", pendulum(), seed=0, policy_kwargs={"lstm_hidden_size": 8})
    env = gym.vector.SyncVectorEnv([pendulum] * 2, autoreset_mode="SameStep")
    for time, step in enumerate(play(model, env, 15, asked=[False, True])):
        state = None if time % 6 == 0 else state  # noqa: F821
        action, state = model.predict(step.observations[1], state, deterministic=True)
        assert np.allclose(action, step.labels[1], atol=1e-6)


def test_a_maskable_model_gets_its_masks_from_the_info_too():
    steps = play(with_probabilities(small(MaskablePPO, Masked())), Masked(), 3)
    assert [step.probabilities[0].tolist() for step in steps] == [[1, 0], [0, 1], [1, 0]]
    taxi = gym.make("Taxi-v4")
    for step in play(small(MaskablePPO, taxi), taxi, 30):
        assert taxi.unwrapped.action_mask(step.observations[0])[step.labels[0]]


@pytest.mark.parametrize("kind", [PPO, MaskablePPO, RecurrentPPO])
@pytest.mark.parametrize("space", [spaces.Discrete(3), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)])
def test_a_models_probabilities_are_its_own(kind, space):
    env = draws(UNIT, space)()
    model = kind("MlpLstmPolicy" if kind is RecurrentPPO else "MlpPolicy", env, seed=0, n_steps=64)
    model.policy.action_net.weight.data.zero_()
    chances = {3: [0.2, 0.5, 0.3], 5: [0.9, 0.1, 0.2, 0.5, 0.3], 4: [0.4, 0.6, 0.7, 0.3], 2: [0.6 / 0.4, 0.3 / 0.7]}
    logits = torch.tensor(chances[model.policy.action_net.out_features]).log()
    model.policy.action_net.bias.data = logits
    (step,) = play(with_probabilities(model), env, 1)
    assert np.allclose(step.probabilities, [[0.6, 0.3] if isinstance(space, spaces.MultiBinary) else logits.exp()])
    assert play(model, env, 1)[0].probabilities is None


def test_a_model_with_no_probabilities_and_predicts_pair_are_explained():
    with pytest.raises(TypeError, match="action distribution"):
        play(with_probabilities(small(DQN, Clock())), Clock(), 1)
    with pytest.raises(ValueError, match="pass the model itself"):
        play(small(A2C, Clock()).predict, Clock(), 1)


def test_an_observation_that_is_not_finite_does_not_stop_a_model():
    env = gym.wrappers.TransformObservation(pendulum(), lambda obs: np.float32([np.nan, np.inf, 1]), None)
    model = small(A2C, pendulum())
    assert play(model, env, 1)[0].labels == model.predict(np.float32([0, 0, 1]), deterministic=True)[0]
