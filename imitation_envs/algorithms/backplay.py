"""Backplay: a curriculum in which the expert drives the start of each episode, and hands over earlier each round."""

from typing import Any, Unpack

from imitation_envs.common.checks import check_count
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.recorder import Step
from imitation_envs.wrappers.labeller import Labeller
from imitation_envs.wrappers.loop import Loop, Options
from imitation_envs.wrappers.rules import Rule
from imitation_envs.wrappers.run import Run


class _Handover(Rule):
    def __init__(self, at: int) -> None:
        super().__init__()
        self.at = at

    def before(self, step: Step, labeller: Labeller) -> None:
        step.expert_acted = step.live & (labeller.stepper.steps < self.at)


def backplay(env: Any, learner: Any, *, horizon: int | None = None, **options: Unpack[Options]) -> Run:
    """DAgger with a hand-over step that falls from `horizon` to 0; the history has it as `handover`.

    The expert drives all of round 0, and by default the mean length of its episodes there is the horizon.
    """
    if horizon is not None:
        check_count("horizon", horizon)

    def play_round(loop: Loop) -> Policy | None:
        if loop.number == 0:
            loop.collect(None, beta=1)
            loop.record["handover"] = horizon or _episode_length(loop)
        else:
            loop.record["handover"] = round(loop.history[0]["handover"] * (1 - loop.number / (loop.rounds - 1)))
            loop.collect(loop.policy, 0, _Handover(loop.record["handover"]))
        return loop.fit()

    return Loop(env, learner, options).run(play_round)


def _episode_length(loop: Loop) -> int:
    ends = loop.dataset.all_ends()
    finished = ends["terminated"] | ends["truncated"]
    lengths = [len(rows) for rows, end in loop.dataset.episode_rows(ends) if finished[end]]
    return sum(lengths) // len(lengths) if lengths else loop.stepper.facts["max_steps"] or loop.steps_per_round
