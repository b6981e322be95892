"""Playing a round's steps. It can pause between any two, for a checkpoint or to report to a worker's parent."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from imitation_envs.data.recorder import Recorder
from imitation_envs.data.step import Step
from imitation_envs.data.tables import NO_ENV
from imitation_envs.experts.adapters.remote import RemoteAdapter
from imitation_envs.learning.policy import Policy
from imitation_envs.runner import Driver, PolicyDriver, play
from imitation_envs.spaces.flags import count_set
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import Labeller
from imitation_envs.wrappers.late_labels import LateLabels
from imitation_envs.wrappers.thinning import FirstEnvs


@dataclass(frozen=True)
class Quota:
    """A round is complete once it has this many steps, or labels, or answers of the expert."""

    steps: float = math.inf
    labels: float = math.inf
    answers: float = math.inf  # never exceeded, where a batch may overshoot the others


@dataclass(frozen=True)
class Plan:
    """How to collect a round."""

    policy: Policy | None  # None acts at random
    beta: float
    hooks: list[StepHook]
    quota: Quota

    def width(self, num_envs: int) -> int:
        """How many of a batch's sub-envs take part."""
        return min([num_envs, *(hook.count for hook in self.hooks if isinstance(hook, FirstEnvs))])


@dataclass
class Counts:
    """How far a round, or a run, has got. A label that is on its way counts already."""

    ticks: int = 0  # steps of the whole batch
    steps: int = 0
    labels: int = 0
    answers: int = 0  # of the expert, about the steps played
    queries: int = 0  # those, and its calls in roll-outs
    clipped: int = 0  # answers that lay beyond the bounds

    def __add__(self, other: Counts) -> Counts:
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other))
        return Counts(*(ours + theirs for ours, theirs in pairs))

    def add_step(self, step: Step) -> None:
        """Count a step that has been played."""
        late = len(step.late) if step.late else 0
        answers = count_set(step.expert_queried) + late
        self.ticks += 1
        self.steps += count_set(step.live)
        self.labels += count_set(step.labelled) + late
        self.answers += answers
        self.queries += answers + step.rollout_queries

    def add_abandoned(self, recorder: Recorder, first_row: int) -> None:
        """Count the labels, from this row on, that were kept from a step which an error stopped."""
        dataset = recorder.dataset
        dataset.flush()
        rows = first_row + np.flatnonzero(dataset.steps.read("env_index", slice(first_row, None)) == NO_ENV)
        joined = dataset.joined(rows, with_steps=False)
        answers = int(np.count_nonzero(joined["expert_queried"] | ~joined["labelled"]))  # the others are late
        self.steps += len(rows)
        self.labels += len(rows)
        self.answers += answers
        self.queries += answers

    def share_of(self, quota: Quota) -> float:
        """How much of the quota is done, from 0 to 1."""
        return min(1, max(self.steps / max(1, quota.steps), self.labels / max(1, quota.labels)))

    def completes(self, quota: Quota) -> bool:
        """Whether the round is complete."""
        return self.steps >= quota.steps or self.labels >= quota.labels or self.answers >= quota.answers


class _LabelledEnv:
    """The labeller's env, with each step labelled, mixed, stored and counted."""

    def __init__(self, labeller: Labeller, plan: Plan, counts: Counts) -> None:
        self._labeller, self._plan, self._counts = labeller, plan, counts

    def step(self, actions: np.ndarray) -> Step:
        labeller, most = self._labeller, self._plan.quota.answers
        step = labeller.label(actions, None if most == math.inf else int(most) - self._counts.answers)
        labeller.play(step, labeller.adapter.step, step.executed_action)
        labeller.adapter.reset_ended()
        if self._plan.hooks and any(hook.wants_reset(labeller) for hook in self._plan.hooks):
            labeller.restart()
        self._counts.add_step(step)
        return step

    def reset_ended(self) -> None:
        """`step` has done that, so that a pause finds every sub-env within an episode."""


@contextlib.contextmanager
def collecting(labeller: Labeller, plan: Plan, counts: Counts, policy: PolicyDriver) -> Iterator[Iterator[Step]]:
    """The steps that complete the plan. The caller may stop after any of them, and go on in another context."""
    adapter = labeller.adapter
    driver: Driver = policy
    if plan.beta == 1 and not plan.hooks and plan.quota.answers == math.inf and not policy.state:
        # The learner's action is never played, and it has no memory to keep up.
        driver = adapter.actions.blank(adapter.num_envs).copy

    def steps() -> Iterator[Step]:
        playing, late_labels = play(_LabelledEnv(labeller, plan, counts), driver), labeller.late_labels
        while not counts.completes(plan.quota) and not (late_labels and late_labels.failed):
            yield next(playing)

    before = labeller.beta, labeller.hooks
    try:
        labeller.beta, labeller.hooks, labeller.driver = plan.beta, plan.hooks, policy
        with adapter.only_first(plan.width(adapter.num_envs)):
            yield steps()
    finally:
        labeller.beta, labeller.hooks = before
        labeller.driver = None


def late_labels_for(labeller: Labeller, plan: Plan) -> LateLabels | None:
    """What lets the env go on without waiting for answers, if the expert is remote and the plan allows it."""
    expert = labeller.expert_adapter
    if not isinstance(expert, RemoteAdapter) or any(hook.needs_answers for hook in plan.hooks):
        return None
    return LateLabels(expert, labeller.recorder) if expert.may_answer_late else None
