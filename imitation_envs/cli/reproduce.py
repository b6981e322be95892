"""`imitation-envs reproduce`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from imitation_envs.cli import errors, options
from imitation_envs.cli.folders import RUNS
from imitation_envs.cli.output import reporting, tell
from imitation_envs.cli.values import one_of
from imitation_envs.comparison.report import Table
from imitation_envs.experiments import NAMES
from imitation_envs.training.progress import progress_bar


def reproduce(
    name: Annotated[str, Argument(metavar="NAME", help=f"{', '.join(NAMES)}, or all.")],
    quick: Annotated[bool, Option("--quick", help="A small version, of about a minute for each.")] = False,
    simulated: Annotated[bool, Option("--simulated", help="Handwriting by simulated writers: no download.")] = False,
    out: Annotated[Path, Option(help="Each experiment gets a folder in this one.")] = RUNS,
    workers: Annotated[int | None, Option(min=1, help="Processes. By default, one for each core.")] = None,
    as_json: options.Json = False,
) -> None:
    """Run an experiment, and write its plots and tables.

    The same command goes on where it stopped.
    """
    name = one_of("NAME", name, [*NAMES, "all"])
    if simulated and name not in ("handwriting", "all"):
        raise ValueError(f"--simulated is for handwriting, and does not apply to {name}")
    failed = []
    with reporting(as_json) as result:
        for one in NAMES if name == "all" else [name]:
            choices = {"simulated": True} if simulated and one == "handwriting" else {}
            words = [one, *choices, "quick"] if quick else [one, *choices]
            folder = out / "-".join(words)
            try:
                tables = _run(one, folder, quick, workers or -1, choices)
            except KeyboardInterrupt:
                tell(f"Stopped. The finished jobs are in {folder}, and the same command goes on from there")
                raise
            except Exception as error:
                if name != "all":
                    raise
                tell(f"Skipping {one}, which cannot run: {errors.describe(error)}")
                result.data[one] = {"error": str(error)}
                failed.append(one)
                continue
            result.data[one] = {"folder": folder, "tables": [asdict(table) for table in tables]}
            result.tables += tables
            result.lines.append(f"The plots, tables and raw numbers of {one} are in {folder}")
    if failed:
        tell(f"Error: could not run {', '.join(failed)}; the others are done")
        raise typer.Exit(1)


def _run(name: str, folder: Path, quick: bool, workers: int, choices: dict[str, bool]) -> list[Table]:
    from imitation_envs.experiments import runner

    with progress_bar(None, 100, name) as show:

        def on_progress(done: int, total: int) -> None:
            show(100 * done / total, f"{done} of {total} jobs")

        return runner.reproduce(name, folder, quick=quick, workers=workers, on_progress=on_progress, **choices)
