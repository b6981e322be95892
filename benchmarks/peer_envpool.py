"""envpool's side of the env benchmarks. Each line of input names an env, and gets its steps a second back."""

import functools
import json
import sys
from collections.abc import Callable

import envpool
import numpy as np

from measure import rate, stepping


@functools.cache
def player(name: str, batch: int) -> Callable[[], int]:
    env = envpool.make_gymnasium(name, num_envs=batch, num_threads=1, seed=0)
    env.reset()
    return stepping(env, [np.array([env.action_space.sample() for _ in range(batch)]) for _ in range(20)], False)


if __name__ == "__main__":
    for line in sys.stdin:
        print(rate(player(**json.loads(line)), 0.5), flush=True)
