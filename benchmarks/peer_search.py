"""Try settings for the peers of the MuJoCo race: peer_search.py [BODY ...] prints each one's seconds and labels.

The best are in locomotion.py. When they were chosen, each of these ran on one to four seeds, and on the bodies where it
had promise. The whole of it, as it runs here, takes about an hour.
"""

import os
import sys

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

from body_race import BODIES, Settings
from locomotion import cell, peers

SEEDS = range(10, 14)  # none of which is reported
MOST_SECONDS = 7

# Changes to locomotion.IMITATION and locomotion.RSL_RL.
CANDIDATES: dict[str, list[Settings]] = {
    "`imitation`": [
        {"steps": 150, "rate": 0.01, "clip": True},
        {"clip": True},
        {"steps": 300, "batches": 400, "rate": 0.003, "clip": True},
        {"steps": 400, "batches": 200, "rate": 0.01, "clip": True},
        {"steps": 500, "batches": 200, "rate": 0.01, "clip": True},
        {"steps": 500, "batches": 200, "rate": 0.003, "clip": True},
        {"steps": 500, "batches": 200, "rate": 0.01, "unit": "ELU", "clip": True},
        {"steps": 500, "batches": 200, "rate": 0.003, "noise": 0.3, "width": 128, "unit": "ReLU", "clip": True},
        {"steps": 1000, "batches": 150, "batch": 128, "rate": 0.01, "noise": 1, "clip": True},
        {"steps": 150, "rate": 0.02, "noise": 0.3, "width": 32},
        {"steps": 200, "rate": 0.01, "noise": 0.3, "normalise": False},
        {"steps": 200, "batches": 400, "batch": 32},
        {"rate": 0.01},
        {"batches": 200, "batch": 32, "rate": 0.01},
        {"batches": 300, "rate": 0.003},
        {"batches": 400, "batch": 128, "rate": 0.01, "noise": 0.3},
        {"batches": 300, "rate": 0.01, "noise": 0.3, "width": 128, "layers": 1},
        {"steps": 300, "batches": 60, "rate": 0.02, "noise": 0.3, "width": 32},
        {"steps": 300, "rate": 0.01, "noise": 0.3},
        {"steps": 300, "rate": 0.02, "noise": 0.3, "layers": 1},
        {"steps": 300, "batches": 150, "rate": 0.01, "noise": 0.3, "width": 32},
        {"steps": 300, "batches": 300, "rate": 0.01, "noise": 0.3, "width": 128, "layers": 1},
        {"steps": 400, "batches": 200, "rate": 0.01},
        {"steps": 400, "rate": 0.02, "noise": 0.3, "width": 128, "layers": 1},
        {"steps": 400, "batches": 500, "batch": 32, "noise": 0.3},
        {"steps": 400, "batches": 200, "batch": 32, "rate": 0.01, "noise": 0.3},
        {"steps": 500, "batches": 200, "rate": 0.01},
        {"steps": 500, "rate": 0.01},
        {"steps": 500, "rate": 0.01, "noise": 0.3, "unit": "ReLU"},
        {"steps": 500, "rate": 0.02, "noise": 0.3, "width": 32},
        {"steps": 500, "rate": 0.02, "noise": 0.3, "width": 128, "layers": 1},
        {"steps": 500, "batches": 200, "rate": 0.02, "noise": 0.3, "width": 128, "layers": 1},
        {"steps": 700, "batches": 200, "rate": 0.03, "noise": 0.3, "layers": 1},
    ],
    "rsl_rl": [
        {"envs": 32, "steps": 10, "clip": True},
        {"envs": 32, "steps": 16, "epochs": 12, "rate": 0.005, "clip": True},
        {"gradient_length": 5, "clip": True},
        {"clip": True},
        {"envs": 16, "epochs": 6, "rate": 0.005, "unit": "tanh", "clip": True},
        {"envs": 24, "steps": 8, "epochs": 3, "rate": 0.01},
        {"envs": 32, "steps": 10},
        {"envs": 16, "steps": 10, "epochs": 8, "rate": 0.01},
        {"envs": 16, "steps": 10, "rate": 0.01, "width": 32, "unit": "tanh"},
        {"envs": 16, "steps": 10, "rate": 0.02, "width": 128, "layers": 1, "unit": "tanh"},
        {"envs": 32, "steps": 16, "epochs": 8, "width": 128, "unit": "tanh"},
        {},
        {"unit": "tanh"},
        {"envs": 16, "steps": 40, "rate": 0.005, "noise": 0.15, "unit": "tanh"},
    ],
}


def main(bodies: list[str]) -> None:
    """Run every candidate on these bodies, or on all."""
    with peers() as rivals:
        for body in bodies or BODIES:
            for name, rival in rivals.items():
                for changes in CANDIDATES[name]:
                    runs = [rival(body, seed, changes, MOST_SECONDS) for seed in SEEDS]
                    print(body, name, changes, cell(runs, "seconds"), cell(runs, "labels"), sep=" | ", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
