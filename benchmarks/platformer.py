"""How well the platformer's oracle, blind players and learners do. The network needs the `sb3` extra.

python benchmarks/platformer.py [oracle] [blind] [linear] [neural] [memory] [--seeds 0 1 ...]
"""

import argparse
import functools
import itertools
import resource
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import gymnasium as gym
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier
from sklearn.svm import LinearSVC

from imitation_envs import evaluate
from imitation_envs.algorithms import behavior_cloning, dagger
from imitation_envs.comparison.report import span
from imitation_envs.evaluation import Evaluation
from imitation_envs.experts import batched, make_expert
from imitation_envs.wrappers import VectorDAggerWrapper

ID = "imitation_envs/Platformer-v0"
LEVELS, FIRST_SEED = 1000, 1_000_000  # of the test. Training and validation draw their own seeds
ROUNDS, LABELS_A_ROUND, ENVS, VALIDATION_LEVELS = 20, 5000, 32, 30


def play(policy: Any, **settings: Any) -> Evaluation:
    return evaluate(policy, gym.make_vec(ID, LEVELS, **settings), episodes=LEVELS, seed=FIRST_SEED)


def test(policy: Any, **settings: Any) -> dict[str, float]:
    return play(policy, **settings).metrics


def report(name: str, *results: dict[str, float]) -> None:
    """Print the mean of each share, with its range if there are several seeds."""
    figures = []
    for key in ("progress", "finished"):
        shares = [100 * result[key] for result in results]
        figures.append(f"{key} {np.mean(shares):.1f}%" + (f" ({span(shares, 1)})" if len(shares) > 1 else ""))
    print(f"{name}: {', '.join(figures)}", flush=True)


def running(jumps: np.ndarray) -> np.ndarray:
    """Right and run in each env, with jump where asked."""
    return np.where(jumps[:, None], (0, 1, 1, 1), (0, 1, 0, 1))


def labels_a_second(difficulty: int) -> float:
    """On the states of a player who jumps at random, many of them awkward or hopeless."""
    env, rng = gym.make_vec(ID, 256, difficulty=difficulty), np.random.default_rng(0)
    expert, steps, seconds = make_expert(env), 200, 0.0
    observations, _ = env.reset(seed=FIRST_SEED)
    for _ in range(steps):
        seconds -= time.process_time()
        expert(observations)
        seconds += time.process_time()
        observations, *_ = env.step(running(rng.random(env.num_envs) < 0.5))
    return steps * env.num_envs / seconds


def oracle() -> None:
    for difficulty in range(4):
        report(f"oracle, difficulty {difficulty}", test(make_expert(gym.make(ID)), difficulty=difficulty))
        print(f"  {labels_a_second(difficulty):,.0f} labels a CPU second")
    for skill in (0.9, 0.75, 0.5, 0.25, 0):
        result = play(make_expert(gym.make(ID), skill=skill))
        report(f"oracle, skill {skill}", result.metrics)
        print(f"  progress from {span(100 * result.infos['progress'], 0)}% in single levels")


def blind() -> None:
    """The best of every timer up to 16 steps, and of nine chances of holding jump."""

    def timer(period: int, held: int) -> batched:
        clock = itertools.count()
        return batched(lambda seen: running(np.full(len(seen), next(clock) % period < held)))

    def coin(chance: float) -> batched:
        return batched(lambda seen: running(rng.random(len(seen)) < chance))

    rng = np.random.default_rng(0)
    timers = {f"jump held {h} steps in {p}": timer(p, h) for p in range(2, 17) for h in range(1, p)}
    coins = {f"jump held with chance {tenths / 10}": coin(tenths / 10) for tenths in range(1, 10)}
    for players in (timers, coins):
        results = {name: test(player) for name, player in players.items()}
        report(*max(results.items(), key=lambda item: (item[1]["finished"], item[1]["progress"])))


def train(algorithm: Callable[..., Any], learner: Any, obs_type: str, rounds: int, seed: int) -> Any:
    env = VectorDAggerWrapper(gym.make_vec(ID, ENVS, obs_type=obs_type))
    steps = ROUNDS * LABELS_A_ROUND // rounds
    return algorithm(env, learner, rounds=rounds, steps_per_round=steps, seed=seed, eval_episodes=VALIDATION_LEVELS)


def against_cloning(
    name: str, make_learner: Callable[[], Any], obs_type: str, cloning_rounds: int, seeds: list[int]
) -> None:
    for algorithm, rounds in ((dagger, ROUNDS), (behavior_cloning, cloning_rounds)):
        policies = (train(algorithm, make_learner(), obs_type, rounds, seed).policy for seed in seeds)
        report(f"{name}, {algorithm.__name__}", *(test(policy, obs_type=obs_type) for policy in policies))


def linear(seeds: list[int]) -> None:
    """Each fit starts afresh, so cloning needs only its last."""
    against_cloning("linear SVMs on the grid", SGDClassifier, "grid", 1, seeds)


def neural(seeds: list[int]) -> None:
    from stable_baselines3 import PPO

    against_cloning(
        "network on the state", lambda: PPO("MlpPolicy", gym.make(ID), device="cpu"), "state", ROUNDS, seeds
    )


def peak_megabytes(estimator: Any) -> float:
    warnings.simplefilter("ignore", ConvergenceWarning)
    train(behavior_cloning, estimator, "grid", rounds=1, seed=0)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def memory() -> None:
    """Of a new process that collects 100,000 grid rows and fits them."""
    for estimator in (SGDClassifier(), LinearSVC(C=0.05)):
        with ProcessPoolExecutor(1, get_context("forkserver")) as process:
            print(f"{estimator}: peak {process.submit(peak_megabytes, estimator).result():.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="How well the platformer's oracle, blind players and learners do.")
    parser.add_argument("parts", nargs="*", help="oracle, blind, linear, neural or memory (default: all)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the learners' runs")
    arguments = parser.parse_args()
    learners = {part.__name__: functools.partial(part, arguments.seeds) for part in (linear, neural)}
    parts = {"oracle": oracle, "blind": blind, **learners, "memory": memory}
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown part {min(unknown)!r}; choose from {', '.join(parts)}")
    for name in arguments.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
