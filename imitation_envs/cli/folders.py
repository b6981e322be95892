"""A run's folder. By default its name comes from the run's settings, so the same command finds it and no other does."""

import contextlib
import hashlib
import json
import math
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from imitation_envs.cli.output import as_json_text, tell
from imitation_envs.data.dataset import Dataset
from imitation_envs.storage.atomic import held, replacing
from imitation_envs.training.checkpoint.identity import DifferentRun

RUNS = Path("runs")
CHECKPOINT = "checkpoint"
POLICY = "policy.zip"
SB3_MODEL = "sb3-model.zip"
NORMALIZER = "normalizer.npz"
FINE_TUNED = "fine-tuned-"  # and the steps
RELABELLED = "relabelled.zip"
_RECORD = "run.json"
_LOCK = ".lock"
_VERSION = 2  # of the record. Release 0.1 wrote none

type Settings = dict[str, str]
"""The arguments that may not change within a run: the `repr` of each, under the name that it is typed by."""


def as_settings(values: dict[str, Any]) -> Settings:
    """Arguments in the form in which they are stored and compared."""
    return {name: repr(value) for name, value in values.items()}


def stem_of(words: list[str]) -> str:
    """The readable part of a default folder's name."""
    return re.sub(r"[^\w.-]", "_", "-".join(words))


def default_path(words: list[str], settings: Settings, *also: object) -> Path:
    """A folder in `runs`, named by the words and by a digest of all the rest."""
    digest = hashlib.sha256(json.dumps([settings, also], sort_keys=True).encode()).hexdigest()
    return RUNS / f"{stem_of(words)}-{digest[:8]}"


def read_record(folder: Path) -> dict[str, Any]:
    """The settings and history of the run in a folder; empty if there is none."""
    path = folder / _RECORD
    if not path.is_file():
        return {}
    with contextlib.suppress(ValueError):
        record = json.loads(path.read_bytes())
        match record:
            case {"settings": dict(), "history": [] | [*_, {"round": int(), "labels": int()}]}:
                return record
    raise ValueError(f"{path} is damaged, or another program's: choose another --out")


def run_folder_of(source: Path) -> Path | None:
    """The run that a path names, as its folder or as a policy or labels in it; None for any other path."""
    folder = source.parent if source.name in (POLICY, SB3_MODEL, CHECKPOINT, RELABELLED) else source
    if folder.name.startswith(FINE_TUNED) and not (folder / _RECORD).is_file():
        folder = folder.parent
    return folder if os.path.isfile(folder / _RECORD) else None


def remembered(source: Path, option: str) -> str | None:
    """What was typed for an option of the run that a path names."""
    folder = run_folder_of(source)
    with contextlib.suppress(ValueError):  # a damaged record need not keep the policy from playing
        return read_record(folder).get("typed", {}).get(option) if folder else None
    return None


class RunFolder:
    """The folder of a run with these settings, which may already hold a part of it."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path = path
        self.checkpoint = path / CHECKPOINT
        self.settings = settings
        self.stored = read_record(path)
        self._record = dict(self.stored) or {"version": _VERSION, "settings": settings, "history": []}

    @property
    def way_on(self) -> str:
        """What to tell a user whose run has stopped on an error."""
        return f"Once that is mended, go on with --out {shlex.quote(str(self.path))}"

    def has_passed(self, rounds: int | None, max_labels: int | None) -> bool:
        """Whether the run in it has gone further than these limits allow."""
        if not self.stored.get("history"):
            return False
        latest = self.stored["history"][-1]
        labels = min(latest["labels"], self.stored.get("max_labels") or math.inf)
        too_many_labels = max_labels is not None and labels > max_labels
        too_many_rounds = rounds is not None and latest["round"] >= max(rounds, 1)
        return too_many_labels or too_many_rounds or (rounds == 0 and latest.get("steps", 0) > 0)

    def write(self, **entries: Any) -> None:
        """Add to the folder's record."""
        self._record |= entries
        with replacing(self.path / _RECORD) as file:
            file.write(as_json_text(self._record).encode())

    @contextlib.contextmanager
    def opened(self, dataset: Dataset) -> Iterator[None]:
        """Hold the folder. If a new run ends before its first label, nothing is left to be in the way of the next."""
        self.refuse_another_run()
        lock = held(self.path / _LOCK)
        is_new, labels_before = not self.checkpoint.exists(), len(dataset)

        def is_empty() -> bool:
            has_results = any((self.path / name).exists() for name in (POLICY, RELABELLED))
            return is_new and len(dataset) == labels_before and not has_results

        try:
            with lock:
                if not is_new:
                    tell(f"Going on from {self.path}")
                self.write()
                yield
        except KeyboardInterrupt:
            if not is_empty():
                tell(f"Stopped. {self._labels_on_disk(dataset)}. The same command goes on from there")
            raise
        except DifferentRun:
            raise
        except Exception as error:
            if not is_empty():
                error.add_note(f"{self._labels_on_disk(dataset)}. {self.way_on}")
            raise
        finally:
            if is_empty():
                self._remove()

    def _labels_on_disk(self, dataset: Dataset) -> str:
        """How many of the dataset's labels can be read back, and how many cannot."""
        try:
            saved = len(Dataset.load(self.checkpoint))
        except OSError, ValueError:
            return f"No labels could be read back from {self.path}"
        words = f"{saved:,} labels are saved in {self.path}"
        lost = len(dataset) - saved
        return f"{words}, and the last {lost:,} were not saved" if lost > 0 else words

    def refuse_another_run(self) -> None:
        """Raise if the folder holds a run with other settings, or files that no run wrote."""
        if not self.stored and (self.checkpoint.exists() or (self.path / POLICY).exists()):
            raise ValueError(f"{self.path} holds files that this command did not write: choose another --out")
        ours, theirs = self.settings, self.stored.get("settings", self.settings)
        for name in ours | theirs:
            if theirs.get(name) != ours.get(name):
                raise ValueError(
                    f"{self.path} holds a run whose {name} is {theirs.get(name)}, not {ours.get(name)}. Choose "
                    f"another --out, or leave it out; --demonstrations {self.path} starts a new run from its labels"
                )

    def _remove(self) -> None:
        shutil.rmtree(self.checkpoint, ignore_errors=True)
        with contextlib.suppress(OSError):  # it holds files of the user's
            for name in (_RECORD, _LOCK):
                (self.path / name).unlink(missing_ok=True)
            self.path.rmdir()
