"""The one round loop. An algorithm says what a round does; this runs, validates and records the rounds."""

import math
import time
from collections.abc import Callable
from dataclasses import astuple
from typing import Any, Literal, TypedDict

import numpy as np

from imitation_envs.common.checks import check_count, check_share
from imitation_envs.learning.examples import Examples
from imitation_envs.learning.learner import as_learner
from imitation_envs.learning.policy import Policy
from imitation_envs.wrappers.collecting import Plan, Tally, advance
from imitation_envs.wrappers.labeller import labeller_of
from imitation_envs.wrappers.progress import progress_bar
from imitation_envs.wrappers.rules import Rule
from imitation_envs.wrappers.run import Run
from imitation_envs.wrappers.schedules import Schedule, first_round
from imitation_envs.wrappers.validation import Validation

_RESET, _FIT, _VALIDATE = range(3)  # what a seed is for


class Options(TypedDict, total=False):
    """The keywords of `learn` and of every algorithm."""

    rounds: int  # 10
    steps_per_round: int  # 1000; a vector env rounds it up to a whole step of its batch
    seed: int | None  # fixes the episodes, the mixing and the fits
    max_labels: int | None  # the run ends when the expert has been asked this often
    eval_env: Any  # where to validate; by default the training env
    eval_episodes: int | Literal["all"] | None  # 0 skips validation; by default about a round's worth
    callback: Callable[[Run], Any] | None  # called after each round; returning False stops the run
    progress: bool | None  # by default a bar shows on a terminal or in a notebook


class Loop:
    """A run in progress. What outlasts a round is in `policy` and in the dataset, not in the algorithm."""

    def __init__(self, env: Any, learner: Any, options: Options) -> None:
        if unknown := sorted(set(options) - set(Options.__annotations__)):
            raise TypeError(f"unknown keyword {unknown[0]!r}; the shared ones are {', '.join(Options.__annotations__)}")
        labeller = labeller_of(env)
        self.labeller, self.stepper, self.dataset = labeller, labeller.stepper, labeller.dataset
        self.options = options
        self.learner = as_learner(learner)
        self.learner.check(self.stepper.observation_space, self.stepper.action_space)
        self.has_recordings = len(self.dataset) > 0
        least = 0 if self.has_recordings else 1  # with labels at hand, there may be nothing to collect
        self.rounds = check_count("rounds", options.get("rounds", 10), least)
        self.steps_per_round = check_count("steps_per_round", options.get("steps_per_round", 1000), least)
        seed, budget = options.get("seed"), options.get("max_labels")
        self.entropy: Any = np.random.SeedSequence(seed if seed is None else check_count("seed", seed, 0)).entropy
        self.max_labels = math.inf if budget is None else check_count("max_labels", budget, least)
        self.number = 0  # of the round under way
        self.validation = Validation(
            self.stepper, options.get("eval_env"), options.get("eval_episodes"), self._seed(_VALIDATE)
        )
        self.policy: Policy | None = None  # the latest
        self.history: list[dict[str, Any]] = []
        self.record: dict[str, Any] = {}  # of the round under way; an algorithm may add to it
        self.totals = Tally()  # of the rounds that are done
        self.first_row = self.dataset.steps.size  # of the round under way
        self._fitted = 0  # labels at the last fit on all of them
        self._ends = self.dataset.ends.size  # at the last reset
        self.needs_reset = True

    def _seed(self, purpose: int) -> int:
        sequence = np.random.SeedSequence(self.entropy, spawn_key=(purpose, self.number))
        return int(sequence.generate_state(1)[0] >> 2)

    def collect(
        self, policy: Policy | None, beta: float, rule: Rule | None = None, *, labels_within: int | None = None
    ) -> None:
        """Play `steps_per_round` steps; or, given `labels_within` that many steps, until there are as many labels.

        The expert acts with probability `beta`, and else the policy does, at random if there is none.
        """
        self.record["beta"] = beta = check_share(f"beta in round {self.number}", beta)
        rules = [one for one in (rule, self.labeller.query) if one]
        for one in rules:
            one.prepare(self)
        # A vector env overshoots by part of a batch, which the next round makes up for.
        behind = (self.number + 1) * self.steps_per_round - self.totals.steps
        plan = Plan(policy, beta, rules, min(max(1, behind), self.steps_per_round))
        if labels_within is not None:
            plan.steps, plan.labels = labels_within, self.steps_per_round
        plan.budget = self.max_labels - self.totals.answers
        if self.needs_reset:
            self.labeller.restart(self._seed(_RESET))
            self.needs_reset, self._ends = False, self.dataset.ends.size
        tally = Tally()
        advance(self.labeller, plan, tally)
        self.totals = Tally(*map(sum, zip(astuple(self.totals), astuple(tally))))

    def earlier(self) -> Examples:
        """The labels from before this round."""
        return Examples(self.dataset, np.flatnonzero(self.dataset.steps["labelled"][: self.first_row]))

    def fit(self, *, this_round_only: bool = False) -> Policy | None:
        """Fit all labels so far; or, from scratch, this round's. With nothing new, the policy stays as it is."""
        labels = len(self.dataset)
        if this_round_only:
            rows = self.first_row + np.flatnonzero(self.dataset.steps["labelled"][self.first_row :])
            examples = Examples(self.dataset, rows, restart=True)
        else:
            examples = Examples(self.dataset, new=labels - self._fitted)
        if not examples.new:
            return None if this_round_only else self.policy
        policy = self.learner.fit(examples, self._seed(_FIT))
        if not isinstance(policy, Policy):
            raise TypeError(f"{type(self.learner).__name__}.fit must return a Policy, not {policy!r}")
        self._fitted = self._fitted if this_round_only else labels
        index = examples.sample(500)
        losses = policy.actions.losses(policy.act(examples.observations(index)), examples.actions(index))
        self.record["loss"] = float(losses.mean())
        return policy

    def run(
        self, play_round: Callable[["Loop"], Policy | None], *, returns_last: bool = False, aggregates: bool = True
    ) -> Run:
        """Call `play_round` for each round. `returns_last` is for algorithms whose result is their last policy.

        One that `aggregates` fits all labels, and so starts by fitting those that the dataset already has.
        """
        labeller, callback = self.labeller, self.options.get("callback")
        try:
            with self.stepper.frozen(), progress_bar(self.options.get("progress"), self.rounds) as show:
                if self.has_recordings and aggregates:
                    self.policy = self.fit()
                while self.number < self.rounds and self.totals.answers < self.max_labels:
                    self._play(play_round)
                    show(self.number, _summary(self.history[-1]))
                    answer = callback(self._result(returns_last)) if callback and self.policy else None
                    if answer is False or answer is np.False_:
                        break
                self._validate()
        finally:
            labeller.next_round()
        run = self._result(returns_last)
        self.learner.adopt(run.policy)
        return run

    def _play(self, play_round: Callable[["Loop"], Policy | None]) -> None:
        began = time.perf_counter()
        self.labeller.next_round()
        self.dataset.flush()
        self.first_row = self.dataset.steps.size
        self.record = record = {"round": self.number, "beta": 0.0, "labels": 0, "steps": 0, "queries": 0}
        record |= {"mean_return": math.nan, "loss": math.nan, "seconds": 0.0}
        self.policy = play_round(self) or self.policy
        record |= {"labels": len(self.dataset), "steps": self.totals.steps, "queries": self.totals.queries}
        self.history.append(record)
        self.number += 1
        if self.policy and self.validation.episodes != 0:
            self.validation.waiting.append((self.policy, record))
        finished = self.dataset.ends.size - self._ends
        if not self.validation.shares_env or finished >= self.stepper.num_envs or self.number == self.rounds:
            self._validate()
        record["seconds"] = time.perf_counter() - began

    def _validate(self) -> None:
        if self.validation.waiting:
            episodes_a_round = (self.dataset.ends.size - self._ends) / self.number
            if self.validation.shares_env:
                self.labeller.cut(self.stepper.everyone)
                self.needs_reset = True
            self.validation.score(episodes_a_round, self.steps_per_round)

    def _result(self, returns_last: bool) -> Run:
        if self.policy is None:
            raise ValueError("the run ended without a label, so there is no policy")
        return Run(self.policy if returns_last else self.validation.best or self.policy, self.policy, self.history)


def _summary(record: dict[str, Any]) -> str:
    validated = "" if math.isnan(record["mean_return"]) else f", return {record['mean_return']:.4g}"
    return f"{record['labels']:,} labels{validated}"


def run_dagger(env: Any, learner: Any, beta: Schedule | float, options: Options) -> Run:
    loop = Loop(env, learner, options)
    if loop.has_recordings and beta is first_round:  # they take the place of the expert's first round
        beta = 0.0

    def play_round(loop: Loop) -> Policy | None:
        loop.collect(loop.policy, beta(loop.number) if callable(beta) else beta)
        return loop.fit()

    return loop.run(play_round)
