"""Labelling, mixing and storing, over a batch of sub-envs: the one core of the three wrappers."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.layers import layers
from imitation_envs.adapters.views import names_of
from imitation_envs.common.checks import check_share
from imitation_envs.data.dataset import Dataset
from imitation_envs.data.recorder import Recorder
from imitation_envs.data.step import Step
from imitation_envs.experts.adapters.kinds import adapt_expert, oracle_of
from imitation_envs.experts.base import AnyExpert
from imitation_envs.learning.policy import State
from imitation_envs.runner import PolicyDriver
from imitation_envs.spaces.flags import all_set, any_set
from imitation_envs.spaces.nested import split
from imitation_envs.spaces.types import Flags
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.journal import Journal
from imitation_envs.wrappers.late_labels import LateLabels


class Labeller:
    """For each step: `label` the learner's actions, then `play` the step's `executed_action`."""

    def __init__(
        self,
        adapter: EnvAdapter,
        expert: AnyExpert | None,
        beta: float | None,
        query: StepHook | None,
        dataset: Dataset | None,
    ) -> None:
        if not isinstance(query, StepHook | None):
            raise TypeError(f"query must be a query rule, such as Uncertainty(0.2), not {query!r}")
        if not isinstance(dataset, Dataset | None):
            raise TypeError(f"dataset must be a Dataset, as from Dataset.load(path), not {dataset!r}")
        self.adapter = adapter
        self.given_beta = None if beta is None else check_share("beta", beta)
        self.beta = self.given_beta or 0.0
        self.expert = oracle_of(adapter) if expert is None and dataset is None else expert
        self.expert_adapter = adapt_expert(self.expert, adapter)
        self.expert_adapter.may_abstain = query is not None and query.lets_expert_abstain
        self.query = query
        self.hooks: list[StepHook] = [query] if query else []
        self.record_into(Dataset() if dataset is None else dataset)
        self.round = int(self.dataset.rounds.max()) + 1 if len(self.dataset) else 0
        self.round_is_empty = True
        self.step_under_way: Step | None = None  # while the expert is being asked
        # Only within `learn`:
        self.journal: Journal | None = None
        self.late_labels: LateLabels | None = None
        self.driver: PolicyDriver | None = None
        self._pauses = 0
        self._blank = adapter.actions.blank(adapter.num_envs)
        self._annotate = getattr(layers(adapter.env)[-1], "annotate", None) if adapter.env.render_mode else None
        adapter.freeze_normalizers()

    def __getstate__(self) -> dict[str, Any]:
        """A copy is not paused, as nobody would resume it."""
        return vars(self) | {"_pauses": 0}

    def record_into(self, dataset: Dataset) -> None:
        """Store the steps that follow in this dataset, or in a copy if another wrapper has it in other views."""
        dataset = dataset.in_views_of(self.adapter)
        if self.adapter.has_views:
            dataset.keep_expert_view(self.adapter.expert_space, names_of(self.adapter.views))
        self.dataset = dataset
        self.recorder = Recorder(dataset, self.adapter.num_envs)

    @property
    def policy_state(self) -> State:
        """The memory of the policy that drives `learn`, after it has seen the present step."""
        return self.driver.state if self.driver else ()

    def next_round(self, beta: float | None = None) -> None:
        """Number the steps that follow as a new round, unless this one has none yet."""
        if beta is not None:
            self.beta = check_share("beta", beta)
        if not self.round_is_empty:
            self.round += 1
        self.round_is_empty = True

    def state_dict(self) -> dict[str, Any]:
        """Which round it is in."""
        return {"round": self.round, "round_is_empty": self.round_is_empty}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Undo `state_dict`."""
        self.round, self.round_is_empty = state["round"], state["round_is_empty"]

    def cut(self, where: Flags | bool = True) -> None:
        """These sub-envs are about to be reset."""
        if self.adapter.live is not self.adapter.nobody:
            self.recorder.cut(where)

    def restart(self, seed: int | None = None) -> None:
        """Begin new episodes in every sub-env."""
        self.cut()
        self.adapter.reset(seed)

    def pause(self) -> None:
        """Let steps pass through unlabelled, unmixed and unrecorded, until `resume`. Pauses may be nested.

        Whoever steps the env meanwhile must cut the episodes that were being recorded.
        """
        self._pauses += 1

    def resume(self) -> None:
        """Undo one `pause`."""
        self._pauses -= 1

    def label(self, actions: np.ndarray, allowance: int | None = None) -> Step:
        """Label the observations that these packed actions were chosen from, and settle which actions are played.

        The expert is asked about no more sub-envs than the allowance.
        """
        adapter = self.adapter
        if adapter.obs is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        live, labels, answered = adapter.live, self._blank.copy(), adapter.nobody.copy()
        step = Step(adapter.obs, live, actions, labels, actions, live, answered, answered, adapter.nobody, self.round)
        if self._pauses:
            return step
        step.action_mask, step.expert_obs = adapter.mask, adapter.expert_obs
        self.round_is_empty = False
        try:
            if self.beta:
                step.expert_acted = live if self.beta == 1 else live & (adapter.rng.random(len(live)) < self.beta)
            if self.hooks or allowance is not None:
                self._consult(step, allowance)
            else:
                self._ask(step)
                if self.beta:
                    self._mix(step)
            self.expert_adapter.observe(step.executed_action)
        except BaseException:
            self.abandon(step)
            raise
        finally:
            self.step_under_way = None
        if self._annotate:
            self._annotate(actions[0], step.expert_action[0] if step.labelled[0] else None, bool(step.expert_acted[0]))
        return step

    def _consult(self, step: Step, allowance: int | None) -> None:
        for hook in self.hooks:
            hook.before(step, self)
        step.query_mask = (step.query_mask | step.expert_acted) & step.live
        if allowance is not None and allowance < len(step.live):
            step.query_mask = step.query_mask & (step.query_mask.cumsum() <= allowance)
        self._ask(step)
        step.expert_acted = step.expert_acted & step.expert_queried
        self._mix(step)
        for hook in self.hooks:
            hook.after(step, self)

    def _ask(self, step: Step) -> None:
        expert_adapter, self.step_under_way = self.expert_adapter, step
        wanted = self.journal.recall(step) if self.journal else step.query_mask
        if self.late_labels:
            late = wanted & ~step.expert_acted & self._finite_rows()  # a failure on NaN is forgiven only below
            self.late_labels.ask(step, late)
            wanted = wanted & ~late
        try:
            expert_adapter.label(wanted, step.expert_action, step.expert_queried)
        except Exception:
            unanswered, finite = wanted & ~step.expert_queried, self._finite_rows()
            if finite[unanswered].all() or expert_adapter.remembers:
                raise
            # NaN or infinity in an observation explains the failure, and that step goes without a label.
            self._take_extras(step)
            expert_adapter.label(unanswered & finite, step.expert_action, step.expert_queried)
            step.expert_acted = step.expert_acted & step.expert_queried
        if expert_adapter.weights is not None or expert_adapter.probabilities is not None:
            self._take_extras(step)

    def _finite_rows(self) -> Flags:
        parts = split(self.adapter.expert_space, self.adapter.expert_obs)
        return np.all([np.isfinite(part).reshape(len(part), -1).all(1) for part in parts], axis=0)

    def _take_extras(self, step: Step) -> None:
        """Add the weights and probabilities of the expert's latest answers to any that the step has."""
        weights, probabilities = self.expert_adapter.weights, self.expert_adapter.probabilities
        if weights is not None:
            step.weight = np.where(weights == 1, 1 if step.weight is None else step.weight, weights)
        if probabilities is not None:
            earlier = np.nan if step.probabilities is None else step.probabilities
            step.probabilities = np.where(np.isnan(probabilities), earlier, probabilities)
        if self.journal:
            self.journal.note_extras(step)

    def _mix(self, step: Step) -> None:
        if all_set(step.expert_acted):
            step.executed_action = step.expert_action
        elif any_set(step.expert_acted):
            step.executed_action = np.where(step.expert_acted, step.expert_action.T, step.learner_action.T).T

    def abandon(self, step: Step) -> None:
        """Keep the labels of a step that will not be finished."""
        if step is self.step_under_way:
            self._take_extras(step)
        self.recorder.abandon(step)

    def play[Result](self, step: Step, advance: Callable[..., Result], *actions: object) -> Result:
        """Step the env by `advance(*actions)`, and store the step. If the env raises, the labels are kept."""
        adapter = self.adapter
        try:
            result = advance(*actions)
            if not self._pauses:
                step.reward, step.terminated, step.truncated = adapter.reward, adapter.terminated, adapter.truncated
                self.recorder.finish(step, adapter.next_obs)
        except BaseException:
            self.abandon(step)
            raise
        return result


def labeller_of(env: object) -> Labeller:
    """The labeller of a wrapped env."""
    labeller = getattr(env, "labeller", None)
    if not isinstance(labeller, Labeller):
        raise TypeError(f"env must be wrapped, as in DAggerWrapper(env, expert), with that outermost; but is {env!r}")
    return labeller
