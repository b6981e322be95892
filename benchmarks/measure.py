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
# Each peer's packages, and the Python that it needs if it does not run on ours.
PEERS = {
    "imitation": (["imitation==1.0.1", "mujoco<3.2", "imageio"], "3.11"),
    "envpool": (["envpool==1.2.5", "PyQt5-Qt5"], None),  # its Coinrun draws with Qt
}


class Stopwatch:
    """Counts CPU seconds from now until a policy is good, or a limit is met. Scoring is not counted."""

    def __init__(self, is_good: Callable[[Any], bool], most_seconds: float, most_labels: float) -> None:
        self._is_good, self._most_seconds, self._most_labels = is_good, most_seconds, most_labels
        self.result = {"seconds": 0.0, "labels": 0, "reached": False}
        self._since = time.process_time()

    def goes_on(self, policy: object, labels: int) -> bool:
        """Score the policy that these labels have given, and say whether another round is wanted."""
        seconds = self.result["seconds"] + time.process_time() - self._since
        self.result = {"seconds": seconds, "labels": labels, "reached": bool(self._is_good(policy))}
        self._since = time.process_time()
        return not self.result["reached"] and labels < self._most_labels and seconds < self._most_seconds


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


def install(name: str) -> Path:
    """The folder of the peer's virtual environment, which is made on first use."""
    packages, version = PEERS[name]
    folder = ROOT / ".peers" / name
    installed = folder / "installed.json"
    if installed.exists() and json.loads(installed.read_text()) == packages:
        return folder
    python = sys.executable
    if version:
        found = subprocess.run(["sh", ROOT / ".ci" / "find-python", version], capture_output=True, text=True)
        if found.returncode:
            sys.exit(f"{name} needs Python {version}: install it, or name other tables, as in make bench TABLES=envs")
        python = found.stdout.strip()
    # With our own pip, since Debian's Python comes without one.
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", *packages], check=True)
    installed.write_text(json.dumps(packages))
    return folder


@contextlib.contextmanager
def peer(name: str) -> Iterator[Callable[..., Any]]:
    """Start benchmarks/peer_NAME.py in the peer's environment, and give a function that asks it."""
    folder = install(name)
    command = [folder / "bin" / "python", ROOT / "benchmarks" / f"peer_{name}.py"]
    variables = os.environ | {"HF_HUB_OFFLINE": "1"}
    for qt in folder.glob("lib/*/site-packages/PyQt5/Qt5/lib"):
        variables["LD_LIBRARY_PATH"] = str(qt)
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(command, stderr=log, env=variables, **pipes) as process,
    ):

        def ask(**question: Any) -> Any:
            print(json.dumps(question), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise RuntimeError(f"{name} has stopped: see {log.name}")
            return json.loads(answer)

        yield ask
