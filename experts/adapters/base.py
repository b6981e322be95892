"""An expert of any kind, tied to an env and answering for a batch of its slots."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.spaces.compatibility import check_spaces
from imitation_envs.spaces.nested import take


class ExpertAdapter(ABC):
    may_abstain = False  # whether None is an answer; otherwise it is more likely a missing `return`
    remembers = False  # whether its answers depend on earlier steps
    on_answer: Callable[[], None] | None = None  # called after each answer that comes singly
    who = "the expert answered"  # how an error about an answer begins

    def __init__(self, expert: Any, adapter: EnvAdapter) -> None:
        self.expert = expert
        self.adapter = adapter

    @abstractmethod
    def label(self, ask: np.ndarray, labels: np.ndarray, answered: np.ndarray) -> None:
        """Answer for the masked slots of the stepper's current step, into `labels`, and mark them in `answered`.

        It writes in place so that answers which came before an error are not lost.
        """

    def observe(self, executed: np.ndarray) -> None:  # noqa: B027
        """Hear the actions about to be played. It follows `label` on every step."""

    def _keep(self, slot: int, answer: Any, labels: np.ndarray, answered: np.ndarray) -> None:
        if answer is not None or not self.may_abstain:
            labels[slot] = self.adapter.actions.check_one(answer, self.who)
            answered[slot] = True
            if self.on_answer:
                self.on_answer()


class FunctionAdapter(ExpertAdapter):
    def __init__(self, expert: Any, adapter: EnvAdapter) -> None:
        super().__init__(expert, adapter)
        self._function = expert

    def label(self, ask: np.ndarray, labels: np.ndarray, answered: np.ndarray) -> None:
        for slot, asked in enumerate(ask.tolist()):
            if asked:
                self._keep(slot, self._function(self.adapter.batcher.row(self.adapter.obs, slot)), labels, answered)


class TableAdapter(FunctionAdapter):
    def __init__(self, expert: Any, adapter: EnvAdapter) -> None:
        super().__init__(expert, adapter)
        self._function = expert.__getitem__


class BatchAdapter(ExpertAdapter):
    def answer(self, slots: np.ndarray) -> Any:
        return self.expert(take(self.adapter.obs, slots))

    def label(self, ask: np.ndarray, labels: np.ndarray, answered: np.ndarray) -> None:
        slots = ask.nonzero()[0]
        if not len(slots):
            return
        answers = self.answer(slots)
        if len(slots) == len(ask) == 1 and isinstance(answers, np.ndarray) and answers.shape[:1] == (1,):
            self._keep(0, answers[0], labels, answered)
        elif self.may_abstain and isinstance(answers, list) and len(answers) == len(slots):
            for slot, answer in zip(slots.tolist(), answers):
                self._keep(slot, answer, labels, answered)
        else:
            labels[slots] = self.adapter.actions.check_many(answers, len(slots), self.who)
            answered |= ask


class PolicyAdapter(BatchAdapter):
    def __init__(self, expert: Any, adapter: EnvAdapter) -> None:
        super().__init__(expert, adapter)
        check_spaces("policy", expert, adapter)

    def answer(self, slots: np.ndarray) -> Any:
        return self.expert.decide(take(self.adapter.obs, slots), self.adapter.steps[slots], self.adapter.rng)
