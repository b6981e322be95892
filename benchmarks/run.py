"""Measure, and write each table into its place in docs/performance.md: run.py [TABLE ...]"""

import os
import sys

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import learning
import scale
import speed
import sweep
from measure import ROOT

ONE_CORE = [learning.race, speed.envs, speed.pixels, speed.wrappers, speed.predictions, speed.start_up]
ONE_CORE += [sweep.sweep, scale.memory]
ALL_CORES = [scale.workers, scale.kills]

if __name__ == "__main__":
    tables, page = {table.__name__: table for table in ONE_CORE + ALL_CORES}, ROOT / "docs" / "performance.md"
    if unknown := set(sys.argv[1:]) - set(tables):
        sys.exit(f"no table is named {unknown.pop()}: choose from {', '.join(tables)}")
    cores = os.sched_getaffinity(0)
    for name in sys.argv[1:] or tables:
        os.sched_setaffinity(0, {max(cores)} if tables[name] in ONE_CORE else cores)
        print(text := tables[name]().markdown(), flush=True)
        before, mark, rest = page.read_text("utf-8").partition(f"<!-- {name} -->\n")
        page.write_text(f"{before}{mark}{text}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")
