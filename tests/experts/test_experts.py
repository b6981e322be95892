"""Every kind of expert gets the input that it expects, and its answer lands on the right step."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from sklearn.tree import DecisionTreeClassifier
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from imitation_envs import evaluate
from imitation_envs.experts import Expert, batched, make_expert, privileged
from imitation_envs.wrappers import DAggerWrapper, SB3DAggerWrapper
from toys import KINDS, Clock, drive, uneven, wrap

KART = "imitation_envs/KartRacing-v0"
STRAIGHT = np.float32([0])


class Remembers(Expert):
    """Knows the step's parity only from what it has heard."""

    def reset(self, env):
        self.heard = []

    def act(self, obs, env):
        assert len(self.heard) == env.time == obs[0]
        return len(self.heard) % 2

    def observe(self, executed_action):
        self.heard.append(executed_action)


EXPERTS = {
    "batched": batched(lambda obs: obs[:, 0].astype(int) % 2),
    "privileged": privileged(lambda env: env.time % 2),
    "memory": Remembers(),
    "estimator": DecisionTreeClassifier().fit([[time, 0] for time in range(8)], [0, 1] * 4),
}


@pytest.mark.parametrize("kind", [*KINDS, "subproc"])
@pytest.mark.parametrize("name", EXPERTS)
def test_each_kind_labels_the_step_that_it_was_asked_about(kind, name):
    env = wrap(kind, uneven(), EXPERTS[name])
    drive(env, 20)
    env.close()
    assert len(env.dataset) >= 20
    assert np.array_equal(env.dataset.expert_actions, env.dataset.observations[:, 0] % 2)


def test_an_error_in_a_subprocess_reaches_the_user():
    env = wrap("async", uneven(), privileged(lambda env: 1 // (2 - env.number) * 0))
    with pytest.raises(ZeroDivisionError):
        drive(env, 1)
    env.close()
    assert len(env.dataset) == 2


@pytest.mark.parametrize("kind", ["single", "next_step", "same_step", "dummy"])
def test_an_oracles_label_belongs_to_the_same_step_as_the_pixels(kind):
    def make():
        return gym.make(KART, obs_type="pixels", obs_size=(16, 16), max_episode_steps=30)

    env, plain = wrap(kind, [make, make]), make()
    drive(env, 40, STRAIGHT + 0.3)
    expert, (obs, _), episode = make_expert(plain), plain.reset(seed=0), env.dataset.episodes[0]
    assert len(episode) == 30
    for stored, label in zip(episode.observations, episode.expert_actions):
        assert np.array_equal(stored, obs) and label == expert(obs)
        obs = plain.step(STRAIGHT + 0.3)[0]


def test_labels_are_carried_out_through_rescaled_actions():
    env = DAggerWrapper(gym.wrappers.RescaleAction(gym.make(KART), np.float32([0]), np.float32([10])), beta=1)
    plain = DAggerWrapper(gym.make(KART), beta=1)
    drive(env, 200, STRAIGHT), drive(plain, 200, STRAIGHT)
    assert np.allclose(env.dataset.expert_actions, 5 + 5 * plain.dataset.expert_actions, atol=1e-3)


def test_an_action_wrapper_that_cannot_be_inverted_is_refused():
    with pytest.raises(ValueError, match="TransformAction changes what actions mean"):
        DAggerWrapper(gym.wrappers.TransformAction(gym.make(KART), np.negative, None))


def pendulums():
    return DummyVecEnv([lambda: gym.make("Pendulum-v1")])


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_a_model_gets_observations_normalised_as_in_its_training(algorithm, tmp_path):
    normalised = VecNormalize(pendulums())
    model = algorithm("MlpPolicy", normalised, seed=0, **({"n_steps": 64} if algorithm is PPO else {})).learn(64)
    model.save(tmp_path / "model")
    normalised.training = False
    for env in (
        DAggerWrapper(gym.make("Pendulum-v1"), model),
        DAggerWrapper(gym.make("Pendulum-v1"), algorithm.load(tmp_path / "model", env=normalised)),
        SB3DAggerWrapper(normalised, algorithm.load(tmp_path / "model")),
    ):
        drive(env, 10, STRAIGHT)
        wanted = model.predict(normalised.normalize_obs(env.dataset.observations), deterministic=True)[0]
        assert np.allclose(env.dataset.expert_actions, wanted, atol=1e-6)
    if algorithm is PPO:
        with pytest.raises(ValueError, match="trained under VecNormalize"):
            DAggerWrapper(gym.make("Pendulum-v1"), PPO.load(tmp_path / "model"))


def test_a_loaded_model_takes_no_normaliser_but_its_own(tmp_path):
    def float64():
        return gym.wrappers.TransformObservation(
            gym.make("Pendulum-v1"), np.float64, gym.spaces.Box(-8, 8, (3,), float)
        )

    small = {"seed": 0, "policy_kwargs": {"net_arch": [8]}}
    PPO("MlpPolicy", VecNormalize(pendulums()), n_steps=64, **small).learn(64).save(tmp_path / "ppo")
    SAC("MlpPolicy", VecNormalize(DummyVecEnv([float64])), **small).learn(20).save(tmp_path / "sac")
    clone = TD3("MlpPolicy", VecNormalize(pendulums()), policy_kwargs={"net_arch": [8]})
    DAggerWrapper(gym.make("Pendulum-v1"), lambda obs: [0]).learn(clone, rounds=1, steps_per_round=20, eval_episodes=0)
    clone.save(tmp_path / "td3")
    for kind, env in [(PPO, VecNormalize(pendulums())), (SAC, float64()), (TD3, pendulums())]:
        with pytest.raises(ValueError, match="trained under VecNormalize"):
            evaluate(kind.load(tmp_path / kind.__name__.lower()), env)
    (plain := SAC("MlpPolicy", pendulums(), **small)).learn(20).save(tmp_path / "plain")
    env = SB3DAggerWrapper(clone.env, SAC.load(tmp_path / "plain"))
    drive(env, 5, STRAIGHT)
    assert np.allclose(
        env.dataset.expert_actions, plain.predict(env.dataset.observations, deterministic=True)[0], atol=1e-6
    )


def test_a_table_is_an_expert_and_a_function_gets_plain_ints():
    for expert in (
        np.arange(16) % 4,
        {cell: cell % 4 for cell in range(16)},
        lambda obs: json.loads(json.dumps(obs)) % 4,
    ):
        env = DAggerWrapper(gym.make("FrozenLake-v1"), expert)
        drive(env, 20, 1)
        assert np.array_equal(env.dataset.expert_actions, env.dataset.observations % 4)


def test_a_tensor_is_an_answer_and_predicts_pair_is_explained():
    env = DAggerWrapper(gym.make("Pendulum-v1"), lambda obs: torch.ones(1, requires_grad=True))
    assert drive(env, 1, STRAIGHT)[0]["expert_action"] == 1
    with pytest.raises(ValueError, match="pass the model itself"):
        drive(DAggerWrapper(Clock(), PPO("MlpPolicy", Clock()).predict), 1)


def test_a_recurrent_model_keeps_its_memory_through_each_episode():
    def make():
        return gym.make("Pendulum-v1", max_episode_steps=6)

    model = RecurrentPPO("MlpLstmPolicy", make(), seed=0, policy_kwargs={"lstm_hidden_size": 8})
    env = wrap("next_step", [make, make], model)
    drive(env, 15, STRAIGHT)
    for episode in env.dataset.episodes:
        state = None
        for obs, label in zip(episode.observations, episode.expert_actions):
            action, state = model.predict(obs, state, deterministic=True)
            assert np.allclose(action, label, atol=1e-7)


def test_a_maskable_model_gets_its_masks():
    class Masked(Clock):
        def action_masks(self):
            return np.arange(2) == self.time % 2

    env = DAggerWrapper(Masked(), MaskablePPO("MlpPolicy", Masked(), seed=0))
    drive(env, 5)
    assert env.dataset.expert_actions.tolist() == [0, 1, 0, 1, 0]


def test_a_third_partys_env_names_its_own_oracle():
    env = gym.make("CartPole-v1")
    env.unwrapped.metadata = env.metadata | {"oracle": "classic:cartpole"}
    assert evaluate(make_expert(env), env, episodes=1, seed=0).mean_return == 500
    with pytest.raises(ValueError, match="no skill setting"):
        make_expert(env, skill=0.5)


@pytest.mark.parametrize(
    "expert, message", [(None, "no built-in oracle"), (3, "must be a function"), (Remembers, "class")]
)
def test_what_is_no_expert_is_refused(expert, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DAggerWrapper(Clock(), expert)
