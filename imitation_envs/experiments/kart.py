"""The paper's racing experiment: ridge regression steers from a 25 x 19 image, with a lap's labels a round."""

from pathlib import Path
from typing import Any

import gymnasium as gym
from sklearn.linear_model import Ridge

from imitation_envs.experiments import rivals
from imitation_envs.experiments.report import Records, Table, grouped, plus_minus
from imitation_envs.wrappers import DAggerWrapper

_PAPER = {"Cloning": "never improves", "SMILe, α = 0.1": "about 2", "DAgger": "near 0 after 5 rounds, 0 after 15"}


def jobs(quick: bool) -> list[dict[str, Any]]:
    if quick:
        return rivals.jobs_for(rivals.MAIN, 1, rounds=4, validation_laps=1, test_laps=1)
    return rivals.jobs_for(rivals.METHODS, 5, rounds=20, validation_laps=3, test_laps=10)


def run(method: str, seed: int, rounds: int, validation_laps: int, test_laps: int) -> Records:
    env = DAggerWrapper(gym.make("imitation_envs/KartRacing-v0", obs_type="pixels", obs_size=(19, 25)))
    options = {"rounds": rounds, "steps_per_round": 1000, "eval_episodes": validation_laps, "seed": seed}
    records = rivals.train_and_test(method, env, Ridge(), test_laps, **options)
    return [record | {"falls_per_lap": record["falls"] / record["laps"]} for record in records]


def report(records: Records, folder: Path) -> list[Table]:
    rivals.draw_curves(records, "falls_per_lap", "Falls per lap", (-0.3, None), folder / "kart-falls.png")
    rows = []
    for method, group in grouped(records, "method").items():
        tested = plus_minus([one["returned_falls"] / one["returned_laps"] for one in rivals.last_rounds(group)])
        fewest = f"{min(one['falls_per_lap'] for one in group):.1f}"
        runs = grouped(group, "seed").values()
        clean = [next((str(one["round"] + 1) for one in run if not one["falls"]), "-") for run in runs]
        rows.append([method, tested, fewest, ", ".join(clean), _PAPER.get(method, "")])
    header = ["method", "test", "fewest in any round", "rounds until no fall, by seed", "paper"]
    return [Table("Falls per lap", header, rows)]
