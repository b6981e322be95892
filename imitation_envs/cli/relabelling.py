"""`--relabel`. The new labels are kept in the run's folder as they come, so that none is asked for twice."""

import time

import gymnasium as gym
import numpy as np

from imitation_envs.cli.folders import RELABELLED, RunFolder
from imitation_envs.cli.views import Views
from imitation_envs.data.copying import without_labels
from imitation_envs.data.dataset import Dataset
from imitation_envs.data.relabelling import ask_about
from imitation_envs.experts.adapters.base import ExpertAdapter
from imitation_envs.experts.adapters.kinds import adapt_expert
from imitation_envs.experts.base import AnyExpert
from imitation_envs.experts.relabel import StoredLabeller
from imitation_envs.training.checkpoint import identity

_SAVE_EVERY = 5  # seconds, at least
_SAVING_SHARE = 0.1  # of the time, at most

type _Mark = dict[str, str | None]
"""What an expert is known by: the `name` that the user vouches with, and a digest of its `content`."""


def relabelled(recordings: Dataset, expert: AnyExpert, env: gym.Env, views: Views, folder: RunFolder) -> Dataset:
    """The recordings with the expert's label on every step.

    Raises:
        DifferentRun: if the folder has labels that another expert gave.
    """
    adapter, file = views.adapt(env), folder.path / RELABELLED
    labeller = StoredLabeller(expert, adapter.expert_space, adapter.action_space, adapter, in_small_blocks=True)
    expert_adapter = adapt_expert(expert, adapter)
    mark = {"name": expert_adapter.name, "content": identity.fingerprint(identity.innermost(expert_adapter.expert))}
    if file.exists():
        dataset = Dataset.load(file)
        _check_same_expert(folder.stored.get("relabelled_by", mark), mark, expert_adapter, dataset)
    else:
        dataset = without_labels(recordings)
    if len(dataset) == dataset.steps.size:
        return dataset
    if labeller.remembers:  # it cannot begin in the middle of an episode
        dataset = without_labels(recordings)

    def save() -> float:
        """Returns when the next save is due."""
        began = time.monotonic()
        folder.write(relabelled_by=mark)
        dataset.save(file)
        return began + max(_SAVE_EVERY, (time.monotonic() - began) / _SAVING_SHARE)

    unlabelled = np.setdiff1d(np.arange(dataset.steps.size), dataset.labels["step"])
    due = time.monotonic() + _SAVE_EVERY
    try:
        for answers in ask_about(dataset, unlabelled, labeller):
            dataset.add_labels(answers.rows, answers.actions, **answers.extras())
            if time.monotonic() > due:
                due = save()
    except Exception as error:
        if len(dataset):
            error.add_note(f"{len(dataset):,} labels are saved in {folder.path}. {folder.way_on}")
        raise
    finally:
        if len(dataset):
            save()
    return Dataset.load(file)


def _check_same_expert(stored: _Mark, current: _Mark, expert_adapter: ExpertAdapter, dataset: Dataset) -> None:
    """As for a checkpoint: an expert that has changed goes on if it is vouched for, or gives the stored answers."""
    if current["name"] and stored["name"]:
        is_same = current["name"] == stored["name"]
    else:
        is_same = bool(current["name"]) or current["content"] == stored["content"]
        is_same = is_same or bool(identity.replay_expert(expert_adapter, dataset, np.arange(len(dataset))))
    if not is_same:
        raise identity.DifferentRun("its expert is another than the one whose answers --relabel has stored")
