"""Backplay: a curriculum in which the expert drives the start of each episode, and hands over earlier each round."""

from typing import Any, Unpack

from imitation_envs.common.checks import check_count
from imitation_envs.data.recorder import Step
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.run import Run
from imitation_envs.training.trainer import Options, Trainer
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import Labeller


class _Handover(StepHook):
    def __init__(self, at: int) -> None:
        super().__init__()
        self.at = at

    def before(self, step: Step, labeller: Labeller) -> None:
        step.expert_acted = step.live & (labeller.adapter.steps < self.at)


def backplay(env: Any, learner: Any, *, horizon: int | None = None, **options: Unpack[Options]) -> Run:
    """DAgger with a hand-over step that falls from `horizon` to 0; the history has it as `handover`.

    The expert drives all of round 0. By default the horizon is its longest episode, or the env's time limit
    until it has finished one.
    """
    if horizon is not None:
        check_count("horizon", horizon)

    def play_round(loop: Trainer) -> Policy | None:
        if loop.number == 0:
            loop.collect(None, beta=1)
            loop.dataset.flush()
            loop.record["handover"] = horizon or _longest_episode(loop, loop.dataset.steps.size)
        else:
            share = 1 - loop.number / (loop.rounds - 1)
            loop.record["handover"] = round(share * (horizon or _longest_episode(loop, loop.first_row)))
            loop.collect(loop.policy, 0, _Handover(loop.record["handover"]))
        return loop.fit()

    return Trainer(env, learner, options).run(play_round)


def _longest_episode(loop: Trainer, stop: int) -> int:
    """Of those that the expert drove alone, in the dataset's rows before `stop`."""
    ends, by_expert = loop.dataset.all_ends(), loop.dataset.steps["expert_acted"]
    finished = (ends["terminated"] | ends["truncated"]) & (ends["row"] < stop)
    episodes = [(rows[rows < stop], finished[end]) for rows, end in loop.dataset.episode_rows(ends)]
    alone = [(len(rows), over) for rows, over in episodes if by_expert[rows].all()]
    if any(over for _, over in alone):
        return max(alone)[0]
    return loop.adapter.metadata["max_steps"] or loop.steps_per_round
