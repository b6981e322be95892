"""Students that see less than their teacher, and how fast the default torch networks act."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import numpy as np
import torch
from sb3_contrib import RecurrentPPO

import outside
import rsl_rl_student
from cue import Cue, knows_the_cue
from imitation_envs import Policy, Run, evaluate
from imitation_envs.comparison.report import Table
from imitation_envs.learning import TorchLearner
from imitation_envs.wrappers import DAggerWrapper
from measure import in_turn, rate

SEEDS = range(5)
MOST_LABELS = 15_000
MOST_PEER_LABELS = 24_000
PEER_TEST_GAP = 1200  # labels between two tests of the peer's student


def spread(values: list[float], most: int) -> str:
    """The median and the range of some counts of labels, where infinity stands for a run that was stopped."""
    middle, least, greatest = (
        f"{value:,.0f}" if np.isfinite(value) else f"over {most:,}"
        for value in (median(values), min(values), max(values))
    )
    return middle if least == greatest else f"{middle} ({least} to {greatest})"


def labels_until(env: DAggerWrapper, learner: object, is_good: Callable[[Policy], bool], seed: int, most: int) -> float:
    """The labels after which the latest policy of a default run is first good, or infinity."""
    reached = []

    def goes_on(run: Run) -> bool:
        if is_good(run.last_policy):
            reached.append(len(env.dataset))
        return not reached

    with warnings.catch_warnings(action="ignore"):  # that the expert's actions are clipped
        env.learn(learner, max_labels=most, seed=seed, eval_episodes=0, progress=False, callback=goes_on)
    return reached[0] if reached else np.inf


def ours_blind(body: str, seed: int) -> float:
    """Labels until the default recurrent student has 90% of the expert's return."""
    view = outside.blind(body)
    env = DAggerWrapper(outside.make_body(body), outside.expert(body), learner_obs=view)
    learner = TorchLearner(recurrent=True)
    return labels_until(env, learner, lambda policy: outside.reaches(body, policy, view=view), seed, MOST_LABELS)


def peer_blind(body: str, seed: int) -> float:
    """The same for rsl_rl's LSTM."""
    updates = rsl_rl_student.train(lambda: outside.make_body(body), outside.expert(body), outside.POSITIONS[body], seed)
    for labels, player in updates:
        if labels % PEER_TEST_GAP == 0 and outside.reaches(body, player, view=outside.blind(body)):
            return labels
        if labels >= MOST_PEER_LABELS:
            break
    return np.inf


def students() -> Table:
    """Blind students on the MuJoCo bodies."""
    rows = []
    for name, trial, most in (
        ("`TorchLearner(recurrent=True)`", ours_blind, MOST_LABELS),
        ("rsl_rl 6.1.0's LSTM", peer_blind, MOST_PEER_LABELS),
    ):
        rows.append([name, *(spread([trial(body, seed) for seed in SEEDS], most) for body in outside.BODIES)])
    return Table("Labels until a blind student has 90% of the expert's return", ["", *outside.BODIES], rows)


def cue() -> Table:
    """A cue at the first step decides the right action 30 steps later."""
    learners = {
        "`TorchLearner(recurrent=True)`": lambda: TorchLearner(recurrent=True),
        '`RecurrentPPO("MlpLstmPolicy", env)`': lambda: RecurrentPPO("MlpLstmPolicy", Cue()),
        "`TorchLearner()`, with no memory": TorchLearner,
    }
    rows = []
    for name, make in learners.items():
        shares = []
        for seed in SEEDS:
            run = DAggerWrapper(Cue(), knows_the_cue).learn(make(), max_labels=500, seed=seed, progress=False)
            shares.append(evaluate(run.policy, Cue(), episodes=200, seed=outside.TEST_SEED).mean_return)
        rows.append([name, f"{median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})"])
    return Table("Following a cue from 30 steps back, after 500 labels", ["", "episodes that end right"], rows)


def speed_ups(recurrent: bool, seed: int) -> tuple[float, float]:
    """Actions a second on Walker2d, by `policy(obs)` and by the torch module on a tensor that is ready made."""
    env = DAggerWrapper(outside.make_body("Walker2d"), outside.expert("Walker2d"))
    learner = TorchLearner(recurrent=recurrent, min_steps=1, epochs=0)
    with warnings.catch_warnings(action="ignore"):
        policy = env.learn(learner, rounds=1, steps_per_round=50, seed=seed, eval_episodes=0, progress=False).policy
    obs, _ = env.reset(seed=seed)
    module = learner.network
    arguments = [torch.tensor(obs[None], dtype=torch.float32)]
    if recurrent:
        arguments = [arguments[0][None], module(arguments[0][None])[1]]

    def calls(function: Callable[..., object], *given: object) -> Callable[[], float]:
        return lambda: rate(lambda: len([function(*given) for _ in range(100)]), seconds=0.03)

    with torch.no_grad():
        best = in_turn({"policy": calls(policy, obs), "module": calls(module, *arguments)})
    return best["policy"], best["module"]


def acting() -> Table:
    """`policy(obs)` beside the torch module."""
    rows = []
    for name, recurrent in (("`TorchLearner()`", False), ("`TorchLearner(recurrent=True)`", True)):
        ours, theirs = np.transpose([speed_ups(recurrent, seed) for seed in SEEDS])
        ratios = ours / theirs
        times = [f"{1e6 / median(rates):.0f} µs" for rates in (ours, theirs)]
        rows.append([name, *times, f"{median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"])
    return Table("One action on Walker2d", ["", "`policy(obs)`", "the torch module", "as fast"], rows)
