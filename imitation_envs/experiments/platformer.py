"""The paper's platformer experiment: a linear SVM for each button, on sparse bits, with 5,000 labels a round."""

from functools import partial
from pathlib import Path
from typing import Unpack

import gymnasium as gym
from sklearn.linear_model import SGDClassifier

from imitation_envs.comparison.compare import compare
from imitation_envs.comparison.jobs import Running
from imitation_envs.comparison.report import Records, Table, column, grouped, plus_minus
from imitation_envs.comparison.result import Comparison
from imitation_envs.experiments.rivals import MAIN, METHODS, draw_curves
from imitation_envs.learning.sklearn.learner import SklearnLearner

_NUM_ENVS = 25  # levels that are played side by side; the oracle finishes each within a round
_PAPER = {  # its distances, as shares of a level of 4,250
    "Cloning": "gets stuck at obstacles",
    "SMILe, α = 0.1": "below DAgger",
    "SEARN, α = 0.4": "SEARN's best; below DAgger",
    "SEARN, α = 1": "unstable",
    "DAgger": "70",
    "DAgger, p = 0.5": "71",
}


def measure(quick: bool, **running: Unpack[Running]) -> Records:
    """Every method's rounds, with its last and its returned policy tested on new levels."""
    return compare(
        partial(gym.make_vec, "imitation_envs/Platformer-v0", _NUM_ENVS, obs_type="grid"),
        learner=SklearnLearner(SGDClassifier(alpha=1e-4), rescale=False),
        algorithms=MAIN if quick else METHODS,
        seeds=1 if quick else 5,
        rounds=3 if quick else 20,
        steps_per_round=2000 if quick else 5000,
        eval_episodes=8 if quick else 40,
        episodes=40 if quick else 300,
        curves=False,  # they are drawn from the validation levels
        **running,
    ).records


def report(records: Records, folder: Path) -> list[Table]:
    """The share of the test levels that each method covers and finishes."""
    draw_curves(records, "progress", "Share of the level covered", (0, 1), folder / "platformer-progress.png")
    rows = []
    for method, runs in grouped(Comparison(records).final_records(), "algorithm").items():
        shares = [column(runs, key) for key in ("test_progress", "final_progress", "final_finished")]
        rows.append([method, *(plus_minus(100 * share, 1) for share in shares), _PAPER.get(method, "")])
    header = ["method", "covered, last policy", "covered, returned policy", "finished, returned policy", "paper"]
    return [Table("Per cent of the test levels", header, rows)]
