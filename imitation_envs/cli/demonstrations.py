"""Turning what `--demonstrations` names into a dataset."""

import functools
import hashlib
import operator
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.cli.folders import CHECKPOINT
from imitation_envs.cli.values import settings_of
from imitation_envs.data.dataset import Dataset
from imitation_envs.data.examples import Examples
from imitation_envs.spaces.nested import split

_MINARI_ID = re.compile(r"[-\w/]+-v\d+")
_BLOCK = 1024  # labels that are read at a time


def load_dataset(source: str, **keywords: Any) -> Dataset:
    """A run's folder, anything that `Dataset.load` reads, or the id of a local Minari dataset."""
    path = Path(source, CHECKPOINT) if Path(source, CHECKPOINT).is_dir() else Path(source)
    if path.exists():
        return Dataset.load(path, **keywords)
    if not _MINARI_ID.fullmatch(source):
        raise ValueError(f"there is no file or folder {source}, and a Minari id would end in a version, as -v0")
    return Dataset.from_minari(source)


def load_all(sources: Sequence[str] | None, read: Sequence[str] | None, adapter: EnvAdapter) -> Dataset | None:
    """`--demonstrations`, read as `--read` says, as one dataset in the env's spaces. None if there are none."""
    keywords = settings_of(read)
    for key, value in keywords.items():
        if isinstance(value, str) and "," in value[1:]:  # names of columns, which need not be Python's kind of name
            keywords[key] = [name.strip() for name in value.strip("[]").split(",")]
    datasets = []
    for source in sources or ():
        dataset = load_dataset(source, **keywords)
        if not len(dataset):
            raise ValueError(f"{source} holds no labels")
        try:
            dataset = dataset.in_views_of(adapter)
        except ValueError as error:
            raise ValueError(f"{source}: {error}") from error
        datasets.append(dataset)
    return functools.reduce(operator.add, datasets) if datasets else None


def describe(dataset: Dataset | None, labels: int | None = None) -> str | None:
    """Words that tell a dataset's first `labels` from any others, however they are stored. By default, all."""
    if dataset is None:
        return None
    examples, digest = Examples(dataset), hashlib.sha256()
    labels = len(examples) if labels is None else min(labels, len(examples))
    for start in range(0, labels, _BLOCK):
        block = slice(start, min(start + _BLOCK, labels))
        observations = split(examples.observation_space, examples.observations(block))
        for array in [*observations, *split(examples.action_space, examples.actions(block))]:
            digest.update(np.ascontiguousarray(array).data)
    return f"{labels:,} labels with digest {digest.hexdigest()[:8]}"
