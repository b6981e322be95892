"""A run's folder. By default its name comes from the run's settings, so the same command finds it and no other does."""

import contextlib
import hashlib
import json
import math
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from imitation_envs.cli.output import as_json_text, tell
from imitation_envs.storage.atomic import held, replacing

RUNS = Path("runs")
CHECKPOINT, POLICY, _RECORD = "checkpoint", "policy.zip", "run.json"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def _read_record(path: Path) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        match record := json.loads(path.read_bytes()):
            case {"settings": dict(), "history": [] | [*_, {"round": int(), "labels": int()}]}:
                return record
    raise ValueError(f"{path} is damaged, or another program's: choose another --out")


class RunFolder:
    """`settings` are the arguments that may not change within a run, under the names that they are typed by."""

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path, self.checkpoint = path, path / CHECKPOINT
        self.record: dict[str, Any] = {"settings": {name: repr(value) for name, value in settings.items()}}
        self.stored: dict[str, Any] = {}
        if (path / _RECORD).is_file():
            self.stored = _read_record(path / _RECORD)

    @classmethod
    def named(cls, words: list[str], settings: dict[str, Any], *also: Any) -> RunFolder:
        name = "-".join([*words, digest([{name: repr(value) for name, value in settings.items()}, also])])
        return cls(RUNS / re.sub(r"[^\w.-]", "_", name), settings)

    def has_passed(self, rounds: int | None, max_labels: int | None) -> bool:
        """Whether the run in it has gone further than these limits allow."""
        history, budget = self.stored.get("history") or [{"labels": 0}], self.stored.get("max_labels") or math.inf
        too_many_labels = max_labels is not None and max_labels < min(budget, history[-1]["labels"])
        return too_many_labels or (rounds is not None and rounds <= history[-1].get("round", -1))

    def write(self, **entries: Any) -> None:
        self.record |= entries
        with replacing(self.path / _RECORD) as file:
            file.write(as_json_text({"history": []} | self.stored | self.record).encode())

    @contextlib.contextmanager
    def opened(self, dataset: Any) -> Iterator[None]:
        """Hold the folder. If a new run ends before its first label, nothing is left to be in the way of the next."""
        self._refuse_another_run()
        lock = held(self.path / ".lock")
        is_new, labels = not self.checkpoint.exists(), len(dataset)

        def is_empty() -> bool:
            return is_new and len(dataset) == labels and not (self.path / POLICY).exists()

        try:
            with lock:
                if not is_new:
                    tell(f"Going on from {self.path}")
                self.write()
                yield
        except KeyboardInterrupt:
            if not is_empty():
                tell(f"Stopped. The labels so far are in {self.path}, and the same command goes on from there")
            raise
        except Exception as error:
            if not is_empty():
                error.add_note(f"(The labels so far are kept. Once that is mended, go on with --out {self.path})")
            raise
        finally:
            if is_empty():
                self._remove()

    def _refuse_another_run(self) -> None:
        if not self.stored and (self.checkpoint.exists() or (self.path / POLICY).exists()):
            raise ValueError(f"{self.path} holds files that this command did not write: choose another --out")
        ours, theirs = self.record["settings"], self.stored.get("settings", self.record["settings"])
        for name in ours | theirs:
            if theirs.get(name) != ours.get(name):
                raise ValueError(
                    f"{self.path} holds a run whose {name} is {theirs.get(name)}, not {ours.get(name)}. Choose "
                    f"another --out, or leave it out; --demonstrations {self.path} starts a new run from its labels"
                )

    def _remove(self) -> None:
        shutil.rmtree(self.checkpoint, ignore_errors=True)
        with contextlib.suppress(OSError):  # it holds files of the user's
            for name in (_RECORD, ".lock"):
                (self.path / name).unlink(missing_ok=True)
            self.path.rmdir()
