"""The `imitation` library's side of the race. Each line of input is one trial as JSON, and gets one line back."""

import contextlib
import json
import sys
import tempfile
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

from race import TASKS, Race

np.float_ = np.float64  # its release of Gymnasium needs this for Acrobot
datasets.disable_progress_bars()


class Scripted(BasePolicy):
    def __init__(self, env: Any, function: Any) -> None:
        super().__init__(env.observation_space, env.action_space)
        self.function = function

    def _predict(self, observation: Any, deterministic: bool = False) -> Any:
        raise NotImplementedError

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> Any:
        return np.array([self.function(row) for row in observation], self.action_space.dtype), None


def trial(task: str, seed: int, most_seconds: float, tuned: dict[str, Any] | None) -> dict[str, Any]:
    race, rng = Race(task, most_seconds), np.random.default_rng(seed)
    torch.manual_seed(seed)
    env = DummyVecEnv([lambda: gym.make(task)] * (tuned["envs"] if tuned else 1))
    env.seed(100 * seed)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    cloning, mixing, training = {}, {}, {}
    if tuned:
        network = {
            "net_arch": {"pi": [tuned["width"]] * 2, "vf": []},
            "activation_fn": getattr(torch.nn, tuned["unit"]),
        }
        network |= {"features_extractor_class": NormalizeFeaturesExtractor} if tuned["normalise"] else {}
        cloning = {"policy": ActorCriticPolicy(**spaces, lr_schedule=lambda _: 1.0, **network), "ent_weight": 0}
        cloning |= {"batch_size": tuned["batch"], "optimizer_kwargs": {"lr": tuned["rate"], "fused": True}}
        mixing = {"beta_schedule": lambda number: float(number == 0)}
        quiet = {"log_rollouts_venv": None, "progress_bar": False, "log_interval": 10**9}
        training = {"rollout_round_min_episodes": 1, "rollout_round_min_timesteps": tuned["steps"]}
        training |= {"bc_train_kwargs": quiet | {"n_batches": tuned["batches"]}}
    with tempfile.TemporaryDirectory() as folder:
        shared = {"rng": rng, "custom_logger": logger.configure(folder, [] if tuned else None)}
        learner = bc.BC(**spaces, **shared, **cloning)
        expert = Scripted(env, TASKS[task])
        trainer = dagger.SimpleDAggerTrainer(
            venv=env, scratch_dir=folder, expert_policy=expert, bc_trainer=learner, **shared, **mixing
        )
        trainer.train(1, **training)  # one round
        while race.goes_on(trainer.policy, sum(map(len, trainer._all_demos))):
            trainer.train(1, **training)
    return race.result


if __name__ == "__main__":
    for line in sys.stdin:
        with contextlib.redirect_stdout(sys.stderr):
            result = trial(**json.loads(line))
        print(json.dumps(result), flush=True)
