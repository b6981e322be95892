"""Backplay: a curriculum in which the expert drives the start of each episode, and hands over earlier each round."""

from typing import Unpack

from imitation_envs.common.checks import check_count
from imitation_envs.data.step import Step
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.learning.run import Run
from imitation_envs.training.config import configure
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers.hooks import Labelling, StepHook
from imitation_envs.wrappers.mixin import DAggerMixin
from imitation_envs.wrappers.options import Options, explains_options


@explains_options
def backplay(
    env: DAggerMixin, learner: LearnerLike = None, *, horizon: int | None = None, **options: Unpack[Options]
) -> Run:
    """DAgger with a hand-over step that falls from `horizon` to 0; the history has it as `handover`.

    Args:
        env: a DAgger wrapper.
        learner: as in `env.learn`.
        horizon: by default the longest episode of the expert, who drives all of round 0; or the env's time limit
            until it has finished one.
    """
    if horizon is not None:
        check_count("horizon", horizon)

    with Trainer(env, learner, configure("backplay", options, horizon=horizon), rounds_grow=False) as trainer:
        trainer.fit_recordings()
        for i in trainer.rounds():
            if i == 0:
                trainer.collect(None, beta=1)
                handover = horizon or _longest_episode(trainer, trainer.dataset.steps.size)
            else:
                share = max(0, 1 - i / max(1, trainer.sizes.rounds - 1))
                handover = round(share * (horizon or _longest_episode(trainer, trainer.progress.first_row)))
                trainer.collect(trainer.policy, 0, _Handover(handover))
            trainer.record["handover"] = handover
            trainer.policy = trainer.fit()
    return trainer.result()


class _Handover(StepHook):
    """The expert drives each episode up to a step."""

    lets_expert_drive = True

    def __init__(self, at: int) -> None:
        super().__init__()
        self.at = at

    def before(self, step: Step, labeller: Labelling) -> None:
        step.expert_acted = step.live & (labeller.adapter.steps < self.at)


def _longest_episode(trainer: Trainer, stop: int) -> int:
    """Of those that the expert drove alone, in the dataset's steps before `stop`."""
    dataset = trainer.dataset
    ends, by_expert = dataset.all_ends(), dataset.steps["expert_acted"]
    is_finished = (ends["terminated"] | ends["truncated"]) & (ends["row"] < stop)
    lengths, any_finished = [], False
    for rows, end in dataset.episode_rows(ends):
        rows = rows[rows < stop]
        if by_expert[rows].all():
            lengths.append(len(rows))
            any_finished |= bool(is_finished[end])
    if any_finished:
        return max(lengths)
    return trainer.adapter.metadata["max_steps"] or trainer.sizes.steps_per_round
