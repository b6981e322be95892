"""The one round loop. An algorithm says what a round does; this runs, validates, records and saves the rounds."""

import contextlib
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from imitation_envs.common.checks import check_count, check_share
from imitation_envs.data.examples import Examples
from imitation_envs.learning.kinds import as_learner
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.run import Run
from imitation_envs.training.collecting import Counts, Plan
from imitation_envs.training.collector import Collector
from imitation_envs.training.config import Options, check_options
from imitation_envs.training.progress import progress_bar
from imitation_envs.training.validation import Validation
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import labeller_of
from imitation_envs.wrappers.schedules import Schedule, first_round

_RESET, _FIT, _VALIDATE, _BEGIN = range(4)  # what a seed is for
PlayRound = Callable[["Trainer"], Policy | None]


class Trainer:
    """A run in progress.

    An algorithm's round calls `collect` once, and keeps what outlasts it in the policy that it returns or in
    `record`. That is what lets a checkpoint resume any algorithm, by playing the unfinished round again.
    """

    def __init__(self, env: Any, learner: Any, options: Options) -> None:
        check_options(options)
        labeller = labeller_of(env)
        self.labeller, self.adapter, self.dataset = labeller, labeller.adapter, labeller.dataset
        self.options = options
        self.learner = as_learner(learner)
        self.learner.check(self.adapter.observation_space, self.adapter.action_space)
        self.has_recordings = len(self.dataset) > 0
        least = 0 if self.has_recordings else 1  # with labels at hand, there may be nothing to collect
        self.rounds = check_count("rounds", options.get("rounds", 10), least)
        self.steps_per_round = check_count("steps_per_round", options.get("steps_per_round", 1000), least)
        budget = options.get("max_labels")
        self.max_labels = math.inf if budget is None else check_count("max_labels", budget, least)
        self.entropy: Any = np.random.SeedSequence(options.get("seed")).entropy
        self.validation = Validation(self.adapter, options.get("eval_env"), options.get("eval_episodes"))
        self.policy: Policy | None = None  # the latest
        self.history: list[dict[str, Any]] = []
        self.totals = Counts()  # of the rounds that are done
        self.fitted = 0  # labels, at the last fit on all of them
        self.needs_reset = True
        self.ends_at_reset = self.dataset.ends.size
        # The round under way:
        self.number = 0
        self.record: dict[str, Any] = {}  # an algorithm may add to it
        self.first_row = self.dataset.steps.size
        self.mid_round = False  # True if it was begun before a resume
        self._logged = 0
        self.save: Callable[[], None] = lambda: None  # to the checkpoint, if there is one

    def collect(
        self, policy: Policy | None, beta: float, rule: StepHook | None = None, *, labels_within: int | None = None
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
        collector = self.collector
        if self.needs_reset:
            # Labels at hand may have come from this very seed, and its episodes would only be labelled again.
            done = collector.total().ticks, self.first_row * self.has_recordings
            collector.restart(self._seed(_RESET, self.number, *filter(None, done)))
            self.needs_reset, self.ends_at_reset = False, self.dataset.ends.size
        collector.begin(plan)
        complete = False
        while not complete:
            complete = collector.advance()
            self.save()
            self._show(self.number + collector.total().share_of(plan), f"{len(self.dataset):,} labels")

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
            examples = Examples(self.dataset, new=labels - self.fitted)
        if not examples.new:
            return None if this_round_only else self.policy
        policy = self.learner.fit(examples, self._seed(_FIT, self.number))
        if not isinstance(policy, Policy):
            raise TypeError(f"{type(self.learner).__name__}.fit must return a Policy, not {policy!r}")
        self.fitted = self.fitted if this_round_only else labels
        index = examples.sample(500)
        losses = policy.actions.losses(policy.act(examples.observations(index)), examples.actions(index))
        self.record["loss"] = float(losses.mean())
        return policy

    def run(self, play_round: PlayRound, *, returns_last: bool = False, aggregates: bool = True) -> Run:
        """Call `play_round` for each round. `returns_last` is for algorithms whose result is their last policy.

        One that `aggregates` fits all labels, and so starts by fitting those that the dataset already has.
        """
        callback = self.options.get("callback")
        with contextlib.ExitStack() as stack:
            self._open(stack, play_round)
            self.learner.begin(self._seed(_BEGIN, 0))
            if self.policy:
                self.learner.adopt(self.policy)
            elif self.has_recordings and aggregates:
                self.policy = self.fit()
                self.save()
            while self.number < self.rounds and self.totals.answers < self.max_labels:
                self._play(play_round)
                obs = self.adapter.obs
                answer = callback(self._result(returns_last)) if callback and self.policy else None
                if self.adapter.obs is not obs:  # the callback has played on the env
                    self.needs_reset = True
                    self.save()
                if answer is False or answer is np.False_:
                    break
            if self.validation.waiting and not self.mid_round:
                self._validate()
                self._publish()
        run = self._result(returns_last)
        self.learner.adopt(run.policy)
        return run

    def _open(self, stack: contextlib.ExitStack, play_round: PlayRound) -> None:
        options = self.options
        stack.callback(self.labeller.next_round)
        stack.enter_context(self.adapter.frozen())
        workers, engine = options.get("workers", 1), options.get("engine", "local")
        self.collector = Collector(self.labeller)
        if workers > 1 or engine != "local":
            from imitation_envs.training.workers.collector import WorkerCollector

            self.collector = WorkerCollector(self.labeller, workers, engine, options.get("env_factory"))
        stack.callback(self.collector.close)
        if options.get("checkpoint") is not None:
            from imitation_envs.training.checkpoint.checkpoint import Checkpoint

            checkpoint = Checkpoint(self, options["checkpoint"], play_round)
            stack.enter_context(checkpoint.opened())
            self.save = checkpoint.save
        self._show = stack.enter_context(progress_bar(options.get("progress"), self.rounds))

    def _play(self, play_round: PlayRound) -> None:
        began = time.perf_counter()
        if not self.mid_round:
            self.labeller.next_round()
            self.dataset.flush()
            self.first_row = self.dataset.steps.size
        self.record = record = {"round": self.number, "beta": 0.0, "labels": 0, "steps": 0, "queries": 0}
        record |= {"mean_return": math.nan, "loss": math.nan, "seconds": 0.0}
        self.policy = play_round(self) or self.policy
        self.totals, self.mid_round = self.totals + self.collector.finish(), False
        record |= {"labels": len(self.dataset), "steps": self.totals.steps, "queries": self.totals.queries}
        self.history.append(record)
        self.number += 1
        if self.policy and self.validation.episodes != 0:
            self.validation.waiting.append((self.policy, record))
        slots = self.adapter.num_envs * len(self.collector.tallies)
        may_cut = self.dataset.ends.size - self.ends_at_reset >= slots or self.number == self.rounds
        if self.validation.waiting and (may_cut or not self.validation.shares_env):
            self._validate()
        record["seconds"] = time.perf_counter() - began
        self._publish()

    def _validate(self) -> None:
        episodes_a_round = (self.dataset.ends.size - self.ends_at_reset) / self.number
        if self.validation.shares_env:
            self.labeller.cut(self.adapter.everyone)
            self.needs_reset = True
        self.validation.score(self._seed(_VALIDATE, 0), episodes_a_round, self.steps_per_round)

    def _publish(self) -> None:
        """Save the run, and report the rounds whose records are complete."""
        self.save()
        for record in self.history[self._logged : len(self.history) - len(self.validation.waiting)]:
            self.learner.log(record)
            self._logged += 1
        latest = self.history[-1]["mean_return"]
        self._show(self.number, f"{len(self.dataset):,} labels" + f", return {latest:.4g}" * (not math.isnan(latest)))

    def _seed(self, *key: int) -> int:
        return int(np.random.SeedSequence(self.entropy, spawn_key=key).generate_state(1)[0] >> 2)

    def _result(self, returns_last: bool) -> Run:
        if self.policy is None:
            raise ValueError("the run ended without a label, so there is no policy")
        return Run(self.policy if returns_last else self.validation.best or self.policy, self.policy, self.history)


def run_dagger(env: Any, learner: Any, beta: Schedule | float, options: Options) -> Run:
    def play_round(loop: Trainer) -> Policy | None:
        if loop.has_recordings and beta is first_round:  # they take the place of the expert's first round
            loop.collect(loop.policy, 0)
        else:
            loop.collect(loop.policy, beta(loop.number) if callable(beta) else beta)
        return loop.fit()

    return Trainer(env, learner, options).run(play_round)
