"""The paper's racing experiment: ridge regression steers from a 25 x 19 image, with a lap's labels a round."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Unpack

import gymnasium as gym
import numpy as np
from sklearn.linear_model import Ridge

from imitation_envs.comparison.compare import compare
from imitation_envs.comparison.jobs import Running
from imitation_envs.comparison.report import Records, Table, column, grouped, plus_minus, span
from imitation_envs.comparison.result import Comparison
from imitation_envs.experiments.rivals import MAIN, METHODS, draw_curves
from imitation_envs.learning.sklearn.learner import SklearnLearner

_PAPER = {"Cloning": "never improves", "SMILe, α = 0.1": "about 2", "DAgger": "near 0 after 5 rounds, 0 after 15"}
# The env's own start is so narrow that the expert's laps show no recoveries. The wide one shows what that does.
_SPREADS = {"narrow": (0.25, 0.005), "wide": (1.0, 0.05)}
_ON_BOTH = ("Cloning", "DAgger")


def measure(quick: bool, **running: Unpack[Running]) -> Records:
    """Every method from the narrow start, and cloning and DAgger from the wide one too."""
    methods = {"narrow": MAIN if quick else METHODS, "wide": {name: MAIN[name] for name in _ON_BOTH}}
    camera = partial(gym.make, "imitation_envs/KartRacing-v0", obs_type="pixels", obs_size=(19, 25))
    records = []
    for start, spread in _SPREADS.items():
        comparison = compare(
            partial(camera, start_spread=spread),
            learner=SklearnLearner(Ridge(), rescale=False),
            algorithms=methods[start],
            seeds=1 if quick else 5,
            rounds=4 if quick else 20,
            steps_per_round=1000,
            eval_episodes=1 if quick else 3,
            episodes=1 if quick else 10,
            curves=False,  # they are drawn from the validation laps
            **running,
        )
        for record in comparison.records:
            records.append(record | {"start": start, "falls_per_lap": record["falls"] / record["laps"]})
    return records


def report(records: Records, folder: Path) -> list[Table]:
    """Falls per lap for each method, and for each start."""
    starts = grouped(records, "start")
    draw_curves(starts["narrow"], "falls_per_lap", "Falls per lap", (-0.3, None), folder / "kart-falls.png")
    rows = []
    for method, group in grouped(starts["narrow"], "algorithm").items():
        fewest = f"{column(group, 'falls_per_lap').min():.1f}"
        first_clean = ", ".join(map(_first_clean_round, grouped(group, "seed").values()))
        rows.append([method, plus_minus(_tested(group)), fewest, first_clean, _PAPER.get(method, "")])
    by_start = []
    for method, start in product(_ON_BOTH, starts):
        falls = _tested(grouped(starts[start], "algorithm")[method])
        metres, radians = _SPREADS[start]
        by_start.append([method, f"{metres:g} m, {radians:g} rad", plus_minus(falls), span(falls, 1)])
    header = ["method", "test", "fewest in any round", "rounds until no fall, by seed", "paper"]
    return [
        Table("Falls per lap", header, rows),
        Table("Falls per lap, by the spread of the start", ["method", "start", "test", "range"], by_start),
    ]


def _tested(records: Records) -> np.ndarray:
    """The falls per lap of each seed's returned policy."""
    finals = Comparison(records).final_records()
    return column(finals, "final_falls") / column(finals, "final_laps")


def _first_clean_round(run: Records) -> str:
    return next((str(record["round"] + 1) for record in run if record["falls"] == 0), "-")
