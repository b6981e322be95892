"""DART (Laskey et al., 2017): the expert demonstrates under noise that resembles the learner's errors."""

import math
import numbers
from typing import Unpack

from imitation_envs.algorithms.noise import Noise
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.learning.run import Run
from imitation_envs.training.config import configure
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers.mixin import DAggerMixin
from imitation_envs.wrappers.options import Options, explains_options


@explains_options
def dart(env: DAggerMixin, learner: LearnerLike = None, *, alpha: float = 2.0, **options: Unpack[Options]) -> Run:
    """For settings where the learner may not drive. Labels are the expert's clean actions; it returns the last fit.

    The noise is Gaussian for a Box, and otherwise follows the learner's confusions. The history has its size as
    `noise`, in the units of `loss`. The learner is validated on the training env only if you pass `eval_episodes`.

    Args:
        env: a DAgger wrapper.
        learner: as in `env.learn`.
        alpha: multiplies the noise's variance, or the odds of a wrong action. It is over 1 because a learner errs
            less on the expert's states than on its own.
    """
    if not (isinstance(alpha, numbers.Real) and 0 <= alpha < math.inf):
        raise ValueError(f"alpha must be a number, 0 or more, not {alpha!r}")
    config = configure("dart", options, alpha=alpha)
    trainer = Trainer(env, learner, config, returns_last=True)
    if trainer.labeller.expert_adapter.may_abstain:
        raise ValueError("dart needs the expert to act at every step: wrap the env without query=Intervention()")
    if trainer.validation.shares_env and config.eval_episodes is None and config.eval_env is None:
        trainer.validation.episodes = 0

    with trainer:
        trainer.fit_recordings()
        for _ in trainer.rounds():
            # The expert drives, disturbed as the latest policy errs.
            trainer.collect(trainer.policy, 1, Noise(alpha))
            trainer.record["noise"] = _noise_size(trainer)
            trainer.policy = trainer.fit()
    return trainer.result()


def _noise_size(trainer: Trainer) -> float:
    """How far this round's actions were from their labels."""
    dataset, rows = trainer.dataset, slice(trainer.progress.first_row, None)
    labels = dataset.joined(rows, with_steps=False)["expert_action"]
    losses = dataset.actions.losses(dataset.steps.read("executed_action", rows), labels)
    return float(losses.sum() / max(1, len(losses)))
