"""Finding the folder that the same command made under release 0.1, whose defaults and digests were others."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from gymnasium import Space, spaces

from imitation_envs.cli import demonstrations, folders
from imitation_envs.cli.folders import RunFolder, Settings
from imitation_envs.cli.learners import WIDE
from imitation_envs.data.dataset import Dataset
from imitation_envs.spaces.nested import is_image, leaves

STEPS_PER_ROUND = 1000  # unless another number was typed
_RECORDINGS = "--demonstrations"


def default_learner(observation_space: Space) -> str:
    """The learner that the release took when none was typed."""
    is_wide = any(map(is_image, leaves(observation_space))) or spaces.flatdim(observation_space) >= WIDE
    return "linear" if is_wide else "mlp"


def find_folders(
    words: list[str], settings: Settings, out: Path | None, default_paths: Callable[[Settings], Collection[Path]]
) -> Iterator[RunFolder]:
    """The release's folders with these settings: `out`, or those that lie where their settings would put them."""
    for path in [out] if out else sorted(folders.RUNS.glob(f"{folders.stem_of(words)}-*")):
        try:
            record = folders.read_record(path)
            is_match = record and "version" not in record and _is_same(record["settings"], settings, path)
        except ValueError:  # it is damaged, which is told later if it is the folder that the command needs
            continue
        if is_match and (out or path in default_paths(record["settings"])):
            yield RunFolder(path, record["settings"])


def starting_labels(folder: RunFolder, recordings: Dataset | None) -> Dataset | None:
    """What a run starts from. The release read no episodes from an .npz, so its runs keep their own copy."""
    if recordings is not None and folder.stored and "version" not in folder.stored:
        return demonstrations.load_dataset(str(folder.path))
    return recordings


def _is_same(stored: Settings, settings: Settings, folder: Path) -> bool:
    """The release's digest of demonstrations depended on their storage, so the run's first labels stand in for it."""
    if stored.get(_RECORDINGS, "None") == "None" or stored | {_RECORDINGS: ""} != settings | {_RECORDINGS: ""}:
        return stored == settings
    count = int(stored[_RECORDINGS].strip("'").split()[0].replace(",", ""))
    first_labels = demonstrations.describe(demonstrations.load_dataset(str(folder)), count)
    return repr(first_labels) == settings[_RECORDINGS]
