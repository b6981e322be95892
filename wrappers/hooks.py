"""The hook through which query rules and algorithms change who is asked and who acts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from imitation_envs.data.recorder import Step

if TYPE_CHECKING:
    from imitation_envs.wrappers.labeller import Labeller


class StepHook:
    """Sees each step before and after the expert is asked. It assigns to the step's fields, never into them.

    So that a run can be resumed, or spread over workers, a rule draws only on `labeller.stepper.rng`, keeps all
    that changes within a round in `memory`, and keeps nothing from round to round that `prepare` does not rebuild.
    """

    lets_expert_abstain = False

    def __init__(self) -> None:
        self.memory: dict[str, np.ndarray] = {}

    def prepare(self, loop: Any) -> None:
        """A round is about to collect. Take what is needed from `loop.policy` and `loop.earlier()`; keep no `loop`."""

    def before(self, step: Step, labeller: Labeller) -> None:
        """Narrow `step.ask`, or set `step.expert_acted`. Wherever the expert is to act, it is asked."""

    def after(self, step: Step, labeller: Labeller) -> None:
        """The answers are in and the actions mixed. Change what is stored as labels, or what is executed."""

    def wants_reset(self, labeller: Labeller) -> bool:
        """After a step of `learn`: whether to give up the episodes under way and start new ones."""
        return False


class Intervention(StepHook):
    """The expert chooses when to take over, and abstains otherwise by returning None.

    Only the steps that it takes become labels. With a person as the expert, this is human-gated DAgger.
    """

    lets_expert_abstain = True

    def before(self, step: Step, labeller: Labeller) -> None:
        step.expert_acted = step.ask
