"""The race to 95% of a scripted expert on four classic tasks, against the `imitation` library.

Both sides' settings were chosen on seeds 10 to 13, and are measured on seeds 0 to 4.
"""

import functools
import warnings
from collections.abc import Callable
from statistics import geometric_mean
from typing import Any

import gymnasium as gym
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from stable_baselines3 import PPO

from imitation_envs.experiments.report import Table
from imitation_envs.wrappers import DAggerWrapper, Novelty, Uncertainty
from measure import peer
from race import TASKS, Race

SEEDS = range(5)
# The peer runs each of these on top of `PEER`, and its best for a task counts.
PEER = {"envs": 1, "width": 64, "unit": "ReLU", "normalise": True, "batch": 64, "rate": 0.01, "steps": 128}
PEER_SETTINGS: dict[str, list[dict[str, Any]]] = {
    "CartPole-v1": [{"batches": 20, "rate": 0.005}, {"batches": 10, "rate": 0.02, "unit": "Tanh"}, {"batches": 200}],
    "Acrobot-v1": [{"batches": count, "batch": 32, "unit": "Tanh", "steps": 64} for count in (10, 20)],
    "MountainCar-v0": [{"batches": 50, "rate": 0.02}, {"batches": 50, "batch": 128}, {"batches": 300, "steps": 64}],
    "Pendulum-v1": [{"batches": 50, "batch": 128, "envs": 2}, {"batches": 100, "envs": 2}, {"batches": 300}],
}
# Steps a round for PPO; an estimator with its steps a round; a query rule.
OURS = {
    "CartPole-v1": (250, LogisticRegression(C=1e4), 100, Novelty),
    "Acrobot-v1": (100, DecisionTreeClassifier(), 100, Novelty),
    "MountainCar-v0": (500, DecisionTreeClassifier(), 500, Uncertainty),
    "Pendulum-v1": (500, DecisionTreeRegressor(), 250, Novelty),
}
Trial = Callable[[int], dict[str, Any]]


def ours(task: str, learner: Any, steps: int, seed: int, rule: Any = None) -> dict[str, Any]:
    """With no learner, a PPO model as it comes. With a rule, the run starts with a short demonstration."""
    clock = Race(task)
    env = DAggerWrapper(gym.make(task), TASKS[task], query=rule and rule(0.05))
    model = learner or PPO("MlpPolicy", env.env)

    def learn(**options: Any) -> None:
        with warnings.catch_warnings(action="ignore"):
            env.learn(model, eval_episodes=0, progress=False, callback=goes_on, **options)

    def goes_on(run: Any) -> bool:
        return clock.goes_on(run.policy, len(env.dataset))

    if rule:
        learn(rounds=1, steps_per_round=25, seed=100 + seed)
    if not clock.result["reached"]:
        learn(rounds=1000, steps_per_round=steps, seed=seed)
    return clock.result


def entrants(task: str, ask: Callable[..., Any]) -> dict[str, list[Trial]]:
    def theirs(tuned: dict[str, Any] | None, seed: int) -> dict[str, Any]:
        return ask(task=task, seed=seed, most_seconds=8 if tuned else 30, tuned=tuned)

    steps, estimator, estimator_steps, rule = OURS[task]
    kind = MLPRegressor if task == "Pendulum-v1" else MLPClassifier
    network = make_pipeline(StandardScaler(), kind(hidden_layer_sizes=(32, 32), solver="lbfgs", alpha=0.01))
    return {
        "`imitation`, defaults": [functools.partial(theirs, None)],
        "`imitation`, tuned": [functools.partial(theirs, PEER | one) for one in PEER_SETTINGS[task]],
        "PPO, all defaults": [functools.partial(ours, task, None, 1000)],
        "PPO, round size tuned": [functools.partial(ours, task, None, steps)],
        "scikit-learn": [functools.partial(ours, task, estimator, estimator_steps)],
        "a query rule": [functools.partial(ours, task, network, 500, rule=rule)],
    }


def race() -> Table:
    results: dict[str, dict[str, list[list[dict[str, Any]]]]] = {}  # by entrant and task: each setting's seeds
    with peer("imitation") as ask:
        for trials in entrants("CartPole-v1", ask).values():
            trials[0](10)  # so that no import is timed
        for task in TASKS:
            for name, trials in entrants(task, ask).items():
                results.setdefault(name, {})[task] = [list(map(trial, SEEDS)) for trial in trials]

    def best(name: str, key: str) -> list[tuple[float, bool]]:
        """For each task, the least geometric mean of any setting, and whether a seed was stopped short."""
        return [
            min((geometric_mean(one[key] for one in seeds), not all(one["reached"] for one in seeds)) for seeds in task)
            for task in results[name].values()
        ]

    def row(name: str, key: str) -> list[str]:
        figures = best(name, key)
        cells = [
            "over " * short + (f"{value:.3f} s" if key == "seconds" else f"{value:,.0f}") for value, short in figures
        ]
        rivals = [best(f"`imitation`, {rival}", key) for rival in ("tuned", "defaults")]
        ratios = [geometric_mean(other[0] / own[0] for other, own in zip(rival, figures)) for rival in rivals]
        return [
            name + ": labels" * (key == "labels"),
            *cells,
            *(f"{ratio:.1f}x" * ("`" not in name) for ratio in ratios),
        ]

    rows = [row(name, "seconds") for name in list(results)[:-1]]
    rows += [row(name, "labels") for name in ("`imitation`, tuned", "PPO, round size tuned", "a query rule")]
    return Table("To 95% of the expert", ["", *TASKS, "over `imitation` tuned", "over its defaults"], rows)
