"""Measure, and write each table into the page in docs/ that has its marker: run.py [TABLE ...]"""

import os
import sys

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import importlib
from unittest import SkipTest

from measure import ROOT

# Each table is a function of this name in that module, which is imported only when the table is wanted.
TABLES = {
    "race": "learning",
    "locomotion": "locomotion",
    "bodies": "defaults",
    "recordings": "defaults",
    "widths": "defaults",
    "grids": "defaults",
    "poor_teacher": "defaults",
    "falls": "falls",
    "students": "students",
    "cue": "students",
    "acting": "students",
    "envs": "speed",
    "pixels": "speed",
    "wrappers": "speed",
    "predictions": "speed",
    "start_up": "speed",
    "sweep": "sweep",
    "memory": "scale",
    "workers": "scale",
    "kills": "scale",
    "remote": "remote",
}
ON_ALL_CORES = {"workers", "kills", "remote"}
END = "<!-- end -->"


def write(name: str, text: str) -> None:
    """Put the text between the table's marker and the next end marker."""
    marker = f"<!-- {name} -->\n"
    for page in sorted((ROOT / "docs").glob("*.md")):
        before, found, rest = page.read_text("utf-8").partition(marker)
        if found:
            page.write_text(f"{before}{marker}{text}\n{rest[rest.index(END) :]}", "utf-8")
            return
    sys.exit(f"no page in docs/ has the marker {marker}")


def main(names: list[str]) -> None:
    """Make these tables, or all."""
    unknown = [name for name in names if name not in TABLES]
    if unknown:
        sys.exit(f"no table is named {unknown[0]}: choose from {', '.join(TABLES)}")
    cores = os.sched_getaffinity(0)
    for name in names or TABLES:
        os.sched_setaffinity(0, cores if name in ON_ALL_CORES else {max(cores)})
        make_table = getattr(importlib.import_module(TABLES[name]), name)
        try:
            text = make_table().markdown()
        except SkipTest as reason:  # from tests/outside.py
            print(f"{name} is left as it was: it {reason}", flush=True)
            continue
        print(text, flush=True)
        write(name, text)


if __name__ == "__main__":
    main(sys.argv[1:])
