"""DART (Laskey et al., 2017): the expert demonstrates under noise that resembles the learner's errors."""

from typing import Any, Unpack

import numpy as np

from imitation_envs.learning.policy import Policy
from imitation_envs.learning.recorder import Step
from imitation_envs.wrappers.labeller import Labeller
from imitation_envs.wrappers.loop import Loop, Options
from imitation_envs.wrappers.rules import Rule
from imitation_envs.wrappers.run import Run


class _Noise(Rule):
    """Disturbs the expert's actions as the policy has erred so far this round, on states that it was not fitted to."""

    def prepare(self, loop: Loop) -> None:
        self.actions = actions = loop.stepper.actions
        self.has_policy = loop.policy is not None
        if actions.continuous:
            self.memory = {"products": np.zeros((actions.width, actions.width)), "count": np.ones(1)}
        else:  # by entry, label and the policy's choice. Each begins with one right answer
            self.memory = {"confusions": np.tile(np.eye(actions.sizes.max()), (actions.width, 1, 1))}

    def after(self, step: Step, labeller: Labeller) -> None:
        # A slot left unasked as `max_labels` runs out has a blank action here, so the learner's is never played.
        played = step.expert_action.reshape(len(step.live), -1).astype(float)
        if self.has_policy and (asked := step.expert_queried).any():
            disturb = self._gaussian if self.actions.continuous else self._confuse
            guesses = step.learner_action.reshape(played.shape)[asked].astype(float)
            played[asked] = disturb(played[asked], guesses, labeller.stepper.rng)
        step.executed_action = self.actions.from_values(played)

    def _gaussian(self, labels: np.ndarray, guesses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        variances, axes = np.linalg.eigh(self.memory["products"] / self.memory["count"])
        self.memory["products"] += (guesses - labels).T @ (guesses - labels)
        self.memory["count"] += len(labels)
        return labels + (rng.standard_normal(labels.shape) * np.sqrt(abs(variances))) @ axes.T

    def _confuse(self, labels: np.ndarray, guesses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        entries, low = np.arange(self.actions.width), self.actions.low
        right, chosen = (labels - low).astype(int), (guesses - low).astype(int)
        edges = self.memory["confusions"][entries, right].cumsum(-1)
        np.add.at(self.memory["confusions"], (entries, right, chosen), 1)
        return low + (edges <= rng.random((*labels.shape, 1)) * edges[..., -1:]).sum(-1)


def dart(env: Any, learner: Any, **options: Unpack[Options]) -> Run:
    """For settings where the learner may not drive. Labels are the expert's clean actions; it returns the last fit.

    The noise is Gaussian for a Box, and otherwise follows the learner's confusions. The history has its size as
    `noise`, in the units of `loss`. The learner is validated on the training env only if you pass `eval_episodes`.
    """
    loop = Loop(env, learner, options)
    if loop.labeller.teacher.may_abstain:
        raise ValueError("dart needs the expert to act at every step: wrap the env without query=Intervention()")
    if loop.validation.shares_env and loop.validation.episodes is None and options.get("eval_env") is None:
        loop.validation.episodes = 0

    def play_round(loop: Loop) -> Policy | None:
        loop.collect(loop.policy, 1, _Noise())
        loop.dataset.flush()
        rows = loop.dataset.steps.rows(loop.first_row)
        noise = loop.stepper.actions.losses(rows["executed_action"], rows["expert_action"])
        loop.record["noise"] = float(noise.sum() / max(1, len(noise)))
        return loop.fit()

    return loop.run(play_round, returns_last=True)
