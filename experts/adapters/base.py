"""An expert of any kind, tied to an env and answering for a batch of its sub-envs."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.experts.adapters.answers import check_allowed, check_answers
from imitation_envs.experts.base import Answer, AnyExpert
from imitation_envs.learning.player import PolicyPlayer
from imitation_envs.learning.policy import Inputs, Policy
from imitation_envs.spaces.clipping import Clipping
from imitation_envs.spaces.compatibility import check_spaces
from imitation_envs.spaces.flags import any_set
from imitation_envs.spaces.key_order import reordered_masks
from imitation_envs.spaces.nested import take
from imitation_envs.spaces.types import Batch, Flags, Index


class ExpertAdapter(ABC):
    """Asks one expert about the step that an env adapter stands at, and checks what it answers.

    Args:
        expert: the expert itself, with no `named` or `with_probabilities` round it.
        adapter: the env.
        as_policy: whether it stands in for a learner, as under `evaluate`. It then sees the learner's view, and
            may choose what the mask forbids.

    Attributes:
        name: the name by which the user vouches for it, if any.
        weights: the latest `label`'s weight for each sub-env, or None if all are 1.
        probabilities: the latest `label`'s, laid out as scores, with NaN in rows that have none; or None.
    """

    may_abstain = False  # whether None is an answer; otherwise it is more likely a missing `return`
    remembers = False  # whether its answers depend on earlier steps
    reads_env = False  # whether it needs more than the observation
    has_probabilities = False  # whether it is a model that can tell them
    wants_probabilities = False
    name: str | None = None
    on_answer: Callable[[], None] | None = None  # called after each answer that comes singly

    def __init__(self, expert: AnyExpert, adapter: EnvAdapter, as_policy: bool = False) -> None:
        self.expert = expert
        self.adapter = adapter
        self.as_policy = as_policy
        self.observation_space = adapter.observation_space if as_policy else adapter.expert_space
        self.action_space = adapter.action_space
        self.batcher = adapter.batcher if as_policy else adapter.expert_batcher
        self.who = "the policy chose" if as_policy else "the expert answered"  # how an error about an answer begins
        self.clipping = Clipping(self.who)
        self._clipped_before = 0
        self.weights: np.ndarray | None = None
        self.probabilities: np.ndarray | None = None

    @property
    def needs_env(self) -> bool:
        """Whether an observation alone is not enough for a label."""
        return self.reads_env or self.remembers

    @property
    def clipped(self) -> int:
        """How many of its answers lay beyond a `Box`'s bounds."""
        return self.clipping.count

    @property
    def observations(self) -> Batch:
        """What it sees of the present step."""
        return self.adapter.obs if self.as_policy else self.adapter.expert_obs

    def label(self, query_mask: Flags, labels: np.ndarray, answered: Flags) -> None:
        """Answer for the sub-envs in `query_mask`, into the packed `labels`, and mark them in `answered`.

        It writes in place so that answers which came before an error are not lost. An expert that `remembers`
        needs this call on every step, even with nothing to answer.
        """
        self.weights = self.probabilities = None
        self._label(query_mask, labels, answered)

    @abstractmethod
    def _label(self, query_mask: Flags, labels: np.ndarray, answered: Flags) -> None: ...

    def observe(self, executed: np.ndarray) -> None:  # noqa: B027
        """Hear the packed actions that are about to be played. It follows `label` on every step."""

    def newly_clipped(self) -> int:
        """How many answers have been clipped since this was last called."""
        before, self._clipped_before = self._clipped_before, self.clipped
        return self._clipped_before - before

    def unchanging_parts(self) -> list[object]:
        """What a copy of this adapter may share with it, since no memory lies there."""
        return [self.expert]

    def _keep_one(self, env_index: int, answer: object, labels: np.ndarray, answered: Flags) -> None:
        if self.may_abstain and abstains(answer):
            return
        if self.adapter.mask is None and not isinstance(answer, Answer):  # the usual case, and the quickest
            labels[env_index] = self.adapter.actions.check_one(answer, self.who, self.clipping)
            answered[env_index] = True
        else:
            self._keep_many(np.array([env_index]), answer, labels, answered)
        if self.on_answer:
            self.on_answer()

    def _keep_many(self, env_indices: np.ndarray, answers: object, labels: np.ndarray, answered: Flags) -> None:
        actions, mask, count = self.adapter.actions, self.adapter.mask, len(env_indices)
        rows = slice(None) if count == len(labels) else env_indices  # a slice is quicker
        if isinstance(answers, Answer):
            checked = self._check(answers, count, None if mask is None else mask[rows], self.who)
            self._store(rows, checked, labels, answered)
            return
        packed = actions.check_many(answers, count, self.who, self.clipping)
        if mask is not None and not self.as_policy:
            check_allowed(actions, packed, mask[rows], self.who)
        labels[rows], answered[rows] = packed, True

    def _check(self, answers: object, count: int, mask: Flags | None, who: str) -> Answer:
        return check_answers(self.adapter.actions, answers, count, None if self.as_policy else mask, who, self.clipping)

    def _store(self, where: Index | int, checked: Answer, labels: np.ndarray, answered: Flags) -> None:
        labels[where] = checked.action
        if any_set(np.not_equal(checked.weight, 1)):
            if self.weights is None:
                self.weights = np.ones(len(labels), np.float32)
            self.weights[where] = checked.weight
        if checked.probabilities is not None:
            if self.probabilities is None:
                self.probabilities = np.full((len(labels), self.adapter.actions.score_width), np.nan, np.float32)
            self.probabilities[where] = checked.probabilities
        answered[where] = True


def abstains(answer: object) -> bool:
    """Whether an answer holds no action."""
    return (answer.action if isinstance(answer, Answer) else answer) is None


def take_answer(checked: Answer, rows: Index | int) -> Answer:
    """Some rows, or one row, of a checked batch of answers."""
    probabilities = None if checked.probabilities is None else checked.probabilities[rows]
    return Answer(checked.action[rows], probabilities, np.asarray(checked.weight)[rows])


class MissingExpert(ExpertAdapter):
    """Stands where there is no expert, which is enough to learn from recordings."""

    def _label(self, query_mask: Flags, labels: np.ndarray, answered: Flags) -> None:
        if query_mask.any():
            raise ValueError(
                f"a label is needed, but {self.adapter.env} has no built-in oracle: pass expert=, such as a function "
                "of one observation. To learn from recordings alone, use behavior_cloning(env, rounds=0)"
            )


class FunctionAdapter(ExpertAdapter):
    """A function of one observation."""

    def _label(self, query_mask: Flags, labels: np.ndarray, answered: Flags) -> None:
        adapter = self.adapter
        observations = self.observations if adapter.has_views else adapter.obs
        for env_index, asked in enumerate(query_mask.tolist()):
            if asked:
                observation = adapter.to_env(self.batcher.row(observations, env_index))
                self._keep_one(env_index, self.expert(observation), labels, answered)


class TableAdapter(ExpertAdapter):
    """A mapping or an array, in which the observation is looked up."""

    def _label(self, query_mask: Flags, labels: np.ndarray, answered: Flags) -> None:
        for env_index in query_mask.nonzero()[0].tolist():
            answer = self.expert[self.batcher.row(self.observations, env_index)]
            self._keep_one(env_index, answer, labels, answered)


class BatchAdapter(ExpertAdapter):
    """An expert that answers for many sub-envs in one call."""

    def answer(self, env_indices: np.ndarray) -> object:
        """The expert's unchecked answers for these sub-envs."""
        return self.expert(self.adapter.to_env(take(self.observations, env_indices)))

    def _label(self, query_mask: Flags, labels: np.ndarray, answered: Flags) -> None:
        env_indices = query_mask.nonzero()[0]
        if not len(env_indices):
            if self.remembers:
                self.answer(env_indices)
            return
        answers = self.answer(env_indices)
        if len(query_mask) == 1 and isinstance(answers, np.ndarray) and answers.shape[:1] == (1,):
            self._keep_one(0, answers[0], labels, answered)  # checking one is quicker
        elif isinstance(answers, list) and len(answers) == len(env_indices) and self._come_singly(answers):
            for env_index, answer in zip(env_indices.tolist(), answers):
                self._keep_one(env_index, answer, labels, answered)
        else:
            self._keep_many(env_indices, answers, labels, answered)

    def _come_singly(self, answers: list[object]) -> bool:
        return self.may_abstain or any(isinstance(answer, Answer) for answer in answers)


class PolicyAdapter(BatchAdapter):
    """A `Policy`, with a memory for each sub-env. It obeys the action mask itself."""

    def __init__(self, expert: AnyExpert, adapter: EnvAdapter, as_policy: bool = False) -> None:
        super().__init__(expert, adapter, as_policy)
        self.player = PolicyPlayer(self._policy(), adapter.num_envs)
        self.remembers = self.player.remembers

    def _policy(self) -> Policy:
        check_spaces("policy", self.expert, self)
        return self.expert

    def unchanging_parts(self) -> list[object]:
        """The policy, unless it keeps a memory in its own attributes."""
        return [self.expert] if self.player.policy is self.expert else []

    def answer(self, env_indices: np.ndarray) -> object:
        """The policy's packed actions for these sub-envs."""
        adapter = self.adapter
        mask = adapter.mask
        if mask is not None:
            mask = reordered_masks(mask, adapter.actions, self.player.policy.actions)
        inputs = Inputs(self.observations, adapter.steps, adapter.rng, mask)
        if self.remembers:
            return take(np.asarray(self.player.act(inputs)), env_indices)
        return self.player.act(inputs.take(env_indices))
