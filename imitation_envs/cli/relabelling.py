"""`--relabel`. The new labels are kept in the run's folder as they come, so that none is asked for twice."""

import shlex
import time

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.cli.folders import RELABELLED, RunFolder
from imitation_envs.cli.views import Views
from imitation_envs.data.dataset import Dataset
from imitation_envs.data.relabelling import ask_about_unlabelled, without_labels
from imitation_envs.experts.adapters.kinds import adapt_expert
from imitation_envs.experts.base import AnyExpert
from imitation_envs.experts.relabel import StoredLabeller
from imitation_envs.training.checkpoint import identity

_SAVE_EVERY = 30  # seconds


def relabelled(recordings: Dataset, expert: AnyExpert, env: gym.Env, views: Views, folder: RunFolder) -> Dataset:
    """The recordings with the expert's label on every step.

    Raises:
        DifferentRun: if the folder has labels that another expert gave.
    """
    adapter, file = views.adapt(env), folder.path / RELABELLED
    labeller = StoredLabeller(expert, adapter.expert_space, adapter.action_space, adapter)
    fingerprint = identity.fingerprint(identity.innermost(adapt_expert(expert, adapter).expert))
    dataset = Dataset.load(file) if file.exists() else without_labels(recordings)
    if fingerprint != folder.stored.get("relabelled_by"):
        _check_same_answers(dataset, expert, adapter)
    if len(dataset) == dataset.steps.size:
        return dataset
    if labeller.remembers:  # it cannot begin in the middle of an episode
        dataset = without_labels(recordings)

    def save() -> float:
        folder.write(relabelled_by=fingerprint)
        dataset.save(file)
        return time.monotonic()

    saved_at = time.monotonic()
    try:
        for answers in ask_about_unlabelled(dataset, labeller):
            dataset.add_labels(answers.rows, answers.actions, **answers.extras())
            if time.monotonic() > saved_at + _SAVE_EVERY:
                saved_at = save()
    except Exception as error:
        if len(dataset):
            way_on = f"Once that is mended, go on with --out {shlex.quote(str(folder.path))}"
            error.add_note(f"{len(dataset):,} labels are saved in {folder.path}. {way_on}")
        raise
    finally:
        if len(dataset):
            save()
    return Dataset.load(file)


def _check_same_answers(dataset: Dataset, expert: AnyExpert, adapter: EnvAdapter) -> None:
    """As for a checkpoint: an expert that has changed goes on if it gives the stored answers, or is vouched for."""
    expert_adapter = adapt_expert(expert, adapter)
    if expert_adapter.name is None and not identity.replay_expert(expert_adapter, dataset, np.arange(len(dataset))):
        raise identity.DifferentRun("its expert is another, and does not give the answers that --relabel stored")
