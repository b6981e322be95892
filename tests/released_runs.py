"""The calls that made the samples in samples/runs-v1, so that tests can make the very same calls today.

It uses only what release 0.1.0 documents, and stays valid Python 3.11. Stored files name its functions and classes,
so they keep their names, and the experts keep their code.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from imitation_envs import Dataset, Policy, algorithms, wrappers
from imitation_envs.experts import batched

FOLDER = Path(__file__).parent / "samples" / "runs-v1"
KART = "imitation_envs/KartRacing-v0"
TIGHTROPE = "imitation_envs/Tightrope-v0"
SMALL = {"rounds": 2, "steps_per_round": 20, "seed": 0}


class Meter:
    """Counts the calls of this file's experts. `alarms` has functions to run once, by the number of a call."""

    def __init__(self):
        self.calls, self.alarms = 0, {}

    def tick(self):
        self.calls += 1
        if self.calls in self.alarms:
            self.alarms.pop(self.calls)()


meter = Meter()


def steer(obs):
    meter.tick()
    return np.clip(obs[3:4] - obs[:1] - obs[1:2], -1, 1)


def balance(obs):
    meter.tick()
    return int(obs[2] + 0.2 * obs[3] > 0)


class Damper:
    def __init__(self, gain):
        self.gain = gain

    def __call__(self, obs):
        meter.tick()
        return np.clip(-self.gain * obs[2:], -2, 2)


class Drift(gym.Env):
    """An env that is made without `gym.make`: push a point back to the middle."""

    observation_space = gym.spaces.Box(-50, 50, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, wind=0.25):
        self.wind = wind

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.place = 0, self.np_random.uniform(-3, 3)
        return np.float32([self.place]), {}

    def step(self, action):
        self.time += 1
        self.place += self.wind + (1 if action else -1)
        return np.float32([self.place]), -abs(self.place), False, self.time == 8, {}


class LinearPolicy(Policy):
    """A user's own policy that holds two of our objects: a `Features` and an `Actions`."""

    def __init__(self, features, decoder, weights):
        super().__init__(features.space, decoder.space)
        self.features, self.decoder, self.weights = features, decoder, weights

    def act(self, observations):
        return self.decoder.from_scores(self.features(observations) @ self.weights)


def kart(expert=None, **settings):
    return wrappers.DAggerWrapper(gym.make(KART, track="random", max_episode_steps=17), expert, **settings)


def karts(expert):
    return wrappers.VectorDAggerWrapper(gym.make_vec(KART, 3, track="random", max_episode_steps=17), expert)


def tightrope():
    return wrappers.DAggerWrapper(gym.make(TIGHTROPE, max_episode_steps=10))


def cartpole(expert, **settings):
    return wrappers.DAggerWrapper(gym.make("CartPole-v1", max_episode_steps=15), expert, **settings)


def recordings():
    observations = np.float32(0.1 * np.sin(np.arange(48).reshape(12, 4)))
    return observations, (observations[:, 2] + 0.2 * observations[:, 3] > 0).astype(int)


def normalized_pendulum():
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1", max_episode_steps=15)] * 2))
    return wrappers.SB3DAggerWrapper(env, Damper(0.5))


def small_ppo(env):
    from stable_baselines3 import PPO

    return PPO("MlpPolicy", env.venv, policy_kwargs={"net_arch": [8]})


@dataclasses.dataclass
class Sample:
    """One call of an algorithm, and how the stored run came to its end."""

    wrap: Callable  # makes the wrapped env
    learner: Callable  # makes the learner, given that env
    algorithm: str = "learn"
    keywords: dict = dataclasses.field(default_factory=SMALL.copy)
    fails_at: int | None = None  # the expert raised an error at this call, within a step
    killed_at: int | None = None  # the process ended at this call, a few steps after it last saved

    @property
    def finished(self):
        return self.fails_at is None and self.killed_at is None

    def call(self, folder, env=None, **changes):
        """Make the call with this checkpoint folder. Returns the wrapped env and the run."""
        env = env or self.wrap()
        keywords = self.keywords | {"checkpoint": folder} | changes
        if self.algorithm == "learn":
            return env, env.learn(self.learner(env), **keywords)
        return env, getattr(algorithms, self.algorithm)(env, self.learner(env), **keywords)


def ridge(env):
    return Ridge()


def tree(env):
    return DecisionTreeClassifier(max_depth=3)


def logistic(env):
    return make_pipeline(StandardScaler(), LogisticRegression(C=10.0))


ROLLOUTS = SMALL | {"rollout_horizon": 4}
SAMPLES = {
    "default-sizes": Sample(kart, ridge, keywords={"max_labels": 30, "seed": 0}),
    "default-sizes-stopped": Sample(lambda: cartpole(balance), logistic, keywords={}, fails_at=25),
    "exponential": Sample(
        lambda: kart(lambda obs: 0.5 * steer(obs)),
        ridge,
        keywords=SMALL | {"beta": wrappers.exponential(0.5)},
        killed_at=33,
    ),
    "within-a-step": Sample(lambda: karts(steer), ridge, keywords=SMALL | {"beta": 0.5}, fails_at=32),
    "uncertainty": Sample(
        lambda: kart(steer, query=wrappers.Uncertainty(0.5)), lambda env: ExtraTreesRegressor(2), killed_at=26
    ),
    "novelty": Sample(lambda: kart(query=wrappers.Novelty(0.5)), ridge, keywords=SMALL | {"beta": wrappers.linear(2)}),
    "workers": Sample(kart, ridge, keywords=SMALL | {"workers": 2}),
    "recordings": Sample(lambda: cartpole(balance, dataset=Dataset.from_arrays(*recordings())), tree, fails_at=28),
    "online": Sample(lambda: kart(steer), lambda env: SGDRegressor(), "dagger", SMALL | {"online": True}, killed_at=33),
    "sb3": Sample(normalized_pendulum, small_ppo, fails_at=30),
    "own-env": Sample(lambda: wrappers.DAggerWrapper(Drift(), batched(lambda obs: (obs[:, 0] < 0) * 1)), tree),
    "table": Sample(lambda: wrappers.DAggerWrapper(gym.make("FrozenLake-v1"), np.arange(16) % 2 + 1), tree),
    "estimator-expert": Sample(lambda: cartpole(tree(None).set_params(random_state=0).fit(*recordings())), logistic),
    "behavior_cloning": Sample(lambda: cartpole(balance), logistic, "behavior_cloning"),
    "smile": Sample(lambda: kart(steer), ridge, "smile", SMALL | {"alpha": 0.3}, killed_at=33),
    "searn": Sample(tightrope, tree, "searn", ROLLOUTS | {"costs": True}),
    "backplay": Sample(lambda: kart(steer), ridge, "backplay", SMALL | {"horizon": 10}, fails_at=30),
    "dart": Sample(lambda: kart(steer), ridge, "dart", killed_at=33),
    "forward_training": Sample(lambda: kart(steer), ridge, "forward_training", fails_at=30),
    "aggrevate": Sample(lambda: kart(steer), ridge, "aggrevate", ROLLOUTS | {"candidates": 2}, fails_at=300),
    "lols": Sample(tightrope, tree, "lols", ROLLOUTS | {"expert_share": 0.25}),
}

# Each was run in samples/runs-v1/command-line, which holds the files that they name and the runs/ that they made.
TRAIN = "train --rounds 2 --steps-per-round 20 --eval-episodes 1 --test-episodes 1"
COMMANDS = {
    "default-learner": f"{TRAIN} {KART} max_episode_steps=17",
    "named-folder": f"{TRAIN} {TIGHTROPE} --learner linear --beta exponential:0.5 --out named-folder",
    "arrays": f"{TRAIN} CartPole-v1 --learner linear --expert teacher:balance --demonstrations recordings.npz",
    "dataset": f"{TRAIN} {KART} max_episode_steps=17 --learner linear --demonstrations kart.dataset",
}
