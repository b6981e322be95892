"""The `imitation` library's side of the races. Each line of input is one trial as JSON, and gets one line back."""

import contextlib
import json
import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import datasets
import gymnasium as gym
import numpy as np
import torch
from imitation.algorithms import bc, dagger
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.util import logger
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.vec_env import DummyVecEnv

from body_race import BodyRace, Expert, Settings
from race import TASKS, Race

np.float_ = np.float64  # its release of Gymnasium needs this for Acrobot
datasets.disable_progress_bars()


class Scripted(BasePolicy):
    """A function of one observation, as the expert that `imitation` wants."""

    def __init__(self, env: DummyVecEnv, function: Expert) -> None:
        super().__init__(env.observation_space, env.action_space)
        self.function = function

    def _predict(self, observation: Any, deterministic: bool = False) -> Any:
        raise NotImplementedError

    def predict(self, observation: np.ndarray, *args: Any, **kwargs: Any) -> tuple[np.ndarray, None]:
        """A label for each row."""
        return np.array([self.function(row) for row in observation], self.action_space.dtype), None


class WithoutInfo(gym.Wrapper):
    """Spares `imitation` the time of writing each step's info to disk and reading it back."""

    def step(self, action: np.ndarray) -> tuple[Any, ...]:
        """The env's step, with an empty info."""
        obs, reward, terminated, truncated, _ = self.env.step(action)
        return obs, reward, terminated, truncated, {}


def rounds(
    make_env: Callable[[], gym.Env], expert: Expert, seed: int, tuned: Settings | None
) -> Iterator[dagger.SimpleDAggerTrainer]:
    """The trainer after each round. With nothing `tuned`, it has its defaults."""
    torch.manual_seed(seed)
    env = DummyVecEnv([make_env] * (tuned["envs"] if tuned else 1))
    env.seed(100 * seed)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    cloning, mixing, training = {}, {}, {}
    if tuned:
        network = {
            "net_arch": {"pi": [tuned["width"]] * tuned.get("layers", 2), "vf": []},
            "activation_fn": getattr(torch.nn, tuned["unit"]),
            "log_std_init": math.log(tuned.get("noise", 1)),
        }
        network |= {"features_extractor_class": NormalizeFeaturesExtractor} if tuned["normalise"] else {}
        cloning = {"policy": ActorCriticPolicy(**spaces, lr_schedule=lambda _: 1.0, **network), "ent_weight": 0}
        cloning |= {"batch_size": tuned["batch"], "optimizer_kwargs": {"lr": tuned["rate"], "fused": True}}
        mixing = {"beta_schedule": lambda number: float(number == 0)}
        quiet = {"log_rollouts_venv": None, "progress_bar": False, "log_interval": 10**9}
        training = {"rollout_round_min_episodes": 1, "rollout_round_min_timesteps": tuned["steps"]}
        training |= {"bc_train_kwargs": quiet | {"n_batches": tuned["batches"]}}
    with tempfile.TemporaryDirectory() as folder:
        shared = {"rng": np.random.default_rng(seed), "custom_logger": logger.configure(folder, [] if tuned else None)}
        learner = bc.BC(**spaces, **shared, **cloning)
        trainer = dagger.SimpleDAggerTrainer(
            venv=env, scratch_dir=folder, expert_policy=Scripted(env, expert), bc_trainer=learner, **shared, **mixing
        )
        while True:
            trainer.train(1, **training)  # one round
            yield trainer


def classic_trial(task: str, seed: int, most_seconds: float, tuned: Settings | None) -> dict[str, Any]:
    """One run on a classic task."""
    race = Race(task, most_seconds)
    for trainer in rounds(lambda: gym.make(task), TASKS[task], seed, tuned):
        if not race.goes_on(trainer.policy, sum(map(len, trainer._all_demos))):
            break
    return race.result


def body_trial(task: str, seed: int, most_seconds: float, tuned: Settings) -> dict[str, Any]:
    """One run on a MuJoCo body. A round ends only with an episode, so episodes are cut at the round's size."""
    race = BodyRace(task, most_seconds)

    def make_env() -> gym.Env:
        return WithoutInfo(gym.wrappers.TimeLimit(race.make_env(), tuned["steps"]))

    def clipped_expert(obs: np.ndarray) -> np.ndarray:
        return race.expert(obs).clip(-1, 1)

    for trainer in rounds(make_env, clipped_expert if tuned["clip"] else race.expert, seed, tuned):
        if not race.goes_on(mean_action(trainer.policy)):
            break
    return race.result


def mean_action(policy: ActorCriticPolicy) -> Expert:
    """What `policy.predict(obs, deterministic=True)` gives before it clips, in a fraction of the time."""
    policy.set_training_mode(False)
    actor = torch.nn.Sequential(policy.features_extractor, policy.mlp_extractor.policy_net, policy.action_net)

    @torch.inference_mode()
    def act(obs: np.ndarray) -> np.ndarray:
        return actor(torch.tensor(obs[None], dtype=torch.float32))[0].numpy()

    return act


if __name__ == "__main__":
    for line in sys.stdin:
        question = json.loads(line)
        trial = classic_trial if question["task"] in TASKS else body_trial
        with contextlib.redirect_stdout(sys.stderr):
            result = trial(**question)
        print(json.dumps(result), flush=True)
