"""Both learner families, over every kind of space."""

import copy
import csv
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, LinearSVC
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.logger import configure
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import classic
from imitation_envs import evaluate
from imitation_envs.learning import SB3Learner
from imitation_envs.learning.convergence import FitSchedule
from imitation_envs.wrappers import DAggerWrapper, SB3DAggerWrapper, VectorDAggerWrapper
from toys import Clock, Draws, wrap

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
PLANE = spaces.Box(-1, 1, (2,))
ACTIONS = {
    "discrete": (spaces.Discrete(2), lambda obs: int(obs[0] > 0)),
    "from_5": (spaces.Discrete(2, start=5), lambda obs: 5 + int(obs[0] > 0)),
    "multi_discrete": (spaces.MultiDiscrete([2, 3]), lambda obs: [int(obs[0] > 0), 2 * int(obs[1] > 0)]),
    "multi_binary": (spaces.MultiBinary(3), lambda obs: [obs[0] > 0, obs[1] > 0, 0]),
    "box": (spaces.Box(2, 4, (2, 1)), lambda obs: 3 + obs[:, None]),
}
IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)
SPOT = spaces.Box(0, 255, (2, 3, 1), np.uint8)
OBSERVATIONS = {
    "discrete": (spaces.Discrete(4, start=-2), lambda obs: int(obs % 2)),
    "multi_discrete": (spaces.MultiDiscrete([3, 4]), lambda obs: int(obs[1] % 2)),
    "multi_binary": (spaces.MultiBinary([3, 3]), lambda obs: int(obs[1, 2])),
    "dict": (spaces.Dict(seen=SPOT, at=PLANE), lambda obs: int(obs["seen"][1, 2, 0] > 127)),
    "nested": (spaces.Tuple([spaces.Dict(a=PLANE, b=spaces.Discrete(3)), SPOT]), lambda obs: int(obs[0]["b"] == 1)),
}


def learnt(env, learner, rounds=2, steps=300):
    run = env.learn(learner, rounds=rounds, steps_per_round=steps, seed=0, eval_episodes=0)
    return evaluate(run.policy, env, episodes=10, seed=100).mean_return


@pytest.mark.parametrize("kind", ["single", "same_step"])
@pytest.mark.parametrize("name", ACTIONS)
def test_both_families_learn_every_kind_of_action(name, kind):
    space, answer = ACTIONS[name]
    learners = [Ridge(), SVR() if name == "box" else LogisticRegression(alpha=0.01)]
    if name != "from_5":  # SB3 has no such space
        learners.append(PPO("MlpPolicy", Draws(PLANE, space, answer)))
    for learner in learners:
        assert learnt(wrap(kind, [lambda: Draws(PLANE, space, answer)] * 3, answer), learner) > 0.88


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_both_families_learn_from_every_kind_of_observation(name):
    space, answer = OBSERVATIONS[name]
    env = DAggerWrapper(Draws(space, spaces.Discrete(2), answer), answer)
    assert learnt(env, LogisticRegression(alpha=0.01)) > 0.9
    assert space.contains(env.env.obs) and env.dataset.observation_space == space
    assert learnt(env, PPO("MlpPolicy", gym.wrappers.FlattenObservation(env.env))) > 0.9


class Flags(Draws):
    """A non-square image whose top is bright or dark, alone or in a Dict."""

    def __init__(self, nested):
        super().__init__(spaces.Discrete(2), spaces.Discrete(2), int)
        self.nested = nested

    def view(self):
        def show(flag):
            image = np.zeros(IMAGE.shape, np.uint8)
            image[:12] = 255 * flag
            return {"image": image, "at": np.zeros(2, np.float32)} if self.nested else image

        space = spaces.Dict(image=IMAGE, at=PLANE) if self.nested else IMAGE
        return gym.wrappers.TransformObservation(self, show, space)


@pytest.mark.parametrize("algorithm, policy", [(PPO, "CnnPolicy"), (DQN, "CnnPolicy"), (A2C, "MultiInputPolicy")])
def test_images_need_no_transposing(algorithm, policy):
    nested = policy == "MultiInputPolicy"
    env = DAggerWrapper(Flags(nested).view(), lambda obs: int((obs["image"] if nested else obs).any()))
    model = algorithm(policy, env.env, **({"buffer_size": 10} if algorithm is DQN else {}))
    assert learnt(env, model, 1, 64) > 0.99
    seen = copy.deepcopy(env.dataset.observations)  # torch warns of read-only arrays
    assert np.array_equal(model.predict(seen, deterministic=True)[0], env.dataset.expert_actions)


class Nearest:
    """No scikit-learn estimator, only fit and predict."""

    def fit(self, inputs, targets):
        self.inputs, self.targets = inputs, targets

    def predict(self, inputs):
        return self.targets[np.linalg.norm(inputs[:, None] - self.inputs, axis=2).argmin(1)]


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), LinearSVC()),
        make_pipeline(StandardScaler(), MLPClassifier(16, learning_rate_init=0.03, max_iter=30)),
        MLPRegressor(hidden_layer_sizes=16, learning_rate_init=0.03),
        GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=2),
        RandomForestClassifier(5, warm_start=True),
        HistGradientBoostingClassifier(max_iter=10),
        Nearest(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_any_estimator_serves_and_the_users_own_stays_unfitted(estimator):
    before, (space, answer) = repr(vars(estimator)), ACTIONS["multi_binary"]
    assert learnt(DAggerWrapper(Draws(PLANE, space, answer), answer), estimator) > 0.85
    assert repr(vars(estimator)) == before


@pytest.mark.parametrize("estimator", [LogisticRegression(alpha=1e-4), LinearSVC(), MLPClassifier(8, max_iter=20)])
def test_training_goes_on_when_a_second_class_comes_late(estimator):
    env = DAggerWrapper(Clock(None), lambda obs: int(obs[0] >= 49))
    run = env.learn(make_pipeline(StandardScaler(), estimator), rounds=8, steps_per_round=10, seed=0, eval_episodes=0)
    assert [record["loss"] for record in run.history[:4]] == [0] * 4
    (fitted,) = run.policy.estimators
    assert fitted.classes_.tolist() == [0, 1]
    assert np.array_equal(run.policy.predict(env.dataset.observations)[0], fitted.predict(env.dataset.observations))


@pytest.mark.parametrize(
    "name, estimator",
    [
        ("Acrobot-v1", RandomForestClassifier(10)),
        ("CartPole-v1", HistGradientBoostingClassifier(max_iter=10)),
        ("Pendulum-v1", ExtraTreesRegressor(10)),
        ("Pendulum-v1", HistGradientBoostingRegressor(max_iter=10)),
    ],
)
def test_an_ensemble_acts_on_one_observation_as_its_own_predict_does(name, estimator):
    env = DAggerWrapper(gym.make(name), classic.EXPERTS[name])
    policy = env.learn(estimator, rounds=1, steps_per_round=300, beta=0.5, seed=0, eval_episodes=0).policy
    observations = np.random.default_rng(0).permuted(env.dataset.observations, axis=0)
    assert np.allclose(np.ravel([policy(obs) for obs in observations]), policy.estimators[0].predict(observations))


def test_a_learner_that_cannot_fit_the_env_is_refused_before_any_label():
    env = DAggerWrapper(gym.make("Pendulum-v1"), classic.pendulum)
    with pytest.raises(TypeError, match="is a classifier, but the actions are continuous"):
        env.learn(make_pipeline(StandardScaler(), LogisticRegression()))
    with pytest.raises(ValueError, match="the model is for observations"):
        env.learn(PPO("MlpPolicy", "CartPole-v1"))
    assert len(env.dataset) == 0


CLASSIC = [(name, family) for name in list(classic.EXPERTS)[:3] for family in (None, PPO, A2C, DQN)]
CLASSIC += [("Pendulum-v1", family) for family in (None, PPO, A2C, SAC, TD3, DDPG)]


@pytest.mark.parametrize("name, family", CLASSIC)
def test_the_defaults_reach_95_percent_of_the_expert(name, family):
    env = DAggerWrapper(gym.make(name), classic.EXPERTS[name])
    model = family("MlpPolicy", name) if family else classic.network(env.action_space)
    run = env.learn(model, max_labels=1500 if family else None, seed=0)
    assert classic.Scale(name).share(run.policy) >= 0.95
    if family:
        observations = env.dataset.observations[::50]
        assert np.allclose(
            model.predict(observations, deterministic=True)[0], run.policy.predict(observations)[0], atol=1e-3
        )


def test_a_cnn_learns_the_kart_from_pixels():
    settings = {"id": "imitation_envs/KartRacing-v0", "obs_type": "pixels", "obs_size": (36, 36)}
    model = PPO("CnnPolicy", gym.make(**settings))
    VectorDAggerWrapper(gym.make_vec(num_envs=2, **settings)).learn(model, rounds=3, seed=0, eval_episodes=0)
    assert evaluate(model, gym.make_vec(num_envs=3, **settings), episodes=3, seed=100).metrics["falls"] == 0


@pytest.mark.parametrize("family", [PPO, SAC, TD3])
def test_a_model_saves_and_loads_with_the_cloned_behaviour(family, tmp_path):
    env = DAggerWrapper(gym.make("Pendulum-v1"), classic.pendulum)
    model = family("MlpPolicy", "Pendulum-v1", policy_kwargs={"net_arch": [32]})
    run = env.learn(model, rounds=3, steps_per_round=200, seed=1)
    model.save(tmp_path / "model")
    loaded, observations = family.load(tmp_path / "model"), env.dataset.observations
    assert np.allclose(
        loaded.predict(observations, deterministic=True)[0], run.policy.predict(observations)[0], atol=1e-4
    )
    assert np.abs(loaded.predict(observations)[0] - run.policy.predict(observations)[0]).mean() < 0.25


def test_a_model_under_vecnormalize_and_a_frame_stack_predicts_in_its_own_env():
    inner = VecFrameStack(VecNormalize(DummyVecEnv([lambda: gym.make("MountainCar-v0")] * 2)), 2)
    model = PPO("MlpPolicy", inner)
    run = SB3DAggerWrapper(inner, lambda obs: classic.mountain_car(obs[-2:])).learn(model, rounds=3, seed=0)
    inner.venv.training = False
    inner.seed(5)
    obs, steps, done = inner.reset(), 0, [False]
    while not done[0]:
        (obs, _, done, _), steps = inner.step(model.predict(obs, deterministic=True)[0]), steps + 1
    assert steps == -evaluate(run.policy, inner, episodes=1, seed=5).mean_return < 200


class Noisy(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 16)
        self.net = torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.BatchNorm1d(16), torch.nn.Dropout(0.2))

    def forward(self, inputs):
        return self.net(inputs)


def test_dropout_and_batch_norm_are_on_only_while_fitting():
    space, answer = ACTIONS["box"]
    env = DAggerWrapper(Draws(PLANE, space, answer), answer)
    model = PPO("MlpPolicy", env.env, policy_kwargs={"features_extractor_class": Noisy})
    policy = env.learn(model, rounds=1, steps_per_round=200, seed=0).policy
    assert model.policy.features_extractor.net[1].num_batches_tracked > 100
    assert np.array_equal(policy([0.5, 0.5]), policy([0.5, 0.5])) and np.allclose(policy([0.5, 0.5]), 3.5, atol=0.2)


def test_a_rounds_training_does_not_grow_with_the_dataset():
    model, rows, totals = PPO("MlpPolicy", "CartPole-v1"), [], []
    model.policy.pi_features_extractor.register_forward_hook(lambda module, inputs, output: rows.append(len(output)))
    env = DAggerWrapper(gym.make("CartPole-v1"), classic.cartpole)
    learner = SB3Learner(model, epochs=8)
    env.learn(learner, rounds=4, steps_per_round=2000, eval_episodes=0, callback=lambda run: totals.append(sum(rows)))
    assert len(set(np.diff(totals))) == 1 and totals[0] > 0


def test_a_fit_that_never_levels_off_is_bounded_by_its_new_labels():
    schedule = FitSchedule(new_labels=1280, batch_size=128, most_epochs=200, spare_steps=200)
    for stage, _ in enumerate(schedule):
        schedule.report(0.5**stage)
    assert schedule.steps == 200 + 200 * 10


def test_round_metrics_reach_sb3s_logger(tmp_path):
    env = DAggerWrapper(gym.make("CartPole-v1"), classic.cartpole)
    model = PPO("MlpPolicy", "CartPole-v1")
    model.set_logger(configure(str(tmp_path / "csv"), ["csv"]))
    run = env.learn(model, rounds=2, steps_per_round=100, seed=0)
    with open(tmp_path / "csv" / "progress.csv") as file:
        assert [float(row["dagger/mean_return"]) for row in csv.DictReader(file)] == [
            r["mean_return"] for r in run.history
        ]
    env.learn(PPO("MlpPolicy", "CartPole-v1", tensorboard_log=str(tmp_path)), rounds=1, steps_per_round=100)
    assert b"dagger/loss" in next(tmp_path.glob("DAgger_1/events*")).read_bytes()


FINGERPRINT = """
import hashlib, gymnasium as gym
from sklearn.ensemble import RandomForestRegressor
from stable_baselines3 import PPO
from imitation_envs.learning import SB3Learner
from imitation_envs.learning.convergence import FitSchedule
from imitation_envs.wrappers import DAggerWrapper

digest = hashlib.sha256()
for learner in (RandomForestRegressor(3), PPO("MlpPolicy", "Pendulum-v1")):
    env = DAggerWrapper(gym.make("Pendulum-v1"), lambda obs: obs[:1])
    run = env.learn(learner, rounds=2, steps_per_round=200, beta=0.5, seed=0)
    digest.update(env.dataset.observations.tobytes() + run.policy.predict(env.dataset.observations)[0].tobytes())
digest.update(learner.policy.parameters_to_vector().tobytes())
"""


def test_one_seed_gives_the_same_data_and_weights_in_two_processes():
    here = {}
    exec(FINGERPRINT, here)
    there = subprocess.check_output([sys.executable, "-c", FINGERPRINT + "print(digest.hexdigest())"], text=True)
    assert here["digest"].hexdigest() == there.strip()
