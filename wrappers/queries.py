"""Query rules that ask the expert about a share of the steps, and choose which."""

import math
import numbers
from abc import ABC, abstractmethod

import numpy as np

from imitation_envs.common.checks import check_share
from imitation_envs.data.examples import Examples
from imitation_envs.data.finite import made_finite
from imitation_envs.data.step import Step
from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.compatibility import check_spaces
from imitation_envs.spaces.nested import take
from imitation_envs.spaces.types import Batch
from imitation_envs.wrappers.hooks import Labelling, RoundStart, StepHook
from imitation_envs.wrappers.projection import RandomProjection
from imitation_envs.wrappers.uncertainty import uncertainty_of

_MOST_LABELS = 2048  # that a rule studies; of more, it takes a sample
_MOST_STORED = 3072  # states that Novelty compares with: those, and the round's latest
_WINDOW = 512  # recent steps, among which a step is ranked
_HYSTERESIS = 3  # the expert keeps control over this many times the share of steps at which it takes control


class RateRule(StepHook, ABC):
    """Asks about the steps whose `priority` ranks in the top `rate` of recent steps. Ties break at random.

    The rate is of the steps left to the learner: where β has the expert act, it is always asked.
    """

    def __init__(self, rate: float, takeover: bool = False) -> None:
        super().__init__()
        self.rate = check_share("rate", rate)
        if not isinstance(takeover, bool | np.bool_):
            raise TypeError(f"takeover must be True or False, not {takeover!r}")
        self.takeover = takeover
        self._serving: tuple[np.ndarray | None, int] = (
            None,
            -1,
        )  # the wrapper, known by its env indices, and its round
        self._stale_at = math.inf  # the queries after which it studies the dataset again

    def study(self, examples: Examples, policy: Policy | None) -> None:
        """Start afresh from a sample of the expert's answers so far, and the policy if `learn` has one yet."""

    @abstractmethod
    def priority(self, step: Step, slots: np.ndarray) -> np.ndarray:
        """A number for each of these sub-envs: the higher, the more it is worth asking. At -inf it is never asked."""

    def prepare(self, start: RoundStart) -> None:
        """Study the labels from before the round."""
        self._start(start.labeller, start.earlier, start.policy)
        self._stale_at = math.inf

    def _keep_up(self, labeller: Labelling) -> None:
        """Nobody calls `prepare` in a user's loop, so start afresh at each new round and as the labels double."""
        if labeller.query is not self:  # a prepared copy, in a worker that has no labels to study
            return
        env_indices, number = self._serving
        moved = env_indices is not labeller.recorder.env_indices or number != labeller.round
        if moved or self.memory["counts"][1] >= self._stale_at:
            self._stale_at = max(32, len(labeller.dataset))
            self._start(labeller, Examples(labeller.dataset), self._own_policy())

    def _own_policy(self) -> Policy | None:
        return None

    def _start(self, labeller: Labelling, examples: Examples, policy: Policy | None) -> None:
        answers, num_envs = np.flatnonzero(examples.queried()), labeller.adapter.num_envs
        if len(answers) > _MOST_LABELS:
            answers = np.sort(np.random.default_rng(0).choice(answers, _MOST_LABELS, replace=False))
        self.memory = {
            "recent": np.zeros(_WINDOW + num_envs),  # the latest priorities, negated, in a ring
            "held": np.zeros(num_envs, bool),  # where the expert has taken over
            "counts": np.zeros(2, int),  # of the steps seen, and of those asked about
        }
        self._space = examples.observation_space
        self.study(examples.subset(answers), policy)
        self._serving = labeller.recorder.env_indices, labeller.round

    def before(self, step: Step, labeller: Labelling) -> None:
        """Ask about the steps that rank highest."""
        self._keep_up(labeller)
        slots = (step.query_mask & ~step.expert_acted).nonzero()[0]
        if not len(slots):
            return
        priority = self.priority(step, slots)
        seen, asked = self.memory["counts"].tolist()
        ranks = self._ranks(priority, seen, labeller.adapter.rng)
        if self.takeover:
            ranks[self.memory["held"][slots] & (labeller.adapter.steps[slots] > 0)] /= _HYSTERESIS
        # Priorities drift, and bunch up in time, so the share widens or narrows until the count is back on course.
        slack = 2 + 0.04 * self.rate * seen
        fires = (ranks < self.rate * math.exp((self.rate * seen - asked) / slack)) & (priority != -np.inf)
        room = max(0, int(self.rate * (seen + len(slots)) + 3 * slack) - asked)
        if np.count_nonzero(fires) > room:  # a whole batch can outrank all the steps before it
            fires[ranks.argsort()[room:]] = False
        self.memory["counts"] += len(slots), np.count_nonzero(fires)
        step.query_mask = np.zeros_like(step.query_mask)
        step.query_mask[slots] = fires
        if self.takeover:
            self.memory["held"][slots] = fires
            step.expert_acted = step.expert_acted | step.query_mask

    def _observations(self, step: Step, slots: np.ndarray) -> Batch:
        return made_finite(self._space, take(step.obs, slots))

    def _ranks(self, priority: np.ndarray, seen: int, rng: np.random.Generator) -> np.ndarray:
        """The share of recent steps, these among them, that come before each: uniform in [0, 1), even with ties."""
        recent = self.memory["recent"]
        recent[(seen + np.arange(len(priority))) % len(recent)] = -priority
        ordered = np.sort(recent[: seen + len(priority)])
        first, last = ordered.searchsorted(-priority), ordered.searchsorted(-priority, "right")
        return (first + (last - first) * rng.random(len(priority))) / len(ordered)


class Uncertainty(RateRule):
    """Asks where the learner is least sure: by its margin, or by an ensemble's disagreement if it has none.

    Args:
        rate: the share of the learner's steps to ask about.
        takeover: the expert also acts while the rule fires, and until the learner is clearly surer again.
        policy: in a loop of your own, the policy whose margins to use; assign to `rule.policy` after each fit.
            Without one, it asks where the ensemble disagrees with your action.
    """

    def __init__(self, rate: float, takeover: bool = False, *, policy: Policy | None = None) -> None:
        super().__init__(rate, takeover)
        self.policy = policy

    @property
    def policy(self) -> Policy | None:
        """The policy whose margins are used in a loop of your own."""
        return self._policy

    @policy.setter
    def policy(self, policy: Policy | None) -> None:
        if not isinstance(policy, Policy | None):
            raise TypeError(f"policy must be a Policy, such as run.policy or your own subclass, not {policy!r}")
        self._policy, self._serving = policy, (None, -1)

    def _own_policy(self) -> Policy | None:
        return self.policy

    def study(self, examples: Examples, policy: Policy | None) -> None:
        """Choose the measure of uncertainty."""
        if policy:
            check_spaces("policy", policy, examples)
        self._uncertainty = uncertainty_of(policy, examples)

    def priority(self, step: Step, slots: np.ndarray) -> np.ndarray:
        """How unsure the learner is."""
        masks = None if step.action_mask is None else step.action_mask[slots]
        return self._uncertainty(self._observations(step, slots), step.learner_action[slots], masks)


class Novelty(RateRule):
    """Asks where the state is farthest from those that the expert has labelled.

    Args:
        rate: the share of the learner's steps to ask about.
        takeover: the expert also acts while the rule fires, and until the state is clearly familiar again.
        reuse_within: this close to a stored state, the stored action is the label and the expert is not asked.
            1 is the typical distance between two labelled states; 0 reuses an action only in the very same state.
    """

    def __init__(self, rate: float, takeover: bool = False, *, reuse_within: float | None = None) -> None:
        super().__init__(rate, takeover)
        if reuse_within is not None and not (isinstance(reuse_within, numbers.Real) and 0 <= reuse_within < 1):
            raise ValueError(f"reuse_within must be a distance from 0 to under 1, such as 0.05, not {reuse_within!r}")
        self.reuse_within = reuse_within
        self._reused: tuple[np.ndarray, np.ndarray] | None = None  # in the step under way: slots, and their labels

    def study(self, examples: Examples, policy: Policy | None) -> None:
        """Keep the labelled states, as short vectors."""
        self._projection = RandomProjection(examples)
        self._actions = Actions(examples.action_space)
        self._earlier = self._entries(self._projection.of(examples), self._actions.pack(examples.actions()))
        self.memory |= {name: rows[:0] for name, rows in self._earlier.items()}  # the round's own

    @staticmethod
    def _entries(points: np.ndarray, actions: np.ndarray) -> dict[str, np.ndarray]:
        return {"points": points, "halves": np.square(points).sum(1) / 2, "actions": actions}

    def before(self, step: Step, labeller: Labelling) -> None:
        """Ask about the steps that are most novel."""
        self._reused = None
        super().before(step, labeller)

    def priority(self, step: Step, slots: np.ndarray) -> np.ndarray:
        """The distance to the nearest labelled state."""
        here, distances = self._projection(self._observations(step, slots)), np.full(len(slots), np.inf)
        actions = step.expert_action[slots]
        for stored in (self._earlier, self.memory):
            if len(points := stored["points"]):
                closeness = here @ points.T
                closeness -= stored["halves"]
                nearest = closeness.argmax(1)
                apart = np.sqrt(np.square(here - points[nearest]).sum(1))
                closer = apart < distances
                distances[closer], actions[closer] = apart[closer], stored["actions"][nearest[closer]]
        if self.reuse_within is not None:
            close = distances <= self.reuse_within * self._projection.has_unit + 1e-6  # rounding
            if step.action_mask is not None:
                close &= self._actions.allowed(actions, step.action_mask[slots])
            self._reused = slots[close], actions[close]
            distances[close] = -np.inf
        return distances

    def after(self, step: Step, labeller: Labelling) -> None:
        """Keep the newly labelled states, and fill in the reused labels."""
        if len(answered := step.expert_queried.nonzero()[0]):
            room = _MOST_STORED - len(self._earlier["points"])
            new = self._entries(self._projection(self._observations(step, answered)), step.expert_action[answered])
            for name, rows in new.items():
                self.memory[name] = np.concatenate([self.memory[name], rows])[-room:]
        if self._reused:
            slots, actions = self._reused
            labels, labelled = step.expert_action.copy(), step.labelled.copy()
            labels[slots], labelled[slots] = actions, True
            step.expert_action, step.labelled = labels, labelled
