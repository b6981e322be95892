"""Forward training (Ross and Bagnell, 2010): a policy for each step, fitted where the earlier ones lead."""

import dataclasses
import math
from typing import Unpack

import numpy as np

from imitation_envs.common.checks import check_count
from imitation_envs.data.step import Step
from imitation_envs.experts.adapters.base import MissingExpert
from imitation_envs.learning.composites import StepwisePolicy, members_of
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.learning.run import Run
from imitation_envs.training.collecting import Quota
from imitation_envs.training.config import configure
from imitation_envs.training.sizes import LABELS
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers.hooks import Labelling, StepHook
from imitation_envs.wrappers.labeller import labeller_of
from imitation_envs.wrappers.mixin import DAggerMixin
from imitation_envs.wrappers.options import Options, explains_options

_MOST_ROUNDS = 20  # unless the user says
_PATIENCE = 10  # give up on a block's labels after this many times the steps that they would take at best


@explains_options
def forward_training(
    env: DAggerMixin,
    learner: LearnerLike = None,
    *,
    horizon: int | None = None,
    block: int | None = None,
    **options: Unpack[Options],
) -> Run:
    """Returns a policy that depends on the step. Each round fits one block of steps, on `steps_per_round` labels.

    A block that no episode reaches keeps the policy of the one before.

    Args:
        env: a DAgger wrapper.
        learner: as in `env.learn`.
        horizon: the steps in an episode; by default the env's time limit.
        block: the steps that share a policy. Give it or `rounds`, and the other follows; with neither there are at
            most 20 rounds.
    """
    labeller, config = labeller_of(env), configure("forward_training", options)
    adapter = labeller.adapter
    horizon = adapter.metadata["max_steps"] if horizon is None else horizon
    if horizon is None:
        raise ValueError("the env states no time limit: pass horizon=, the number of steps in an episode")
    check_count("horizon", horizon)
    if block is None:
        block = math.ceil(horizon / (config.rounds or _MOST_ROUNDS))
    blocks = math.ceil(horizon / check_count("block", block))
    labels = config.steps_per_round
    if labels is None:
        labels = math.ceil((config.max_labels or LABELS) / blocks)
    rounds = blocks if config.rounds is None else min(blocks, config.rounds)
    has_only_recordings = isinstance(labeller.expert_adapter, MissingExpert) and len(labeller.dataset) > 0
    if config.steps_per_round is None and has_only_recordings:
        rounds = 0
    config = dataclasses.replace(config, keywords={"block": block}, rounds=rounds, steps_per_round=labels)
    width = max(1, labels // (block * config.workers))

    with Trainer(env, learner, config, returns_last=True, joins_fits=True) as trainer:
        for i in trainer.rounds():
            # The policies so far drive up to block i. There the expert drives, and labels.
            steps_at_best = max(labels, adapter.num_envs * block) * (i + 1)
            hook = _Block(i * block, (i + 1) * block, width)
            trainer.collect(trainer.policy, 0, hook, Quota(steps=_PATIENCE * steps_at_best, labels=labels))
            trainer.progress.needs_reset = True  # the expert has driven part of the episodes under way
            # Fit the policy for block i on those labels alone.
            members, member = members_of(trainer.policy), trainer.fit_this_round()
            if member or members:
                trainer.policy = StepwisePolicy([*members, member or members[-1]], block)
    return trainer.result()


class _Block(StepHook):
    """The expert labels and drives steps `start` to `end` of each episode, which is then given up.

    Only the first `width` sub-envs take part, as a wide batch would spend all the labels on the block's first steps.
    """

    def __init__(self, start: int, end: int, width: int) -> None:
        super().__init__()
        self.start, self.end, self.width = start, end, width

    def before(self, step: Step, labeller: Labelling) -> None:
        taking_part = np.arange(len(step.live)) < self.width
        step.query_mask = step.expert_acted = step.live & taking_part & (labeller.adapter.steps >= self.start)

    def wants_reset(self, labeller: Labelling) -> bool:
        return bool((labeller.adapter.steps[: self.width] >= self.end).any())
