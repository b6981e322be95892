"""The `NormalizeObservation` statistics in a run's folder, which its policy and its labels need wherever they go."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.layers import AnyEnv
from imitation_envs.cli.folders import NORMALIZER, run_folder_of
from imitation_envs.storage.atomic import replacing

type Statistics = dict[str, np.ndarray]
"""An adapter's `normalizer_state`. It is empty where nothing is normalised."""


def save_statistics(env: AnyEnv, folder: Path) -> None:
    """Write those of the env, if it has any."""
    if statistics := adapt_env(env).normalizer_state():
        with replacing(folder / NORMALIZER) as file:
            np.savez(file, allow_pickle=False, **statistics)


def statistics_file(source: str | Path) -> Path | None:
    """That of the run which a path names, if there is one."""
    folder = run_folder_of(Path(source))
    return folder / NORMALIZER if folder and (folder / NORMALIZER).is_file() else None


def read_statistics(sources: Iterable[str | Path | None]) -> Statistics:
    """Those of the runs that these experts, policies or demonstrations come from. They must agree."""
    files = [file for source in sources if source and (file := statistics_file(source))]
    if not files:
        return {}
    first, *others = map(_read, files)
    for file, other in zip(files[1:], others):
        if not _agree(first, other):
            raise ValueError(
                f"the runs in {files[0].parent} and {file.parent} normalised observations with different statistics, "
                "and one env cannot show both"
            )
    return first


def give_statistics(env: AnyEnv, statistics: Statistics) -> None:
    """Make the env normalise as a run's did."""
    if not statistics:
        return
    adapter = adapt_env(env)
    if adapter.normalizer_state().keys() != statistics.keys():
        raise ValueError("the run's env had other NormalizeObservation wrappers than this one: name the same env")
    adapter.load_normalizer_state(statistics)


def _read(file: Path) -> Statistics:
    with np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


def _agree(first: Statistics, second: Statistics) -> bool:
    """By their first sub-envs, as the runs may differ in width."""
    return first.keys() == second.keys() and all(np.array_equal(first[name][0], second[name][0]) for name in first)
