"""DART's noise: the expert's actions are disturbed as the policy errs, on states that it was not fitted to."""

import numpy as np

from imitation_envs.data.step import Step
from imitation_envs.spaces.flags import all_set, any_set
from imitation_envs.spaces.types import Flags
from imitation_envs.wrappers.hooks import Labelling, RoundStart, StepHook

_MOST_PERSISTENCE = 0.99  # of the noise from one step to the next


class Noise(StepHook):
    """Learns the policy's errors as the round goes on. Box entries get Gaussian noise, and choices get confused."""

    def __init__(self, alpha: float) -> None:
        super().__init__()
        self.alpha = alpha

    def prepare(self, start: RoundStart) -> None:
        """Begin with no error seen."""
        adapter = start.labeller.adapter
        self._actions = actions = adapter.actions
        self._box, self._choices = _as_index(actions.in_box), _as_index(~actions.in_box)
        self.disturbs_expert = start.policy is not None
        self.memory = {}
        if width := int(actions.in_box.sum()):
            self.memory["products"] = np.zeros((width, width))  # of errors, summed over `count` steps
            self.memory["count"] = np.ones(1)
            self.memory["lagged"] = np.zeros(1)  # the same for each error and the one before it
            self.memory["errors"] = np.zeros((adapter.num_envs, width))  # the latest
            self.memory["draws"] = np.zeros((adapter.num_envs, width))  # the latest unit noise
        if len(sizes := actions.sizes[~actions.in_box]):
            # By entry, label and the policy's choice. Each begins with one right answer.
            self.memory["confusions"] = np.tile(np.eye(sizes.max()), (len(sizes), 1, 1))

    def after(self, step: Step, labeller: Labelling) -> None:
        """Play the disturbed label. A sub-env that was not asked has a blank one, so the learner's is never played."""
        actions, rng = self._actions, labeller.adapter.rng
        played = actions.to_values(step.expert_action).astype(float)
        if self.disturbs_expert and any_set(step.expert_queried):
            asked, box, choices = _as_index(step.expert_queried), self._box, self._choices
            labels, guesses = played[asked], actions.to_values(step.learner_action)[asked].astype(float)
            if "products" in self.memory:
                labels[:, box] = self._add_gaussian(labels[:, box], guesses[:, box], asked, rng)
            if "confusions" in self.memory:
                labels[:, choices] = self._confuse(labels[:, choices], guesses[:, choices], rng)
            played[asked] = labels
        step.executed_action = actions.from_values(played)
        if step.action_mask is not None:
            forbidden = ~actions.allowed(step.executed_action, step.action_mask)
            step.executed_action[forbidden] = actions.obey(step.expert_action, step.action_mask)[forbidden]

    def _add_gaussian(
        self, labels: np.ndarray, guesses: np.ndarray, asked: Flags | slice, rng: np.random.Generator
    ) -> np.ndarray:
        """Errors that persist carry a learner much further than errors that cancel, so the noise persists alike."""
        memory, errors = self.memory, guesses - labels
        variances, axes = np.linalg.eigh(memory["products"] / memory["count"])
        persistence = min(max(memory["lagged"][0] / (memory["products"].trace() or 1), 0), _MOST_PERSISTENCE)
        draws = persistence * memory["draws"][asked] + np.sqrt(1 - persistence**2) * rng.standard_normal(labels.shape)
        memory["products"] += errors.T @ errors
        memory["lagged"] += np.vdot(errors, memory["errors"][asked])
        memory["count"] += len(labels)
        memory["errors"][asked], memory["draws"][asked] = errors, draws
        root = axes * np.sqrt(self.alpha * abs(variances)) @ axes.T  # the symmetric one, which changes smoothly
        return labels + draws @ root

    def _confuse(self, labels: np.ndarray, guesses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        entries, low = np.arange(labels.shape[1]), self._actions.low[self._choices]
        right, chosen = (labels - low).astype(int), (guesses - low).astype(int)
        odds = self.memory["confusions"][entries, right]
        is_right = np.arange(odds.shape[-1]) == right[..., None]
        edges = np.where(is_right, odds, self.alpha * odds).cumsum(-1)
        np.add.at(self.memory["confusions"], (entries, right, chosen), 1)
        return low + (edges <= rng.random((*labels.shape, 1)) * edges[..., -1:]).sum(-1)


def _as_index(flags: Flags) -> Flags | slice:
    """The flags, or a slice if all are set, which NumPy takes much faster."""
    return slice(None) if all_set(flags) else flags
