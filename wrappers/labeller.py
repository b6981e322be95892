"""Labelling, mixing and storing, over a batch of slots: the one core of the three wrappers."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.subenvs import in_each, layers, observation_scalers
from imitation_envs.common.checks import check_share
from imitation_envs.data.dataset import Dataset
from imitation_envs.data.recorder import Recorder, Step
from imitation_envs.experts.adapters.kinds import adapt_expert
from imitation_envs.experts.oracles import oracle_of
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.journal import Journal


class Labeller:
    """For each step: `label` the learner's actions, then `play` the step's `executed_action`."""

    def __init__(self, adapter: EnvAdapter, expert: Any, beta: float, query: StepHook | None, dataset: Any) -> None:
        if not isinstance(query, StepHook | None):
            raise TypeError(f"query must be a query rule, such as Uncertainty(0.2), not {query!r}")
        if not isinstance(dataset, Dataset | None):
            raise TypeError(f"dataset must be a Dataset, as from Dataset.load(path), not {dataset!r}")
        self.adapter = adapter
        self.beta = check_share("beta", beta)
        self.expert_adapter = adapt_expert(oracle_of(adapter) if expert is None else expert, adapter)
        self.expert_adapter.may_abstain = query is not None and query.lets_expert_abstain
        self.query = query
        self.rules: list[StepHook] = [query] if query else []
        self.dataset: Dataset = Dataset() if dataset is None else dataset
        self.dataset.adopt_spaces(adapter)
        self.round = int(self.dataset.rounds.max()) + 1 if len(self.dataset) else 0
        self.round_is_empty = True
        self.recorder = Recorder(self.dataset, adapter.num_envs)
        self.journal: Journal | None = None  # while a checkpoint is open
        self._paused = False
        self._blank = adapter.actions.blank(adapter.num_envs)
        self._ones = np.ones(adapter.num_envs, np.float32)
        self._annotate = getattr(layers(adapter.env)[-1], "annotate", None) if adapter.env.render_mode else None
        if any([_freeze_normalizers(adapter.env), *in_each(adapter.env, _freeze_normalizers)]):
            warnings.warn(
                "NormalizeObservation has been frozen, or stored observations would go stale. The policy "
                "needs these same statistics wherever it plays",
                stacklevel=4,
            )

    def next_round(self, beta: float | None = None) -> None:
        self.beta = self.beta if beta is None else check_share("beta", beta)
        self.round += not self.round_is_empty
        self.round_is_empty = True

    def cut(self, where: np.ndarray) -> None:
        """These slots are about to be reset."""
        if self.adapter.live is not self.adapter.nobody:
            self.recorder.cut(where)

    def restart(self, seed: int | None = None) -> None:
        """Begin new episodes in every slot."""
        self.cut(self.adapter.everyone)
        self.adapter.reset(seed)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Let steps pass through unlabelled, unmixed and unrecorded."""
        self.cut(self.adapter.everyone)
        before, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = before

    def label(self, actions: np.ndarray, allowance: int | None = None) -> Step:
        """Label the observations that these actions were chosen from, and settle which actions are played.

        The expert is asked about no more slots than the allowance.
        """
        adapter = self.adapter
        if adapter.obs is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        live, nobody, labels = adapter.live, adapter.nobody, self._blank.copy()
        answered = nobody.copy()
        step = Step(
            adapter.obs, live, actions, labels, actions, live, answered, answered, nobody, self._ones, self.round
        )
        if self._paused:
            return step
        self.round_is_empty = False
        try:
            if self.beta:
                step.expert_acted = live if self.beta == 1 else live & (adapter.rng.random(len(live)) < self.beta)
            if self.rules or allowance is not None:
                self._consult(step, allowance)
            else:
                self._ask(step)
                if self.beta:
                    self._mix(step)
            self.expert_adapter.observe(step.executed_action)
        except BaseException:
            self.recorder.abandon(step)
            raise
        if self._annotate:
            self._annotate(actions[0], step.expert_action[0] if step.labelled[0] else None, bool(step.expert_acted[0]))
        return step

    def _consult(self, step: Step, allowance: int | None) -> None:
        for rule in self.rules:
            rule.before(step, self)
        step.ask = (step.ask | step.expert_acted) & step.live
        if allowance is not None:
            step.ask = step.ask & (step.ask.cumsum() <= allowance)
        self._ask(step)
        step.expert_acted = step.expert_acted & step.expert_queried
        self._mix(step)
        for rule in self.rules:
            rule.after(step, self)

    def _ask(self, step: Step) -> None:
        self.expert_adapter.label(
            self.journal.note(step) if self.journal else step.ask, step.expert_action, step.expert_queried
        )

    def _mix(self, step: Step) -> None:
        step.executed_action = np.where(step.expert_acted, step.expert_action.T, step.learner_action.T).T

    def play(self, step: Step, advance: Callable[..., Any], *actions: Any) -> Any:
        """Step the env by `advance(*actions)`, and store the step. If the env raises, the labels are kept."""
        adapter = self.adapter
        try:
            result = advance(*actions)
            if not self._paused:
                step.reward, step.terminated, step.truncated = adapter.reward, adapter.terminated, adapter.truncated
                self.recorder.finish(step, adapter.next_obs)
        except BaseException:
            self.recorder.abandon(step)
            raise
        return result


def labeller_of(env: Any) -> Labeller:
    if not isinstance(labeller := getattr(env, "labeller", None), Labeller):
        raise TypeError(f"env must be wrapped, as in DAggerWrapper(env, expert), with that outermost; but is {env!r}")
    return labeller


def _freeze_normalizers(env: Any) -> bool:
    moving = [layer for layer in observation_scalers(env) if layer.update_running_mean]
    for layer in moving:
        layer.update_running_mean = False
    return bool(moving)
