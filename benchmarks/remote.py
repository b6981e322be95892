"""How much faster the learner's rounds run when a slow, unreliable expert is asked many questions at once."""

import asyncio
import random
import time
from collections.abc import Callable

import gymnasium as gym
import numpy as np
from sklearn.linear_model import Ridge

from imitation_envs.comparison.report import Table
from imitation_envs.experts import remote as remote_expert
from imitation_envs.wrappers import DAggerWrapper

LATENCY = 0.02  # seconds
FAILURES = 0.02  # of the calls
STEPS = 1000  # of a round


def _answer(obs: np.ndarray) -> int:
    if random.random() < FAILURES:
        raise ConnectionError("the planner did not answer")
    return int(obs[2] + obs[3] > 0)


def _plain(obs: np.ndarray) -> int:
    time.sleep(LATENCY)
    return _answer(obs)


async def _async(obs: np.ndarray) -> int:
    await asyncio.sleep(LATENCY)
    return _answer(obs)


def _round(function: Callable[[np.ndarray], object], concurrency: int, seed: int) -> tuple[float, int]:
    """The seconds of one round that the learner drives, with its fit, and the number of right labels."""
    env = DAggerWrapper(gym.make("CartPole-v1"), remote_expert(function, concurrency))
    settings = {"rounds": 1, "eval_episodes": 0, "seed": seed, "progress": False}
    env.learn(Ridge(), steps_per_round=20, **settings)  # for a first policy
    run = env.learn(Ridge(), steps_per_round=STEPS, beta=0, **settings)
    observations, labels = env.dataset.observations[-STEPS:], env.dataset.expert_actions[-STEPS:]
    return run.history[-1]["seconds"], int(np.sum(labels == (observations[:, 2] + observations[:, 3] > 0)))


def remote(runs: int = 5) -> Table:
    """The gain is over `STEPS * LATENCY`, the least that one call at a time could take."""
    rows = []
    for name, function, concurrency, count in [
        ("plain", _plain, 1, 1),
        ("plain", _plain, 32, runs),
        ("async", _async, 32, runs),
    ]:
        seconds, right = zip(*(_round(function, concurrency, seed) for seed in range(count)))
        gains = STEPS * LATENCY / np.array(seconds)
        gain = f"{np.median(gains):.1f}x ({gains.min():.1f} to {gains.max():.1f})"
        rows.append([name, str(concurrency), f"{np.median(seconds):.2f}", gain, f"{sum(right):,} of {count * STEPS:,}"])
    header = ["function", "concurrency", "seconds", "gain over 20 ms a step", "right labels"]
    return Table(f"A round of {STEPS:,} steps of one CartPole; a call takes 20 ms, and 2% fail", header, rows)
