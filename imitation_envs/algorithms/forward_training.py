"""Forward training (Ross and Bagnell, 2010): a policy for each step, fitted where the earlier ones lead."""

import math
from typing import Any, Unpack

import numpy as np

from imitation_envs.common.checks import check_count
from imitation_envs.data.recorder import Step
from imitation_envs.learning.composites import StepwisePolicy, members_of
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.run import Run
from imitation_envs.training.trainer import Options, Trainer
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import Labeller

_MOST_ROUNDS = 20  # unless the user says
_PATIENCE = 10  # give up on a block's labels after this many times the steps that they would take at best


class _Block(StepHook):
    """The expert labels and drives steps `start` to `end` of each episode, which is then given up.

    Only the first `slots` of a batch take part, as a wide one would spend all the labels on the block's first steps.
    """

    def __init__(self, start: int, end: int, slots: int) -> None:
        super().__init__()
        self.start, self.end, self.slots = start, end, slots

    def before(self, step: Step, labeller: Labeller) -> None:
        taking_part = np.arange(len(step.live)) < self.slots
        step.ask = step.expert_acted = step.live & taking_part & (labeller.adapter.steps >= self.start)

    def wants_reset(self, labeller: Labeller) -> bool:
        return bool((labeller.adapter.steps[: self.slots] >= self.end).any())


def forward_training(
    env: Any, learner: Any, *, horizon: int | None = None, block: int | None = None, **options: Unpack[Options]
) -> Run:
    """Returns a policy that depends on the step. Each round fits one `block` of steps on `steps_per_round` labels.

    `horizon` is the env's time limit by default. Give `block` or `rounds`, and the other follows; with neither
    there are at most 20 rounds. A block that no episode reaches keeps the policy of the one before.
    """
    loop = Trainer(env, learner, options)
    if horizon is None and (horizon := loop.adapter.metadata["max_steps"]) is None:
        raise ValueError("the env states no time limit: pass horizon=, the number of steps in an episode")
    check_count("horizon", horizon)
    rounds = check_count("rounds", options.get("rounds", _MOST_ROUNDS))
    size = math.ceil(horizon / rounds) if block is None else check_count("block", block)
    needed = math.ceil(horizon / size)
    loop.rounds = min(needed, options.get("rounds", needed))
    slots = max(1, loop.steps_per_round // (size * options.get("workers", 1)))

    def play_round(loop: Trainer) -> Policy | None:
        members, start = members_of(loop.policy), loop.number * size
        at_best = max(loop.steps_per_round, loop.adapter.num_envs * size) * (loop.number + 1)
        loop.collect(loop.policy, 0, _Block(start, start + size, slots), labels_within=_PATIENCE * at_best)
        loop.needs_reset = True  # the expert has driven part of the episodes under way
        member = loop.fit(this_round_only=True)
        return StepwisePolicy([*members, member or members[-1]], size) if member or members else None

    return loop.run(play_round, returns_last=True, aggregates=False)
