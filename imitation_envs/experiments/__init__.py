"""The experiments of `imitation-envs reproduce`. Each is a module with three functions:

- `jobs(quick)`: a list of settings, each a flat dict of plain values. It raises if the experiment cannot run.
- `run(**settings)`: one job's results, as a list of flat records. It depends on the settings alone.
- `report(records, folder)`: draws the plots from all records, each joined with its settings, and returns tables.
"""

NAMES = ("kart", "platformer", "handwriting", "horizon", "queries", "teacher")
