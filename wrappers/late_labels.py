"""Labels that arrive after their step, so that the env need not wait for a remote expert."""

from concurrent import futures

import numpy as np

from imitation_envs.data.recorder import Recorder
from imitation_envs.data.step import Step
from imitation_envs.experts.adapters.remote import RemoteAdapter
from imitation_envs.spaces.types import Batch, Flags


class LateLabels:
    """Sends questions off, and stores each answer with its own step once it is there."""

    def __init__(self, expert_adapter: RemoteAdapter, recorder: Recorder) -> None:
        self._expert_adapter = expert_adapter
        self._recorder = recorder
        self.failed = False  # whether some question has run out of retries

    def ask(self, step: Step, where: Flags) -> None:
        """Ask about these sub-envs of the step that the env is at."""
        adapter = self._expert_adapter.adapter
        step.late = {}
        for index in np.flatnonzero(where).tolist():
            name = f"step {adapter.steps[index]} of an episode in env {index}, in round {step.round}"
            step.late[index] = self._submit(adapter.expert_obs, adapter.mask, index, name)

    def ask_again(self, rows: list[int]) -> None:
        """Ask about stored steps whose answers an earlier call did not get."""
        dataset = self._recorder.dataset
        for row in rows:
            masks = dataset.steps.read("action_mask", [row]) if "action_mask" in dataset.steps else None
            self._recorder.late[row] = self._submit(dataset.expert_view([row]), masks, 0, f"step {row} of the dataset")

    def _submit(self, observations: Batch, masks: np.ndarray | None, index: int, name: str) -> futures.Future:
        observation = self._expert_adapter.adapter.expert_batcher.row(observations, index)
        answer = self._expert_adapter.submit(observation, None if masks is None else masks[index], name)
        answer.add_done_callback(self._note_failure)
        return answer

    def _note_failure(self, answer: futures.Future) -> None:
        if not answer.cancelled() and answer.exception() is not None:
            self.failed = True

    @property
    def owed(self) -> list[int]:
        """The steps that have been asked about, and whose answer is not stored."""
        self._recorder.flush()
        return sorted(self._recorder.late)

    def wait(self, seconds: float | None) -> bool:
        """Store the answers that come within this time, and say whether that was all. Raise if one has failed."""
        self._recorder.flush()
        futures.wait(self._recorder.late.values(), seconds, futures.FIRST_EXCEPTION)
        self._store()
        for row in self.owed:
            if self._recorder.late[row].done():
                self._recorder.late[row].result()
        return not self._recorder.late

    def stop(self) -> None:
        """Take back the questions that have not gone out, and store the answers to those that have."""
        self._recorder.flush()
        try:
            futures.wait([answer for answer in self._recorder.late.values() if not answer.cancel()])
        finally:
            self._store()

    def _store(self) -> None:
        dataset, waiting = self._recorder.dataset, self._recorder.late
        for row in self.owed:
            future = waiting[row]
            if not future.done() or future.cancelled() or future.exception() is not None:
                continue
            answer, extra = future.result(), {}
            if answer.weight != 1:
                extra["weight"] = answer.weight
            if answer.probabilities is not None:
                extra["probabilities"] = answer.probabilities
            dataset.add_labels([row], np.array([answer.action], dataset.actions.dtype), **extra)
            del waiting[row]
