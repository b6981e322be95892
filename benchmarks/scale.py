"""Kills at random moments, the speed-up from workers, and time and memory on large datasets."""

import multiprocessing
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from sklearn.linear_model import Ridge

from imitation_envs import Dataset, load_policy
from imitation_envs.experiments.report import Table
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
        run = env.learn(Ridge(), rounds=4, seed=0, eval_episodes=0, workers=count, engine=engine, progress=False)
        whole, later = time.perf_counter() - began, 3000 / sum(record["seconds"] for record in run.history[1:])
        alone = alone or later
        rows.append([engine, str(count), f"{later:.0f}", f"{later / alone:.2f}x", f"{whole - 4000 / later:.1f}"])
    return Table("An expert that takes 5 ms", ["engine", "workers", "labels a second", "ratio", "start, s"], rows)


def _collect(labels: int, settings: dict[str, Any]) -> list[str]:
    """In a new process, so that its peak memory is this run's."""
    from stable_baselines3 import PPO

    from imitation_envs.learning import SB3Learner

    def learn(labels: int, folder: str) -> Dataset:
        env = VectorDAggerWrapper(gym.make_vec(KART, 100 if settings else 1000, **settings))
        model = PPO("CnnPolicy" if settings else "MlpPolicy", gym.make(KART, **settings), n_steps=64)
        learner = SB3Learner(model, epochs=0, min_steps=10)
        options: Any = {"rounds": 5, "steps_per_round": labels // 5, "eval_episodes": 0, "progress": False}
        env.learn(learner, beta=1, checkpoint=folder, seed=0, **options)
        return env.dataset

    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        learn(500, small)
        before, began = _memory("VmRSS"), time.process_time()
        dataset = learn(labels, large)
    seconds, peak = time.process_time() - began, _memory("VmHWM") - before
    raw = dataset.observations.nbytes + dataset.expert_actions.nbytes
    sizes = [f"{dataset.nbytes / 1e6:,.0f}", f"{peak / dataset.nbytes:.2f}x", f"{peak / raw:.2f}x"]
    return [f"{labels:,} {'frames' if settings else 'states'}", f"{1e6 * seconds / labels:.2f}", *sizes]


def _memory(field: str) -> int:
    """Bytes, from /proc: `getrusage` would count the parent's peak too."""
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def memory() -> Table:
    pixels = {"obs_type": "pixels"}
    sizes = [(2_500_000, {}), (10**7, {}), (50_000, pixels), (200_000, pixels)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = list(pool.map(_collect, *zip(*sizes)))
    header = ["labels", "µs a label", "stored, MB", "peak over stored", "peak over observations and labels alone"]
    return Table("Collecting, checkpointing and fitting", header, rows)
