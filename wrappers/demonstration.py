"""Letting the expert show one whole episode, so that a run knows the expert's return."""

import numpy as np

from imitation_envs.data.step import Step
from imitation_envs.wrappers.hooks import Labelling, RoundStart, StepHook


class Demonstration(StepHook):
    """The expert drives the first episode that the first sub-env begins in this round."""

    lets_expert_drive = True

    def prepare(self, start: RoundStart) -> None:
        """No episode has begun yet."""
        self.memory = {"episodes": np.zeros(1, int)}

    def before(self, step: Step, labeller: Labelling) -> None:
        """Hand the first sub-env to the expert while that episode lasts."""
        if step.live[0] and labeller.adapter.steps[0] == 0:
            self.memory["episodes"] += 1
        if step.live[0] and self.memory["episodes"][0] == 1:
            step.expert_acted = step.expert_acted.copy()
            step.expert_acted[0] = True
