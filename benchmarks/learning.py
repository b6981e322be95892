"""The race to 95% of a scripted expert on four classic tasks, against the `imitation` library.

Both sides' settings were chosen on seeds from 10 on, and are measured on seeds 0 to 4.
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

from imitation_envs import Run
from imitation_envs.comparison.report import Table, span
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.wrappers import DAggerWrapper, Novelty, Uncertainty
from measure import peer
from race import TASKS, Race

SEEDS = range(5)
RIVALS = ("`imitation`, tuned", "`imitation`, defaults")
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
    "CartPole-v1": (250, LogisticRegression(alpha=1e-4), 100, Novelty),
    "Acrobot-v1": (100, DecisionTreeClassifier(), 100, Novelty),
    "MountainCar-v0": (500, DecisionTreeClassifier(), 500, Uncertainty),
    "Pendulum-v1": (500, DecisionTreeRegressor(), 250, Novelty),
}
type Result = dict[str, Any]  # as `Race` gives it
type Trial = Callable[[int], Result]


def ours(
    task: str, learner: LearnerLike | type[PPO], steps: int | None, seed: int, rule: Callable[..., Any] | None = None
) -> Result:
    """One run. With no `steps` a round, it names no size. With a rule, it starts with a short demonstration."""
    clock = Race(task)
    env = DAggerWrapper(gym.make(task), TASKS[task], query=rule and rule(0.05))
    model = PPO("MlpPolicy", env.env) if learner is PPO else learner

    def learn(**options: Any) -> None:
        with warnings.catch_warnings(action="ignore"):
            env.learn(model, eval_episodes=0, progress=False, callback=goes_on, **options)

    def goes_on(run: Run) -> bool:
        return clock.goes_on(run.policy, len(env.dataset))

    if rule:
        learn(rounds=1, steps_per_round=25, seed=100 + seed)
    if not clock.result["reached"]:
        sizes = {} if steps is None else {"rounds": 1000, "steps_per_round": steps}
        learn(seed=seed, **sizes)
    return clock.result


def entrants(task: str, ask: Callable[..., Any]) -> dict[str, list[Trial]]:
    """The settings that each entrant runs on this task."""

    def theirs(tuned: dict[str, Any] | None, seed: int) -> Result:
        return ask(task=task, seed=seed, most_seconds=8 if tuned else 30, tuned=tuned)

    steps, estimator, estimator_steps, rule = OURS[task]
    kind = MLPRegressor if task == "Pendulum-v1" else MLPClassifier
    network = make_pipeline(StandardScaler(), kind(hidden_layer_sizes=(32, 32), solver="lbfgs", alpha=0.01))
    return {
        "`imitation`, defaults": [functools.partial(theirs, None)],
        "`imitation`, tuned": [functools.partial(theirs, PEER | one) for one in PEER_SETTINGS[task]],
        "no learner, all defaults": [functools.partial(ours, task, None, None)],
        "PPO, all defaults": [functools.partial(ours, task, PPO, None)],
        "PPO, round size tuned": [functools.partial(ours, task, PPO, steps)],
        "scikit-learn": [functools.partial(ours, task, estimator, estimator_steps)],
        "a query rule": [functools.partial(ours, task, network, 500, rule=rule)],
    }


def race() -> Table:
    """Seconds and labels to a good policy, for each entrant and task."""
    results: dict[str, dict[str, list[list[Result]]]] = {}  # by entrant and task: each setting's seeds
    with peer("imitation") as ask:
        for trials in entrants("CartPole-v1", ask).values():
            trials[0](10)  # so that no import is timed
        for task in TASKS:
            for name, trials in entrants(task, ask).items():
                results.setdefault(name, {})[task] = [list(map(trial, SEEDS)) for trial in trials]

    def best(name: str, key: str) -> list[list[Result]]:
        """For each task, the runs of the setting that did best."""
        return [min(settings, key=lambda runs: mean(runs, key)) for settings in results[name].values()]

    def row(name: str, key: str) -> list[str]:
        title = f"{name}: labels" if key == "labels" else name
        cells = [cell(runs, key) for runs in best(name, key)]
        if name in RIVALS:
            return [title, *cells, "", ""]
        for rival in RIVALS:
            ratios = [mean(theirs, key) / mean(own, key) for theirs, own in zip(best(rival, key), best(name, key))]
            cells.append(f"{geometric_mean(ratios):.1f}x ({span(ratios, 1)})")
        return [title, *cells]

    rows = [row(name, "seconds") for name in results if name != "a query rule"]
    counted = ("`imitation`, tuned", "no learner, all defaults", "PPO, all defaults", "a query rule")
    rows += [row(name, "labels") for name in counted]
    return Table("To 95% of the expert", ["", *TASKS, "over `imitation` tuned", "over its defaults"], rows)


def mean(runs: list[Result], key: str) -> float:
    """The geometric mean over the seeds."""
    return geometric_mean(run[key] for run in runs)


def cell(runs: list[Result], key: str) -> str:
    """The mean with its range, marked if a seed was stopped short."""
    digits, unit = (3, " s") if key == "seconds" else (0, "")
    text = f"{mean(runs, key):,.{digits}f}{unit} ({span([run[key] for run in runs], digits)})"
    return text if all(run["reached"] for run in runs) else f"over {text}"
