"""The hook through which query rules and algorithms change who is asked and who acts."""

from dataclasses import dataclass
from typing import Protocol

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.data.dataset import Dataset
from imitation_envs.data.examples import Examples
from imitation_envs.data.recorder import Recorder
from imitation_envs.data.step import Step
from imitation_envs.experts.adapters.base import ExpertAdapter
from imitation_envs.learning.policy import Policy, State
from imitation_envs.storage.archive import Arrays


class Labelling(Protocol):
    """What a hook may look at: the wrapper's `Labeller`."""

    adapter: EnvAdapter
    expert_adapter: ExpertAdapter
    dataset: Dataset
    recorder: Recorder
    query: StepHook | None
    round: int

    @property
    def policy_state(self) -> State:
        """The memory of the policy that drives `learn`, after it has seen the present step."""


@dataclass
class RoundStart:
    """What is known as a round of `learn` begins."""

    labeller: Labelling
    policy: Policy | None  # the latest
    earlier: Examples  # the labels from before the round


class StepHook:
    """Sees each step before and after the expert is asked. It assigns to the step's fields, never into them.

    So that a run can be resumed, or spread over workers, a hook draws only on `labeller.adapter.rng`, keeps all that
    changes within a round in `memory`, and keeps nothing from round to round that `prepare` does not rebuild.
    """

    lets_expert_abstain = False
    lets_expert_drive = False  # whether it may hand whole episodes to the expert
    disturbs_expert = False  # whether, where the expert drives, something else than its action is played

    def __init__(self) -> None:
        self.memory: Arrays = {}

    @property
    def needs_answers(self) -> bool:
        """Whether it must see the expert's answers within their step, so that they cannot arrive late."""
        return self.lets_expert_abstain or type(self).after is not StepHook.after

    def prepare(self, start: RoundStart) -> None:
        """A round is about to collect. Take what is needed, but keep no reference to `start` or its labeller."""

    def before(self, step: Step, labeller: Labelling) -> None:
        """Narrow `step.query_mask`, or set `step.expert_acted`. Wherever the expert is to act, it is asked."""

    def after(self, step: Step, labeller: Labelling) -> None:
        """The answers are in and the actions mixed. Change what is stored as labels, or what is executed."""

    def wants_reset(self, labeller: Labelling) -> bool:
        """After a step of `learn`: whether to give up the episodes under way and start new ones."""
        return False

    def state_dict(self) -> Arrays:
        """A copy of all that has changed since `prepare`."""
        return {name: array.copy() for name, array in self.memory.items()}

    def load_state_dict(self, state: Arrays) -> None:
        """Go back to where `state_dict` was called. It follows `prepare`."""
        self.memory |= {name: array.copy() for name, array in state.items()}


class Intervention(StepHook):
    """The expert chooses when to take over, and abstains otherwise by returning None.

    Only the steps that it takes become labels. With a person as the expert, this is human-gated DAgger.
    """

    lets_expert_abstain = True

    def before(self, step: Step, labeller: Labelling) -> None:
        """Wherever the expert answers, it acts."""
        step.expert_acted = step.query_mask
