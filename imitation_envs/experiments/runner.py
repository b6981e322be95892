"""Running an experiment by name, and writing its results."""

import importlib
import warnings
from pathlib import Path

from imitation_envs.comparison.jobs import OnProgress
from imitation_envs.comparison.report import Table, write_results


def reproduce(
    name: str,
    folder: Path,
    *,
    quick: bool = False,
    workers: int = -1,
    on_progress: OnProgress | None = None,
    **choices: bool,
) -> list[Table]:
    """Write the plots, `results.csv` and `results.md` into the folder, from which a stopped call goes on.

    `workers=-1` uses every core. `choices` go to the experiment's `measure`.
    """
    experiment = importlib.import_module(f"{__package__}.{name}")
    running = {"checkpoint": folder, "workers": None if workers == -1 else workers, "progress": on_progress}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # mostly scikit-learn, on convergence
        records = experiment.measure(quick, **choices, **running)
    tables: list[Table] = experiment.report(records, folder)
    write_results(folder, records, tables)
    return tables
