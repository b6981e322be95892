"""Episodes as other tools record them, and a dataset made of those."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike

from imitation_envs.data.formats.limits import check_size
from imitation_envs.data.recordings import arrays_in, as_batch, as_numbers, count_rows, space_of
from imitation_envs.data.tables import NO_ENV, Tables
from imitation_envs.spaces.nested import leaves, paths, take
from imitation_envs.spaces.types import Batch


@dataclass
class Recording:
    """T steps in a row. Each action stands beside the observation that it was chosen from."""

    observations: Batch  # T of them
    actions: Batch
    rewards: np.ndarray | None = None
    last_observation: Batch | None = None  # a batch of one. If the file has none, the one before stands in
    terminated: bool = False
    truncated: bool = False
    is_episode: bool = True  # False for loose labels, of which nobody knows where an episode began


def dataset_of[Made: Tables](recordings: Iterable[Recording], kind: type[Made]) -> Made:
    """Every action becomes a label. The spaces are guessed from the first recording, until an env tells them."""
    dataset = None
    for number, recording in enumerate(recordings):
        try:
            recording.actions = as_batch(recording.actions, "actions")
            recording.observations = as_batch(recording.observations, "observations")
            if dataset is None:
                dataset = kind(space_of(recording.observations), space_of(recording.actions))
                dataset.guessed = True
            _check_alike("observations", dataset.observation_space, recording.observations)
            _check_alike("actions", dataset.action_space, recording.actions)
            append_recording(dataset, recording)
        except ValueError as error:
            if not recording.is_episode:
                raise
            raise ValueError(f"in episode {number}, {error}") from error
    if dataset is None:
        raise ValueError("it holds no steps")
    return dataset


def append_recording(dataset: Tables, recording: Recording) -> None:
    """Add steps that are arrays in the dataset's spaces. Recorded episodes follow one another in the first sub-env."""
    observations, actions = recording.observations, recording.actions
    count = count_rows(actions)
    for name, batch in {"observations": observations, "rows in one part of the actions": actions}.items():
        for array in arrays_in(batch):
            if len(array) != count:
                raise ValueError(f"there are {len(array)} {name} but {count} actions")
    rewards = np.zeros(count) if recording.rewards is None else as_numbers(recording.rewards, "rewards")
    if rewards.size != count:
        raise ValueError(f"there are {rewards.size} rewards but {count} actions")
    if dataset.steps.size:  # the first is in memory already
        check_size("it", (dataset.steps.size + count) * dataset.steps.row_bytes)

    labels = dataset.actions.check_many(actions, count, "the actions include")
    rows: dict[str, ArrayLike] = {
        "expert_action": labels,
        "executed_action": labels,
        "reward": rewards.ravel(),
        "round": 0,
    }
    rows |= {"labelled": True, "expert_queried": True, "expert_acted": True}
    rows["env_index"] = 0 if recording.is_episode else NO_ENV
    dataset.append_joined({**dataset.codec.pack(observations), **rows}, count)
    if recording.is_episode:
        dataset.env_count = 1
        last = take(observations, slice(-1, None)) if recording.last_observation is None else recording.last_observation
        end: dict[str, ArrayLike] = {"terminated": recording.terminated, "truncated": recording.truncated}
        dataset.ends.append({**dataset.codec.pack(last), **end, "row": dataset.steps.size - 1}, 1)


def _check_alike(name: str, space: Space, batch: Batch) -> None:
    """Whole numbers may follow fractions, but no fraction may be lost."""
    found = space_of(batch)
    if paths(found) == paths(space):
        pairs = list(zip(leaves(found), leaves(space)))
        if all(new.shape == old.shape and (old.dtype.kind == "f" or new.dtype == old.dtype) for new, old in pairs):
            return
    raise ValueError(f"the {name} are in {found}, but those before were in {space}")
