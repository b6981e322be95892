"""The race to 90% of CS285's experts on three MuJoCo bodies, against the `imitation` library and rsl_rl.

The peers' settings were chosen by peer_search.py on seeds from 10 on. All sides are measured on seeds 0 to 4.
"""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from statistics import geometric_mean, median
from typing import Any

import mujoco
from stable_baselines3 import PPO

import rsl_rl_student
from body_race import BODIES, BodyRace, Settings
from imitation_envs import Run
from imitation_envs.comparison.report import Table, span
from imitation_envs.wrappers import DAggerWrapper
from measure import peer

type Result = dict[str, Any]  # as `BodyRace` gives it
type Runs = list[Result]  # one for each seed
type PeerTrial = Callable[..., Result]  # takes what `rsl_rl` takes

SEEDS = range(5)
MOST_SECONDS = 12

mujoco.set_mju_user_warning(lambda text: None)  # that HalfCheetah's model has an old attribute

IMITATION = {"envs": 1, "steps": 250, "batches": 100, "batch": 64, "rate": 0.005, "noise": 0.1}
IMITATION |= {"width": 64, "layers": 2, "unit": "Tanh", "normalise": True, "clip": False}
RSL_RL = {"envs": 8, "steps": 30, "epochs": 4, "gradient_length": 1, "rate": 0.003, "noise": 0.05}
RSL_RL |= {"recurrent": False, "width": 64, "layers": 2, "unit": "elu", "normalise": True, "clip": False}

# For each peer and body, the changes to those settings that took the least time, and those that took the fewest labels.
TUNED: dict[str, dict[str, list[Settings]]] = {
    "`imitation`": {
        "Hopper": [
            {"steps": 500, "rate": 0.02, "noise": 0.3, "width": 32},
            {"batches": 200, "batch": 32, "rate": 0.01},
        ],
        "Walker2d": [{"steps": 500, "batches": 200, "rate": 0.02, "noise": 0.3, "width": 128, "layers": 1}],
        "HalfCheetah": [
            {"steps": 300, "rate": 0.01, "noise": 0.3},
            {"batches": 300, "rate": 0.01, "noise": 0.3, "width": 128, "layers": 1},
        ],
    },
    "rsl_rl": {
        "Hopper": [{"unit": "tanh"}],
        "Walker2d": [{"unit": "tanh"}],
        "HalfCheetah": [{"envs": 16, "steps": 10, "epochs": 8, "rate": 0.01}],
    },
}


def ours(body: str, seed: int, is_ppo: bool = False, validates: bool = False) -> Result:
    """One run of `learn`, with no setting but the seed."""
    race = BodyRace(body, MOST_SECONDS)
    env = DAggerWrapper(race.make_env(), race.expert)
    learner = PPO("MlpPolicy", env.env) if is_ppo else None
    validation = {} if validates else {"eval_episodes": 0}

    def goes_on(run: Run) -> bool:
        return race.goes_on(run.last_policy)

    with warnings.catch_warnings(action="ignore"):  # that the expert's actions are clipped
        env.learn(learner, seed=seed, progress=False, callback=goes_on, **validation)
    return race.result


OURS: dict[str, Callable[[str, int], Result]] = {
    "no learner": ours,
    "PPO": functools.partial(ours, is_ppo=True),
    "no learner, validating": functools.partial(ours, validates=True),
}


def rsl_rl(body: str, seed: int, changes: Settings, most_seconds: float = MOST_SECONDS) -> Result:
    """One run of rsl_rl's distillation."""
    race = BodyRace(body, most_seconds)
    for _, player in rsl_rl_student.train(race.make_env, race.expert, None, seed, RSL_RL | changes):
        if not race.goes_on(player):
            break
    return race.result


@contextlib.contextmanager
def peers() -> Iterator[dict[str, PeerTrial]]:
    """A function for each peer that makes one run. Each has run before, so that no import is timed."""
    rsl_rl(BODIES[0], 10, {}, most_seconds=0)  # first, as it skips the table where the experts are missing
    with peer("imitation") as ask:

        def imitation(body: str, seed: int, changes: Settings, most_seconds: float = MOST_SECONDS) -> Result:
            return ask(task=body, seed=seed, most_seconds=most_seconds, tuned=IMITATION | changes)

        imitation(BODIES[0], 10, {}, most_seconds=0)
        yield {"`imitation`": imitation, "rsl_rl": rsl_rl}


def measure_body(body: str, rivals: dict[str, PeerTrial]) -> dict[str, list[Runs]]:
    """For each entrant, the runs of each of its settings."""
    trials = {name: [functools.partial(trial, body)] for name, trial in OURS.items()}
    for name, rival in rivals.items():
        trials[name] = [functools.partial(rival, body, changes=changes) for changes in TUNED[name][body]]
    results: dict[str, list[Runs]] = {name: [[] for _ in settings] for name, settings in trials.items()}
    for seed in SEEDS:  # all take turns, so that they meet the same moods of the machine
        for name, settings in trials.items():
            for trial, runs in zip(settings, results[name]):
                runs.append(trial(seed))
    return results


def locomotion() -> Table:
    """Seconds and labels to a good policy, for each entrant and body."""
    with peers() as rivals:
        for trial in OURS.values():
            trial("HalfCheetah", 10)  # so that no import is timed
        results = [measure_body(body, rivals) for body in BODIES]

    def best(names: list[str], key: str) -> list[Runs]:
        """For each body, the runs of the setting that did best among these entrants'."""
        candidates = [[runs for name in names for runs in result[name]] for result in results]
        return [min(settings, key=lambda runs: middle(runs, key)) for settings in candidates]

    rows = []
    for key in ("seconds", "labels"):
        for name in [*TUNED, *OURS]:
            rows.append([f"{name}: {key}", *(cell(runs, key) for runs in best([name], key)), ""])
            if name in OURS:
                pairs = zip(best(list(TUNED), key), best([name], key))
                rows[-1][-1] = gains([middle(theirs, key) / middle(own, key) for theirs, own in pairs])
    return Table("To 90% of the expert's return", ["", *BODIES, "the better peer's over ours"], rows)


def middle(runs: Runs, key: str) -> float:
    """The median over the seeds."""
    return median(run[key] for run in runs)


def cell(runs: Runs, key: str) -> str:
    """The median with the range, and how many runs were stopped short."""
    digits = 2 if key == "seconds" else 0
    text = f"{middle(runs, key):,.{digits}f} ({span([run[key] for run in runs], digits)})"
    stopped = sum(not run["reached"] for run in runs)
    return f"{text}, {stopped} stopped" if stopped else text


def gains(ratios: list[float]) -> str:
    """Each body's ratio, and their mean."""
    each = ", ".join(f"{ratio:.1f}x" for ratio in ratios)
    return f"{each}; mean {geometric_mean(ratios):.1f}x"
