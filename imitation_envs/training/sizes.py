"""How many rounds a run has, and how large each is."""

import math
from abc import ABC, abstractmethod

from imitation_envs.common.checks import check_count
from imitation_envs.experts.adapters.base import MissingExpert
from imitation_envs.experts.keyboard import KeyboardExpert
from imitation_envs.training.collecting import Counts, Quota
from imitation_envs.training.config import STEPS_PER_ROUND, RunConfig
from imitation_envs.wrappers.demonstration import Demonstration
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import Labeller
from imitation_envs.wrappers.schedules import first_round
from imitation_envs.wrappers.thinning import FirstEnvs, Thinning

ROUNDS = 10  # that are even, unless the user says
LABELS = 10_000  # in a run on our own schedule, unless the user says
_FIRST_LABELS = 200  # enough for the expert to show a whole stride of a gait; at most half of a small budget
_FEWEST_LABELS = 50  # in any later round; at most a sixth of a small budget
_GROWTH = 0.25  # a round's labels, as a share of those so far
_STRIDE = 4  # of the learner's steps to a label
_PATIENCE = 50  # a round ends after this many steps for each label that it wants
_PASSES = 2  # the labels must last for this many whole episodes in each sub-env that takes part
_USUAL_HORIZON = 500  # steps, of an env that states no time limit


class Sizes(ABC):
    """A run's schedule."""

    rounds: int
    steps_per_round: int  # roughly, if the rounds are not even
    max_labels: float
    width: int  # the sub-envs that take part, in all the workers together

    @abstractmethod
    def quota(self, number: int, totals: Counts) -> Quota:
        """What a round is to collect, after the totals of those before it."""

    @abstractmethod
    def is_over(self, number: int, totals: Counts) -> bool:
        """Whether the run ends before this round."""

    def hooks(self, quota: Quota, knows_expert_return: bool) -> list[StepHook]:
        """What it takes to spend a round's labels well."""
        return []


class EvenRounds(Sizes):
    """Rounds of exactly the size that the user has named."""

    def __init__(self, rounds: int, steps_per_round: int, max_labels: int | None, width: int) -> None:
        self.width = width
        self.rounds = rounds
        self.steps_per_round = steps_per_round
        self.max_labels = math.inf if max_labels is None else max_labels

    def quota(self, number: int, totals: Counts) -> Quota:
        """A vector env overshoots by part of a batch, which the next round makes up for."""
        behind = (number + 1) * self.steps_per_round - totals.steps
        return Quota(steps=min(max(1, behind), self.steps_per_round), answers=self.max_labels - totals.answers)

    def is_over(self, number: int, totals: Counts) -> bool:
        """Whether the rounds or the labels are used up."""
        return number >= self.rounds or totals.answers >= self.max_labels


class OwnRounds(Sizes):
    """Rounds that share out a budget of labels. They grow, so that the learner drives early, or else are even."""

    def __init__(self, labeller: Labeller, config: RunConfig, grow: bool) -> None:
        self.max_labels = budget = config.max_labels or LABELS
        self._ends = _growing_ends(budget) if grow else _even_ends(budget)  # the labels after each round
        self.rounds = len(self._ends)
        self.steps_per_round = math.ceil(budget / self.rounds)
        self._num_envs = labeller.adapter.num_envs
        horizon = labeller.adapter.metadata["max_steps"] or _USUAL_HORIZON
        self._taking_part = min(max(1, budget // (_PASSES * horizon * config.workers)), self._num_envs)
        self.width = self._taking_part * config.workers
        # A person, or an expert with a memory, attends to every step in any case. A query rule makes its own choice.
        expert_adapter = labeller.expert_adapter
        attends = expert_adapter.remembers or isinstance(expert_adapter.expert, KeyboardExpert)
        self._thins = grow and labeller.query is None and not attends
        self._rescues = config.keywords.get("beta") != 0
        self._may_demonstrate = self._thins and config.keywords.get("beta") is first_round
        # What a round labels while the expert drives one episode: there every step, and elsewhere thinned.
        self._demonstration_labels = config.workers * horizon * (1 + (self._taking_part - 1) / _STRIDE)

    def quota(self, number: int, totals: Counts) -> Quota:
        """The labels that are missing, within a number of steps that ends a round even if nothing is asked."""
        if number < self.rounds:
            target = self._ends[number]
            planned = target - (self._ends[number - 1] if number else 0)
        else:  # some rounds have ended short, or a checkpoint's budget has been raised
            target = min(int(self.max_labels), totals.labels + self.steps_per_round)
            planned = self.steps_per_round
        missing = max(1, target - totals.labels)
        return Quota(steps=_PATIENCE * planned, labels=missing, answers=self.max_labels - totals.answers)

    def is_over(self, number: int, totals: Counts) -> bool:
        """Whether the budget is spent, or cannot be."""
        return totals.labels >= self.max_labels or totals.steps >= _PATIENCE * self.max_labels

    def hooks(self, quota: Quota, knows_expert_return: bool) -> list[StepHook]:
        """A wide batch is narrowed, and the learner's steps are thinned.

        If the expert's round was too short to show its return, it drives one episode of a round that can afford that.
        """
        hooks: list[StepHook] = []
        if self._taking_part < self._num_envs:
            hooks.append(FirstEnvs(self._taking_part, self._num_envs))
        if self._thins:
            hooks.append(Thinning(_STRIDE, self._rescues))
        if self._may_demonstrate and not knows_expert_return and quota.labels >= self._demonstration_labels:
            hooks.append(Demonstration())
        return hooks


def _growing_ends(budget: int) -> list[int]:
    ends = [max(1, min(_FIRST_LABELS, budget // 2))]
    fewest = max(1, min(_FEWEST_LABELS, budget // 6))
    while ends[-1] < budget:
        ends.append(min(budget, ends[-1] + max(fewest, math.ceil(_GROWTH * ends[-1]))))
    return ends


def _even_ends(budget: int) -> list[int]:
    rounds = min(ROUNDS, budget)
    return [budget * number // rounds for number in range(1, rounds + 1)]


def sizes_for(labeller: Labeller, config: RunConfig, grow: bool) -> Sizes:
    """The sizes that the user has named, or else our own."""
    least = 0 if len(labeller.dataset) else 1  # with labels at hand, there may be nothing to collect
    for name in ("rounds", "steps_per_round", "max_labels"):
        if getattr(config, name) is not None:
            check_count(name, getattr(config, name), least)
    width = labeller.adapter.num_envs * config.workers
    if config.steps_per_round is not None:
        rounds = ROUNDS if config.rounds is None else config.rounds
        return EvenRounds(rounds, config.steps_per_round, config.max_labels, width)
    if config.max_labels == 0 or (isinstance(labeller.expert_adapter, MissingExpert) and least == 0):
        return EvenRounds(0, STEPS_PER_ROUND, None, width)
    if labeller.expert_adapter.may_abstain and config.max_labels is None:  # it may hardly ever give a label
        return EvenRounds(ROUNDS, STEPS_PER_ROUND, None, width)
    return OwnRounds(labeller, config, grow)
