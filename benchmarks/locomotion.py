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
type PeerTrial = Callable[[str, int, float, Settings], Result]  # of a body, a seed and the most seconds

mujoco.set_mju_user_warning(lambda text: None)  # that HalfCheetah's model has an old attribute

IMITATION = {"envs": 1, "steps": 250, "batches": 100, "batch": 64, "rate": 0.005, "noise": 0.1}
IMITATION |= {"width": 64, "layers": 2, "unit": "Tanh", "normalise": True, "clip": True}
RSL_RL = {"envs": 8, "steps": 30, "epochs": 4, "gradient_length": 1, "rate": 0.003, "noise": 0.05}
RSL_RL |= {"recurrent": False, "width": 64, "layers": 2, "unit": "elu", "normalise": True, "clip": True}


def rsl_rl(body: str, seed: int, most_seconds: float, changes: Settings) -> Result:
    """One run of rsl_rl's distillation."""
    race = BodyRace(body, most_seconds)
    for _, player in rsl_rl_student.train(race.make_env, race.expert, None, seed, RSL_RL | changes):
        if not race.goes_on(player):
            break
    return race.result


@contextlib.contextmanager
def peers() -> Iterator[dict[str, PeerTrial]]:
    """A function for each peer that makes one run. Each has run before, so that no import is timed."""
    rsl_rl(BODIES[0], 10, 0, {})  # first, as it skips the table where the experts are missing
    with peer("imitation") as ask:

        def imitation(body: str, seed: int, most_seconds: float, changes: Settings) -> Result:
            return ask(task=body, seed=seed, most_seconds=most_seconds, tuned=IMITATION | changes)

        imitation(BODIES[0], 10, 0, {})
        yield {"imitation": imitation, "rsl_rl": rsl_rl}
