"""A `remote` expert tied to an env: it labels a step with all sub-envs at once, or answers later."""

import functools
import warnings
from concurrent.futures import Future, as_completed

import numpy as np

from imitation_envs.adapters.references import env_objects, first_reached, simulators_of
from imitation_envs.experts.adapters.base import ExpertAdapter, abstains, take_answer
from imitation_envs.experts.base import Answer
from imitation_envs.spaces.types import Flags, Observation

type Question = Future[Answer | None]


class RemoteAdapter(ExpertAdapter):
    """`label` waits for its answers. `submit` does not, and leaves it to the caller to store them."""

    @functools.cached_property
    def may_answer_late(self) -> bool:
        """False, with a warning, if the function can reach the env, which must then stand still until it answers."""
        env = self.adapter.env
        reached = first_reached(self.expert.function, env_objects(env) + simulators_of(env))
        if reached is not None:
            warnings.warn(
                f"the remote expert refers to the live env or a part of it ({type(reached).__name__}), so the env "
                "waits for each answer. To let it play on, give the function all that it needs by expert_obs=",
                stacklevel=2,
            )
        return reached is None

    def submit(self, observation: Observation, mask: Flags | None, where: str) -> Question:
        """Ask about one observation. It waits only while far more questions than `concurrency` are open.

        Args:
            observation: one row of the expert's view, as from `batcher.row`.
            mask: its row of the action mask, if there is one.
            where: names the step in an error, as in "step 12".

        Returns:
            A future of the checked answer: one packed action, None or a row of probabilities, and a weight.
            It gives None if the expert may abstain and does. Cancel it to withdraw a question not yet put.
        """
        masks = None if mask is None else mask[None]

        def check(answer: object) -> Answer | None:
            if self.may_abstain and abstains(answer):
                return None
            return take_answer(self._check(answer, 1, masks, f"at {where} {self.who}"), 0)

        return self.expert.submit(self.adapter.to_env(observation), where, check)

    def _describe_step(self, env_index: int) -> str:
        step = f"step {self.adapter.steps[env_index]} of the episode"
        return step if self.adapter.num_envs == 1 else f"{step} in sub-env {env_index}"

    def _label(self, query_mask: Flags, labels: np.ndarray, answered: Flags) -> None:
        """After a failure no more questions are put, and the answers to those under way are kept."""
        waiting: dict[Question, int] = {}
        errors: list[BaseException] = []

        def keep(question: Question) -> None:
            env_index = waiting.pop(question)
            if question.cancelled():
                return
            if error := question.exception():
                errors.append(error)
                for other in waiting:
                    other.cancel()
            elif answer := question.result():
                self._store(env_index, answer, labels, answered)
                if self.on_answer:
                    self.on_answer()

        try:
            for env_index in np.flatnonzero(query_mask).tolist():
                observation = self.batcher.row(self.observations, env_index)
                mask = None if self.adapter.mask is None else self.adapter.mask[env_index]
                waiting[self.submit(observation, mask, self._describe_step(env_index))] = env_index
                for question in list(filter(Future.done, waiting)):
                    keep(question)
                if errors:
                    break
            for question in as_completed(list(waiting)):
                keep(question)
        finally:  # Ctrl-C does not wait
            for question in waiting:
                question.cancel()
        if errors:
            raise errors[0]
