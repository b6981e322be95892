"""Running an experiment's jobs on every core, and going on where an earlier run stopped."""

import csv
import gc
import hashlib
import importlib
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib

from imitation_envs.experiments.report import Table
from imitation_envs.storage.atomic import replacing


def _result_file(folder: Path, settings: dict[str, Any]) -> Path:
    return folder / "jobs" / (hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16] + ".json")


def _run_job(run: Callable[..., Any], settings: dict[str, Any], path: Path) -> None:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # mostly scikit-learn, on convergence
        records = [settings | record for record in run(**settings)]
    with replacing(path) as file:
        file.write(json.dumps(records).encode())
    gc.collect()  # a run's dataset is in a reference cycle, and several would pile up before Python looked


def reproduce(
    name: str,
    folder: Path,
    *,
    quick: bool = False,
    workers: int = -1,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    **choices: Any,
) -> list[Table]:
    """Write the plots, `results.csv` and `results.md` into the folder. `choices` go to the experiment's `jobs`."""
    experiment = importlib.import_module(f"{__package__}.{name}")
    jobs = [(settings, _result_file(folder, settings)) for settings in experiment.jobs(quick, **choices)]
    missing = [job for job in jobs if not job[1].exists()]
    on_progress(len(jobs) - len(missing), len(jobs))
    pool = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)
    running = pool(joblib.delayed(_run_job)(experiment.run, *job) for job in missing)
    for done, _ in enumerate(running, len(jobs) - len(missing) + 1):
        on_progress(done, len(jobs))
    records = [record for _, path in jobs for record in json.loads(path.read_bytes())]
    with open(folder / "results.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for record in records for key in record)))
        writer.writeheader()
        writer.writerows(records)
    tables: list[Table] = experiment.report(records, folder)
    (folder / "results.md").write_text("\n".join(table.markdown() for table in tables), encoding="utf-8")
    return tables
