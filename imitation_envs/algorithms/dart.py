"""DART (Laskey et al., 2017): the expert demonstrates under noise that resembles the learner's errors."""

import math
import numbers
from typing import Any, Unpack

import numpy as np

from imitation_envs.data.recorder import Step
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.run import Run
from imitation_envs.training.trainer import Options, Trainer
from imitation_envs.wrappers.hooks import StepHook
from imitation_envs.wrappers.labeller import Labeller


class _Noise(StepHook):
    """Disturbs the expert's actions as the policy has erred so far this round, on states that it was not fitted to."""

    def __init__(self, alpha: float) -> None:
        super().__init__()
        self.alpha = alpha

    def prepare(self, loop: Trainer) -> None:
        self.actions = actions = loop.adapter.actions
        self.has_policy = loop.policy is not None
        if actions.continuous:
            self.memory = {"products": np.zeros((actions.width, actions.width)), "count": np.ones(1)}
            latest = np.zeros((loop.adapter.num_envs, actions.width))  # each slot's error, and its unit noise
            self.memory |= {"lagged": np.zeros(1), "errors": latest, "draws": latest.copy()}
        else:  # by entry, label and the policy's choice. Each begins with one right answer
            self.memory = {"confusions": np.tile(np.eye(actions.sizes.max()), (actions.width, 1, 1))}

    def after(self, step: Step, labeller: Labeller) -> None:
        # A slot left unasked as `max_labels` runs out has a blank action here, so the learner's is never played.
        played = step.expert_action.reshape(len(step.live), -1).astype(float)
        if self.has_policy and (asked := step.expert_queried).any():
            disturb = self._gaussian if self.actions.continuous else self._confuse
            guesses = step.learner_action.reshape(played.shape)[asked].astype(float)
            played[asked] = disturb(played[asked], guesses, asked, labeller.adapter.rng)
        step.executed_action = self.actions.from_values(played)

    def _gaussian(self, labels: np.ndarray, guesses: np.ndarray, slots: Any, rng: np.random.Generator) -> np.ndarray:
        """Errors that persist carry a learner much further than errors that cancel, so the noise persists alike."""
        memory, errors = self.memory, guesses - labels
        variances, axes = np.linalg.eigh(memory["products"] / memory["count"])
        kept = np.clip(memory["lagged"] / (np.trace(memory["products"]) or 1), 0, 0.99)
        draws = kept * memory["draws"][slots] + np.sqrt(1 - kept**2) * rng.standard_normal(labels.shape)
        memory["products"] += errors.T @ errors
        memory["lagged"] += np.vdot(errors, memory["errors"][slots])
        memory["count"] += len(labels)
        memory["errors"][slots], memory["draws"][slots] = errors, draws
        root = axes * np.sqrt(self.alpha * abs(variances)) @ axes.T  # the symmetric one, which changes smoothly
        return labels + draws @ root

    def _confuse(self, labels: np.ndarray, guesses: np.ndarray, slots: Any, rng: np.random.Generator) -> np.ndarray:
        entries, low = np.arange(self.actions.width), self.actions.low
        right, chosen = (labels - low).astype(int), (guesses - low).astype(int)
        odds = self.memory["confusions"][entries, right]
        edges = np.where(np.arange(odds.shape[-1]) == right[..., None], odds, self.alpha * odds).cumsum(-1)
        np.add.at(self.memory["confusions"], (entries, right, chosen), 1)
        return low + (edges <= rng.random((*labels.shape, 1)) * edges[..., -1:]).sum(-1)


def dart(env: Any, learner: Any, *, alpha: float = 2.0, **options: Unpack[Options]) -> Run:
    """For settings where the learner may not drive. Labels are the expert's clean actions; it returns the last fit.

    The noise is Gaussian for a Box, and otherwise follows the learner's confusions; `alpha` multiplies its variance,
    or the odds of a wrong action. It is over 1 because a learner errs less on the expert's states than on its own.
    The history has the noise's size as `noise`, in the units of `loss`. The learner is validated on the training env
    only if you pass `eval_episodes`.
    """
    if not (isinstance(alpha, numbers.Real) and 0 <= alpha < math.inf):
        raise ValueError(f"alpha must be a number, 0 or more, not {alpha!r}")
    loop = Trainer(env, learner, options)
    if loop.labeller.expert_adapter.may_abstain:
        raise ValueError("dart needs the expert to act at every step: wrap the env without query=Intervention()")
    if loop.validation.shares_env and loop.validation.episodes is None and options.get("eval_env") is None:
        loop.validation.episodes = 0

    def play_round(loop: Trainer) -> Policy | None:
        loop.collect(loop.policy, 1, _Noise(alpha))
        loop.dataset.flush()
        rows = loop.dataset.steps.rows(loop.first_row)
        noise = loop.adapter.actions.losses(rows["executed_action"], rows["expert_action"])
        loop.record["noise"] = float(noise.sum() / max(1, len(noise)))
        return loop.fit()

    return loop.run(play_round, returns_last=True)
