"""The paper's platformer experiment: a linear SVM for each button, on sparse bits, with 5,000 labels a round."""

from pathlib import Path
from typing import Any

import gymnasium as gym
from sklearn.linear_model import SGDClassifier

from imitation_envs.experiments import rivals
from imitation_envs.experiments.report import Records, Table, grouped, plus_minus
from imitation_envs.wrappers import VectorDAggerWrapper

_LANES = 25  # levels that are played side by side; the oracle finishes each within a round
_PAPER = {  # its distances, as shares of a level of 4,250
    "Cloning": "gets stuck at obstacles",
    "SMILe, α = 0.1": "below DAgger",
    "SEARN, α = 0.4": "SEARN's best; below DAgger",
    "SEARN, α = 1": "unstable",
    "DAgger": "70",
    "DAgger, p = 0.5": "71",
}


def jobs(quick: bool) -> list[dict[str, Any]]:
    if quick:
        return rivals.jobs_for(rivals.MAIN, 1, rounds=3, round_labels=2000, validation_levels=8, test_levels=40)
    return rivals.jobs_for(rivals.METHODS, 5, rounds=20, round_labels=5000, validation_levels=40, test_levels=300)


def run(method: str, seed: int, rounds: int, round_labels: int, validation_levels: int, test_levels: int) -> Records:
    env = VectorDAggerWrapper(gym.make_vec("imitation_envs/Platformer-v0", _LANES, obs_type="grid"))
    options = {"rounds": rounds, "steps_per_round": round_labels, "eval_episodes": validation_levels, "seed": seed}
    return rivals.train_and_test(method, env, SGDClassifier(alpha=1e-4), test_levels, **options)


def report(records: Records, folder: Path) -> list[Table]:
    rivals.draw_curves(records, "progress", "Share of the level covered", (0, 1), folder / "platformer-progress.png")
    rows = []
    for method, group in grouped(rivals.last_rounds(records), "method").items():
        columns = ("last_progress", "returned_progress", "returned_finished")
        shares = [plus_minus([100 * record[column] for record in group], 1) for column in columns]
        rows.append([method, *shares, _PAPER.get(method, "")])
    header = ["method", "covered, last policy", "covered, returned policy", "finished, returned policy", "paper"]
    return [Table("Per cent of the test levels", header, rows)]
