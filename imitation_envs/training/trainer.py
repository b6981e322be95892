"""The rounds of a run. An algorithm says what a round does; the trainer validates, records and saves it."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Iterator
from types import TracebackType
from typing import Any, Self

import numpy as np

from imitation_envs.adapters import normalizers
from imitation_envs.adapters.pausing import paused_labelling
from imitation_envs.common.checks import check_share
from imitation_envs.data.examples import Examples
from imitation_envs.data.usable import UsableLabels
from imitation_envs.experts.adapters.sb3 import SB3ExpertAdapter
from imitation_envs.learning.composites import members_of
from imitation_envs.learning.kinds import LearnerLike, as_learner
from imitation_envs.learning.learner import Record
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.run import Run
from imitation_envs.storage.table import Columns
from imitation_envs.training import diagnostics
from imitation_envs.training.chance import check_against_chance
from imitation_envs.training.collecting import Counts, Plan, Quota
from imitation_envs.training.collector import Collector
from imitation_envs.training.config import RunConfig
from imitation_envs.training.progress import progress_bar
from imitation_envs.training.replaying import mean_loss
from imitation_envs.training.run_state import Purpose, RunState
from imitation_envs.training.size_checks import check_sizes
from imitation_envs.training.sizes import sizes_for
from imitation_envs.training.validation import Validation
from imitation_envs.training.validation_timing import validate, validate_if_due
from imitation_envs.wrappers.demonstration import Demonstration
from imitation_envs.wrappers.hooks import RoundStart, StepHook
from imitation_envs.wrappers.labeller import labeller_of
from imitation_envs.wrappers.mixin import DAggerMixin


class Trainer:
    """A run in progress, for use in a `with` block.

    An algorithm's round calls `collect` once, and keeps all that outlasts it in `policy` or in `record`. That is what
    lets a checkpoint resume any algorithm, by playing the unfinished round again.

    Args:
        returns_last: the result is the last policy, and not the best on validation.
        rounds_grow: on our own schedule, rounds start small and grow. Otherwise they are even.
        labels_are_answers: False if a hook replaces the expert's answers.
        joins_fits: the algorithm's `policy` is a composite, whose members the learner has fitted.
    """

    def __init__(
        self,
        env: DAggerMixin,
        learner: LearnerLike,
        config: RunConfig,
        *,
        returns_last: bool = False,
        rounds_grow: bool = True,
        labels_are_answers: bool = True,
        joins_fits: bool = False,
    ) -> None:
        self.labeller = labeller_of(env)
        self.adapter, self.dataset = self.labeller.adapter, self.labeller.dataset
        self.config = config
        self.labels_are_answers = labels_are_answers
        self.learner = as_learner(learner)
        teacher = self.labeller.expert_adapter
        if isinstance(teacher, SB3ExpertAdapter) and teacher.expert is getattr(self.learner, "model", None):
            raise ValueError("the learner is also the expert, which its training would change: load the model twice")
        self.learner.check(self.adapter.observation_space, self.adapter.action_space)
        self.sizes = sizes_for(self.labeller, config, rounds_grow)
        self.validation = Validation(self.adapter, config.eval_env, config.eval_episodes, self.sizes.steps_per_round)
        entropy: Any = np.random.SeedSequence(config.seed).entropy
        self.progress = RunState(entropy, len(self.dataset) > 0, self.dataset.steps.size, self.dataset.ends.size)
        self.totals = Counts()  # of the rounds that are done
        self.policy: Policy | None = None  # the latest
        self.history: list[Record] = []
        self.record: Record = {}  # of the round under way; an algorithm may add to it
        self._returns_last = returns_last
        self._joins_fits = joins_fits
        self._chosen: Policy | None = None
        self._usable = UsableLabels(self.dataset, self.learner.accepts_nan)
        self._logged = 0  # records

    def __enter__(self) -> Self:
        config = self.config
        with contextlib.ExitStack() as stack:
            stack.callback(self.labeller.next_round)
            stack.enter_context(self.adapter.frozen())
            stack.enter_context(paused_labelling(self.adapter.env))  # any other DAgger wrapper inside ours
            self.collector = self._make_collector()
            stack.callback(self.collector.close)
            self._checkpoint = None
            if config.checkpoint is not None:
                from imitation_envs.training.checkpoint.checkpoint import Checkpoint

                self._checkpoint = Checkpoint(self, config.checkpoint)
                stack.enter_context(self._checkpoint.opened())
            if self.learner.own_env is not None:
                normalizers.share(self.adapter.env, self.learner.own_env)
            self._show = stack.enter_context(progress_bar(config.progress, self.sizes.rounds))
            self.learner.begin(self.progress.seed(Purpose.BEGIN, 0))
            if self.policy:
                self._adopt(self.policy)
            self._open = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._open.__exit__(kind, error, trace)

    def _make_collector(self) -> Collector:
        if self.config.workers == 1 and self.config.engine == "local":
            return Collector(self.labeller)
        from imitation_envs.training.workers.collector import WorkerCollector

        return WorkerCollector(self.labeller, self.config)

    def fit_recordings(self) -> None:
        """Start from a policy fitted to the labels that the dataset already has, if it has any."""
        if self.progress.has_recordings and not self._has_begun:
            self.policy = self.fit()
            self.save()

    def rounds(self) -> Iterator[int]:
        """The numbers of the rounds that are left. After each, its policy is validated and the run is saved."""
        while not self.sizes.is_over(self.progress.number, self.totals):
            began = time.perf_counter()
            self._begin_round()
            yield self.progress.number
            self._end_round(began)
            if not self._call_back():
                break
        self._conclude()

    def collect(
        self, policy: Policy | None, beta: float, hook: StepHook | None = None, quota: Quota | None = None
    ) -> None:
        """Play the round's steps. The expert acts with probability `beta`, and else the policy, or with none chance.

        A `quota` takes the place of the schedule's.
        """
        number, collector = self.progress.number, self.collector
        self.record["beta"] = beta = check_share(f"beta in round {number}", beta)
        usual = self.sizes.quota(number, self.totals)
        quota = dataclasses.replace(quota or usual, answers=usual.answers)
        knows_expert_return = not math.isnan(self.record["expert_return"])
        hooks = [*self.sizes.hooks(quota, knows_expert_return), *filter(None, (hook, self.labeller.query))]
        for one in hooks:
            one.prepare(RoundStart(self.labeller, self.policy, self._labels(slice(self._first_label))))
        if self.progress.needs_reset:
            self._restart()
        collector.begin(Plan(policy, beta, hooks, quota))
        try:
            complete = False
            while not complete:
                complete = collector.advance()
                self.save()
                self._show(number + collector.total().share_of(quota), f"{len(self.dataset):,} labels")
        except BaseException:
            collector.stop()
            raise
        if self.policy:
            self.record["held_out_loss"] = mean_loss(
                self.policy, self._labels(slice(self._first_label, None)), self.dataset
            )
        self._note_expert_return(beta, hooks)

    def fit(self) -> Policy | None:
        """A policy for all the labels so far. With nothing new, it is the latest one."""
        labels = len(self.dataset)
        examples = self._usable.of(Examples(self.dataset, new=labels - self.progress.fitted))
        if not examples.new:
            return self.policy
        policy = self._fit(examples)
        self.progress.fitted = labels
        return policy

    def fit_this_round(self) -> Policy | None:
        """A policy for this round's labels alone, that owes nothing to earlier fits; None if there are none."""
        examples = self._labels(slice(self._first_label, None))
        examples.restart = True
        return self._fit(examples) if len(examples) else None

    def result(self) -> Run:
        """The finished run. A model that is trained in place is given the weights of its policy."""
        run = self._run()
        self._adopt(run.policy)
        self.learner.finish(self._labels(slice(None)))
        return run

    def save(self) -> None:
        """Write to the checkpoint, if there is one."""
        if self._checkpoint:
            self._checkpoint.save()

    def state_dict(self) -> dict[str, Any]:
        """All that a run needs to go on, beside its dataset. Policies are in it as they are."""
        return {
            "progress": dataclasses.asdict(self.progress),
            "totals": dataclasses.asdict(self.totals),
            "policy": self.policy,
            "history": list(self.history),
            "labeller": self.labeller.state_dict(),
            "validation": self.validation.state_dict(),
            "collector": self.collector.state_dict(),
            "normalizers": self.adapter.normalizer_state(),
        }

    def load_state_dict(self, state: dict[str, Any], open_ends: Columns | None) -> None:
        """Undo `state_dict`. The episodes go on from their `open_ends` where they can, and otherwise begin anew."""
        self.progress = RunState(**state["progress"])
        self.totals = Counts(**state["totals"])
        self.policy = state["policy"]
        self.history[:] = state["history"]
        self.labeller.load_state_dict(state["labeller"])
        self.validation.load_state_dict(state["validation"], self.history)
        self.adapter.load_normalizer_state(state["normalizers"])
        if not self.collector.load_state_dict(state["collector"], open_ends):
            self.progress.needs_reset = True

    @property
    def _has_begun(self) -> bool:
        """Whether a round has, in this call or in one before it."""
        return bool(self.history) or self.progress.collecting

    @property
    def _first_label(self) -> int:
        return int(Examples(self.dataset).rows.searchsorted(self.progress.first_row))

    def _labels(self, positions: slice) -> Examples:
        return self._usable.of(Examples(self.dataset).subset(positions))

    def _fit(self, examples: Examples) -> Policy:
        policy = self.learner.fit(examples, self.progress.seed(Purpose.FIT, self.progress.number))
        if not isinstance(policy, Policy):
            raise TypeError(f"{type(self.learner).__name__}.fit must return a Policy, not {policy!r}")
        self.record["loss"] = mean_loss(policy, examples, self.dataset)
        return policy

    def _adopt(self, policy: Policy) -> None:
        """No one model can hold a mixture or a per-step policy, so it gets the last member."""
        members = members_of(policy) if self._joins_fits else []  # a fit of recordings alone has none
        self.learner.adopt(members[-1] if members else policy)

    def _restart(self) -> None:
        # Labels at hand may have come from this very seed, and its episodes would only be labelled again.
        progress = self.progress
        played = self.collector.total().ticks, progress.first_row if progress.has_recordings else 0
        self.collector.restart(self.progress.seed(Purpose.RESET, progress.number, *filter(None, played)))
        progress.needs_reset, progress.ends_at_reset = False, self.dataset.ends.size

    def _note_expert_return(self, beta: float, hooks: list[StepHook]) -> None:
        may_have_driven = beta > 0 or any(hook.lets_expert_drive for hook in hooks)
        if not may_have_driven or any(hook.disturbs_expert for hook in hooks):
            return
        most_envs = 1 if any(isinstance(hook, Demonstration) for hook in hooks) else diagnostics.MOST_ENVS
        first_row = max(0, self.progress.first_row - self.totals.steps)
        expert_return = diagnostics.expert_return(self.dataset, first_row, most_envs)
        if not math.isnan(expert_return):
            self.record["expert_return"] = expert_return

    def _new_record(self) -> Record:
        record: Record = {
            "round": self.progress.number,
            "beta": 0.0,
            "labels": len(self.dataset),
            "steps": 0,
            "queries": 0,
        }
        record |= dict.fromkeys(("mean_return", "loss", "held_out_loss", "expert_return"), math.nan)
        record["seconds"] = 0.0
        if self.history:
            record["expert_return"] = self.history[-1]["expert_return"]
        return record

    def _begin_round(self) -> None:
        if not self.progress.collecting:
            self.labeller.next_round()
            self.dataset.flush()
            self.progress.first_row, self.progress.collecting = self.dataset.steps.size, True
        self.record = self._new_record()

    def _end_round(self, began: float) -> None:
        progress, record, validation = self.progress, self.record, self.validation
        self.totals += self.collector.finish()
        record |= {"labels": len(self.dataset), "steps": self.totals.steps, "queries": self.totals.queries}
        if self.adapter.actions.in_box.any():
            record["clipped"] = self.totals.clipped
        self.history.append(record)
        progress.number, progress.collecting = progress.number + 1, False
        if self.policy and validation.episodes != 0:
            validation.waiting.append((self.policy, record))
            is_last = self.sizes.is_over(progress.number, self.totals)
            cannot_wait = self.config.callback is not None  # it must see complete records
            validate_if_due(validation, self.collector, progress, self.sizes.width, is_last, cannot_wait)
        record["seconds"] = time.perf_counter() - began
        self._publish()

    def _publish(self) -> None:
        """Save the run, and report the rounds whose records are complete."""
        self.save()
        for record in self.history[self._logged : len(self.history) - len(self.validation.waiting)]:
            self.learner.log(record)
            self._logged += 1
        latest = self.history[-1]["mean_return"]
        words = f"{len(self.dataset):,} labels"
        self._show(self.progress.number, words if math.isnan(latest) else f"{words}, return {latest:.4g}")

    def _call_back(self) -> bool:
        """Returns whether to go on. What the callback plays is not labelled, as that would be outside the budget."""
        if not (self.config.callback and self.policy):
            return True
        obs = self.adapter.obs
        self.labeller.pause()
        try:
            answer = self.config.callback(self._run())
        finally:
            self.labeller.resume()
            if has_played := self.adapter.obs is not obs:
                self.labeller.recorder.cut()
        if has_played:
            self.progress.needs_reset = True
            self.save()
        return answer is not False and answer is not np.False_

    def _conclude(self) -> None:
        if not self._has_begun:
            self._report_recordings()
            return
        if self.policy is None:
            return
        validation, seed = self.validation, self.progress.seed(Purpose.VALIDATE, 0)
        if validation.waiting and not self.progress.collecting:
            validate(self.validation, self.collector, self.progress)
            self._publish()
        if validation.best is not None:
            if validation.shares_env:
                self.labeller.cut()
            self._chosen = None if self._returns_last else validation.choose(self.policy, seed)
            check_against_chance(validation, self._run().policy, self.history[-1], self._labels(slice(None)), seed)
        if self.config.steps_per_round is not None and self.history:
            check_sizes(self.sizes, self.totals, self.history, self.labeller, self._returns_last)

    def _report_recordings(self) -> None:
        """Give a run of no rounds a policy and a record. They are not saved, as the run may later be given rounds."""
        self.policy = policy = self.fit()
        if policy is None:
            return
        record = self._new_record() | {"loss": mean_loss(policy, self._labels(slice(None)), self.dataset)}
        self.history.append(record)
        if self.validation.episodes != 0:
            self.validation.waiting.append((policy, record))
            validate(self.validation, self.collector, self.progress)
        self.learner.log(record)
        self._call_back()

    def _run(self) -> Run:
        if self.policy is None:
            raise ValueError(
                f"the run ended without a label to fit, so there is no policy{self._usable.explain_none()}"
            )
        best = self._chosen or self.validation.best or self.policy
        return Run(self.policy if self._returns_last else best, self.policy, self.history)
