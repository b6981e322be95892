"""Kills at random moments, the speed-up from workers, and time and memory on large datasets."""

import contextlib
import multiprocessing
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from sklearn.linear_model import Ridge

from imitation_envs import Dataset, load_policy
from imitation_envs.comparison.report import Table
from imitation_envs.learning.default.networks import ImageNetwork
from imitation_envs.wrappers import DAggerWrapper, VectorDAggerWrapper
from measure import ROOT

KART = "imitation_envs/KartRacing-v0"
sys.path.append(str(ROOT / "tests"))


def kills(count: int = 25) -> Table:
    """A run is killed, and started again, until it ends. Then a new run takes the kills that are left."""
    import runs
    from toys import same_data

    rows, chance = [], random.Random(0)
    for family in ("sklearn", "sb3"):
        whole, unbroken = runs.kart_run(family)
        wanted = unbroken.last_policy.predict(whole.dataset.observations)[0]
        killed, outcomes, command = 0, [], [sys.executable, runs.__file__, family]
        with tempfile.TemporaryDirectory() as folder, _started([*command, folder]) as process:
            began = time.perf_counter()
            process.wait()
            length = time.perf_counter() - began
        while killed < count:
            with tempfile.TemporaryDirectory() as folder:
                while killed < count and _kill([*command, folder], chance.uniform(0, length)):
                    killed += 1
                env, run = runs.kart_run(family, checkpoint=folder)
                run.last_policy.save(Path(folder) / "last")
                actions = load_policy(Path(folder) / "last").predict(env.dataset.observations)[0]
                outcomes.append(same_data(Dataset.load(folder), whole.dataset) and np.array_equal(actions, wanted))
        rows.append([family, str(killed), str(len(outcomes)), str(sum(outcomes))])
    return Table("Kills at random moments", ["learner", "kills", "runs", "equal to the unbroken run"], rows)


def _started(command: list[str]) -> subprocess.Popen:
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    process.stdout.readline()  # its imports are done
    return process


def _kill(command: list[str], seconds: float) -> bool:
    with _started(command) as process:
        time.sleep(seconds)
        process.kill()
    assert process.returncode <= 0, "the run failed"
    return process.returncode < 0


def slow_expert(obs: np.ndarray) -> np.ndarray:
    until = time.thread_time() + 0.005
    while time.thread_time() < until:
        pass
    return np.clip(obs[3:4] - obs[:1] - obs[1:2], -1, 1)


def workers() -> Table:
    rows, alone = [], 0.0
    for engine, count in [("local", 1), ("local", 2), ("ray", 2)]:
        env, began = DAggerWrapper(gym.make(KART), slow_expert), time.perf_counter()
        options: Any = {"rounds": 4, "steps_per_round": 1000, "seed": 0, "eval_episodes": 0, "progress": False}
        run = env.learn(Ridge(), workers=count, engine=engine, **options)
        whole, later = time.perf_counter() - began, 3000 / sum(record["seconds"] for record in run.history[1:])
        alone = alone or later
        rows.append([engine, str(count), f"{later:.0f}", f"{later / alone:.2f}x", f"{whole - 4000 / later:.1f}"])
    return Table("An expert that takes 5 ms", ["engine", "workers", "labels a second", "ratio", "start, s"], rows)


def _heap() -> int:
    """The bytes of anonymous memory in use. Mapped files do not count, since the system may drop them."""
    return 1024 * int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0])


@contextlib.contextmanager
def _heap_samples() -> Iterator[list[int]]:
    """A list that is given the size of the heap every 5 ms, as the system keeps no peak of that."""
    samples, done = [_heap()], threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            samples.append(_heap())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


def _learn(kind: str, learner_name: str, labels: int, folder: str) -> Dataset:
    settings: Any = {"obs_type": "pixels"} if kind == "frames" else {}
    learner = None
    ImageNetwork.most_epochs = 0.1  # the default learner's heap is the same in a long fit, which would take minutes
    if learner_name == "PPO":
        from stable_baselines3 import PPO

        from imitation_envs.learning import SB3Learner

        model = PPO("CnnPolicy" if settings else "MlpPolicy", gym.make(KART, **settings), n_steps=64)
        learner = SB3Learner(model, epochs=0, min_steps=10)
    env = VectorDAggerWrapper(gym.make_vec(KART, 100 if settings else 1000, **settings))
    options: Any = {"rounds": 5, "steps_per_round": labels // 5, "eval_episodes": 0, "progress": False}
    env.learn(learner, beta=1, checkpoint=folder, seed=0, **options)
    return env.dataset


def _memory_row(kind: str, learner_name: str, labels: int) -> list[str]:
    """Collect and fit, and then open the labels and the finished run again. It needs a process of its own."""
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        _learn(kind, learner_name, 500, small)
        began = time.process_time()
        with _heap_samples() as heap:
            stored = _learn(kind, learner_name, labels, large).nbytes
            seconds = time.process_time() - began
            assert len(Dataset.load(large)) == len(_learn(kind, learner_name, labels, large)) == labels
    megabytes = [f"{size / 1e6:,.0f}" for size in (stored, max(heap), max(heap) - heap[0])]
    return [f"{labels:,} {kind}", learner_name, f"{1e6 * seconds / labels:.2f}", *megabytes]


def memory() -> Table:
    jobs = [("states", "PPO", labels) for labels in (10**6, 10**7)]
    jobs += [("frames", name, labels) for name in ("default", "PPO") for labels in (30_000, 300_000)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = list(pool.map(_memory_row, *zip(*jobs)))
    header = ["labels", "learner", "µs a label", "stored, MB", "peak heap, MB", "of which the run's"]
    return Table("Collecting, checkpointing, fitting briefly and opening again", header, rows)
