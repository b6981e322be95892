"""How many labels a query rule needs to reach plain DAgger's final score."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Unpack

import gymnasium as gym
import numpy as np
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier

from imitation_envs import evaluate
from imitation_envs.common.lazy import require
from imitation_envs.comparison.jobs import Running, run_jobs
from imitation_envs.comparison.report import Records, Table, column, curve, grouped, panels, plus_minus
from imitation_envs.data.step import Step
from imitation_envs.experiments.network import network_learner
from imitation_envs.learning.learner import Learner
from imitation_envs.learning.sklearn.learner import SklearnLearner
from imitation_envs.wrappers import Novelty, Run, Uncertainty, VectorDAggerWrapper
from imitation_envs.wrappers.queries import RateRule

_RATE = 0.1
_TEST_SEED = 2**31  # above the seeds of training
_RESAMPLES = 2000  # of the seeds, for an interval


class _AtRandom(RateRule):
    """The control: it asks as often as the rules do, but has no preference."""

    def priority(self, step: Step, slots: np.ndarray) -> np.ndarray:
        return np.zeros(len(slots))


_PLAIN, _SHORT = "DAgger", "DAgger, short rounds"  # the second refits as often, by labels, as the rules do
_RULES = {"Random": _AtRandom, "Novelty": Novelty, "Uncertainty": Uncertainty}
_COLOURS = {_PLAIN: "black", _SHORT: "C7", "Random": "C1", "Novelty": "C2", "Uncertainty": "C0"}


def _ppo(env: gym.Env) -> Learner:
    from stable_baselines3 import PPO

    return network_learner(PPO("MlpPolicy", env, device="cpu"))


def _network(env: gym.Env) -> Learner:
    network = MLPClassifier((128,), alpha=0.05, batch_size=256, learning_rate_init=0.01, max_iter=20)
    return SklearnLearner(network, rescale=False)


@dataclass
class _Task:
    """An env with its learner, the sizes of its runs, and how they are scored."""

    id: str
    learner: Callable[[gym.Env], Learner]
    num_envs: int
    steps: int  # a round
    plain_rounds: int  # of plain DAgger
    other_rounds: int
    metric: str
    caption: str
    episodes: int | Literal["all"]  # of each test
    sign: int = 1  # -1 if less is better
    settings: dict[str, Any] = field(default_factory=dict)
    test_settings: dict[str, Any] = field(default_factory=dict)


_TASKS = {
    "Kart": _Task(
        "KartRacing-v0",
        learner=lambda env: SklearnLearner(Ridge(), rescale=False),
        num_envs=1,
        steps=1000,
        plain_rounds=10,
        other_rounds=10,
        metric="falls",
        caption="Falls per lap",
        episodes=10,
        sign=-1,
        settings={"obs_type": "pixels", "obs_size": (19, 25)},
    ),
    "Platformer": _Task(
        "Platformer-v0",
        learner=_ppo,
        num_envs=32,
        steps=5000,
        plain_rounds=20,
        other_rounds=30,
        metric="progress",
        caption="Share of the level",
        episodes=300,
    ),
    "Handwriting": _Task(
        "Handwriting-v0",
        learner=_network,
        num_envs=64,
        steps=5000,
        plain_rounds=8,  # they read the training set once; more would only pad the count with the same images
        other_rounds=20,
        metric="accuracy",
        caption="Accuracy",
        episodes="all",
        test_settings={"split": "test"},
    ),
}


def measure(quick: bool, **running: Unpack[Running]) -> Records:
    """A record for each round of each task, method and seed, with the test score of its policy."""
    require("stable_baselines3", "sb3")
    jobs = []
    for seed, task, method in itertools.product(range(1 if quick else 5), _TASKS, _COLOURS):
        rounds = _TASKS[task].plain_rounds if method == _PLAIN else _TASKS[task].other_rounds
        jobs.append({"task": task, "method": method, "seed": seed, "rounds": rounds // 5 if quick else rounds})
    return run_jobs(_run, jobs, **running)


def _run(task: str, method: str, seed: int, rounds: int) -> Records:
    records: Records = []
    setup = _TASKS[task]
    env_id, few = f"imitation_envs/{setup.id}", round(_RATE * setup.steps)
    query = _RULES[method](_RATE) if method in _RULES else None
    env = VectorDAggerWrapper(gym.make_vec(env_id, setup.num_envs, **setup.settings), query=query)
    test = gym.make(env_id, **setup.settings, **setup.test_settings)

    def score(run: Run) -> None:
        result = evaluate(run.last_policy, test, episodes=setup.episodes, seed=_TEST_SEED + 1000 * seed)
        counts = {"round": len(records), "labels": len(env.dataset), "steps": env.dataset.steps.size}
        records.append(counts | {"score": result.metrics[setup.metric]})

    # Every method goes on from the same short demonstration.
    learner = setup.learner(test)
    options: dict[str, Any] = {"eval_episodes": 0, "callback": score, "progress": False}
    env.learn(learner, rounds=1, steps_per_round=few, seed=2 * seed, **options)
    steps = few if method == _SHORT else setup.steps
    env.learn(learner, rounds=rounds, steps_per_round=steps, seed=2 * seed + 1, **options)
    return records


def _by_seed(records: Records, key: str) -> np.ndarray:
    """A row for each seed, and a column for each round."""
    return np.array([column(run, key) for run in grouped(records, "seed").values()])


def _needed(records: Records, plain: Records, sign: int, draws: np.ndarray, key: str = "labels") -> np.ndarray:
    """For each draw of seeds, the count at which their mean score first reaches plain DAgger's last; else inf."""
    scores, goals = (sign * _by_seed(group, "score")[draws].mean(1) for group in (records, plain))
    return np.where(scores >= goals[:, -1:], _by_seed(records, key)[draws].mean(1), math.inf).min(1)


def _row(records: Records, plain: Records, sign: int) -> list[str]:
    scores, spent = _by_seed(records, "score")[:, -1], _by_seed(records, "labels")[:, -1].mean()
    final = f"{plus_minus(scores, 3)} at {spent:,.0f}"
    draws = np.random.default_rng(0).integers(len(scores), size=(1 + _RESAMPLES, len(scores)))
    draws[0] = np.arange(len(scores))  # the seeds as they are
    labels, steps = (_needed(records, plain, sign, draws, key) for key in ("labels", "steps"))
    if labels[0] == math.inf:
        return ["not reached", "", "", final]
    shares = labels / _needed(plain, plain, sign, draws)
    low, high = np.quantile(shares[1:], [0.025, 0.975], method="nearest")
    share = f"{shares[0]:.2f}"
    if high == math.inf:
        share += f" ({low:.2f} to not reached)"
    elif high - low >= 0.01:
        share += f" ({low:.2f} to {high:.2f})"
    return [f"{labels[0]:,.0f}", share, f"{steps[0]:,.0f}", final]


def report(records: Records, folder: Path) -> list[Table]:
    """For each task, the labels that each method needs to reach plain DAgger's final score."""
    figure, row = panels(len(_TASKS))
    header = ["method", "labels to reach it", "share of DAgger's", "env steps", "last score, at labels"]
    tables = []
    for axes, (name, group) in zip(row, grouped(records, "task").items()):
        task, methods = _TASKS[name], grouped(group, "method")
        goal = _by_seed(methods[_PLAIN], "score")[:, -1].mean()
        for method, runs in methods.items():
            curve(axes, runs, "labels", "score", method, color=_COLOURS[method], marker=".", markersize=5)
        axes.axhline(goal, color="black", linestyle=":", linewidth=1, label="DAgger's final score")
        axes.set(xscale="log", xlabel="Expert labels", ylabel=task.caption, title=name)
        axes.set_ylim(bottom=max(axes.get_ylim()[0], -1))
        rows = [[method, *_row(runs, methods[_PLAIN], task.sign)] for method, runs in methods.items()]
        tables.append(Table(f"{name}: DAgger's final score is {goal:.3g} ({task.caption.lower()})", header, rows))
    row[0].legend(fontsize=8)
    figure.savefig(folder / "queries-labels.png")
    return tables
