"""Timing rivals in turn, and talking to a peer in its own environment."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PEERS = {"imitation": ["torch==2.13.0", "imitation==1.0.1"], "envpool": ["envpool==1.2.5"]}


def rate(work: Callable[[], int], seconds: float = 0.1) -> float:
    """Units a CPU second, where `work` does some and says how many."""
    done, began = 0, time.process_time()
    while (spent := time.process_time() - began) < seconds:
        done += work()
    return done / spent


def in_turn(rates: dict[Any, Callable[[], float]], turns: int = 5) -> dict[Any, float]:
    """Each one's best rate over some turns, so that all of them meet the same moods of the machine."""
    rounds = [{name: measure() for name, measure in rates.items()} for _ in range(turns)]
    return {name: max(one[name] for one in rounds) for name in rates}


def stepping(env: Any, actions: list[Any], single: bool) -> Callable[[], int]:
    """Work that plays these actions, with resets where a single env needs them."""

    def work() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if single and (terminated or truncated):
                env.reset()
        return len(actions) * (1 if single else len(actions[0]))

    return work


@contextlib.contextmanager
def peer(name: str) -> Iterator[Callable[..., Any]]:
    """Install the peer if need be, start benchmarks/peer_NAME.py there, and give a function that asks it."""
    folder = ROOT / ".peers" / name
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *PEERS[name]], check=True)
        (folder / "ready").touch()
    command = [folder / "bin" / "python", ROOT / "benchmarks" / f"peer_{name}.py"]
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(command, stderr=log, env=os.environ | {"HF_HUB_OFFLINE": "1"}, **pipes) as process,
    ):

        def ask(**question: Any) -> Any:
            print(json.dumps(question), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise RuntimeError(f"{name} has stopped: see {log.name}")
            return json.loads(answer)

        yield ask
