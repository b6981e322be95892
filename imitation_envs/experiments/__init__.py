"""The experiments of `imitation-envs reproduce`. Each is a module with two functions:

- `measure(quick, **running)`: its results, as flat records. It raises if the experiment cannot run.
- `report(records, folder)`: draws the plots, and returns the tables.

Each names its learners and the size of every round, so that its results do not move with the defaults of `learn`.
"""

NAMES = ("kart", "platformer", "handwriting", "horizon", "queries", "teacher")
