"""Playing a round's steps. It can pause between any two steps, for a checkpoint or to report to a worker's parent."""

import math
import time
from dataclasses import astuple, dataclass

import numpy as np

from imitation_envs.data.dataset import NO_LANE
from imitation_envs.learning.policy import Policy
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import Labeller


@dataclass
class Plan:
    """How to collect: until there are `steps` steps or `labels` labels, or the expert has answered `budget` times."""

    policy: Policy | None  # None acts at random
    beta: float
    rules: list[StepHook]
    steps: float
    labels: float = math.inf
    budget: float = math.inf


@dataclass
class Counts:
    """How far a plan has got."""

    ticks: int = 0  # steps of the whole batch
    steps: int = 0
    labels: int = 0
    answers: int = 0  # of the expert, about the steps played
    queries: int = 0  # those, and its calls in roll-outs

    def __add__(self, other: Counts) -> Counts:
        return Counts(*map(sum, zip(astuple(self), astuple(other))))

    def count_strays(self, rows: dict[str, np.ndarray]) -> None:
        """Count the labels among these rows that were kept from a step which an error stopped."""
        strays = rows["lane"] == NO_LANE
        labels, answers = int(strays.sum()), int((strays & rows["expert_queried"]).sum())
        vars(self).update(vars(self + Counts(0, labels, labels, answers, answers)))

    def share_of(self, plan: Plan) -> float:
        return min(1, max(self.steps / max(1, plan.steps), self.labels / max(1, plan.labels)))

    def completes(self, plan: Plan) -> bool:
        return self.steps >= plan.steps or self.labels >= plan.labels or self.answers >= plan.budget


def advance(
    labeller: Labeller, plan: Plan, tally: Counts, seconds: float = math.inf, until_tick: float = math.inf
) -> None:
    """Go on with the plan until it is complete, the seconds are up or the tick is reached."""
    adapter, policy = labeller.adapter, plan.policy
    deadline = time.monotonic() + seconds
    blank = adapter.actions.blank(adapter.num_envs)
    budgeted = plan.budget < math.inf
    expert_drives = plan.beta == 1 and not plan.rules and not budgeted
    before = labeller.beta, labeller.rules
    try:
        labeller.beta, labeller.rules = plan.beta, plan.rules
        while not tally.completes(plan) and tally.ticks < until_tick:
            if expert_drives:
                actions = blank
            elif policy is None:
                actions = adapter.actions.random(adapter.num_envs, adapter.rng)
            else:
                actions = np.array(policy.decide(adapter.obs, adapter.steps, adapter.rng), blank.dtype)
            step = labeller.label(actions.reshape(blank.shape), int(plan.budget) - tally.answers if budgeted else None)
            labeller.play(step, adapter.step, step.executed_action)
            adapter.reset_ended()
            if plan.rules and any(rule.wants_reset(labeller) for rule in plan.rules):
                labeller.restart()
            answers = int(np.count_nonzero(step.expert_queried))
            tally.ticks += 1
            tally.steps += int(np.count_nonzero(step.live))
            tally.labels += int(np.count_nonzero(step.labelled))
            tally.answers += answers
            tally.queries += answers + step.rollout_queries
            if time.monotonic() > deadline:
                break
    finally:
        labeller.beta, labeller.rules = before
