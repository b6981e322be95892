"""Every algorithm, query rule, kind of space, wrapper and student, and the files and the view, at two sizes.

A job is a function of its size that does any setting up, and returns the work that is to be timed.
"""

import contextlib
import io
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from sklearn.linear_model import LogisticRegression, Ridge
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from imitation_envs import Dataset, algorithms, compare, make_vec_env
from imitation_envs.cli import main
from imitation_envs.cli.recipe import ALGORITHMS
from imitation_envs.comparison.report import Table
from imitation_envs.experts import Answer, batched, remote
from imitation_envs.learning import History, TorchLearner
from imitation_envs.wrappers import DAggerWrapper, Novelty, SB3DAggerWrapper, Uncertainty, VectorDAggerWrapper
from measure import ROOT

sys.path.append(str(ROOT / "tests"))
import foreign_files

type Work = Callable[[], object]
type Job = Callable[[int], Work]

KART, PLATFORMER = "imitation_envs/KartRacing-v0", "imitation_envs/Platformer-v0"


def kart() -> gym.Env:
    return gym.make(KART)


def steer(obs: Any) -> Any:
    """A rough driver for one kart or for a batch, in NumPy or in torch."""
    return (obs[..., 3:4] - obs[..., :1] - obs[..., 1:2]).clip(-1, 1)


def hedge(obs: np.ndarray) -> Answer:
    """A driver of CartPole that gives probabilities and a weight."""
    action = int(obs[2] + obs[3] > 0)
    return Answer(action, probabilities=[0.9 - 0.8 * action, 0.1 + 0.8 * action], weight=0.5)


def masked_taxi() -> DAggerWrapper:
    """Its expert is a table of each state's best action, found by value iteration."""
    env: Any = gym.make("Taxi-v4")
    outcomes = np.array([[env.unwrapped.P[state][action][0] for action in range(6)] for state in range(500)])
    _, following, reward, ends = outcomes.transpose(2, 0, 1)
    worth = np.zeros((500, 6))
    for _ in range(30):
        worth = reward + (1 - ends) * worth.max(1)[following.astype(int)]
    allowed = np.array([env.unwrapped.action_mask(state) for state in range(500)], bool)
    return DAggerWrapper(env, np.where(allowed, worth, -np.inf).argmax(1))


def nested_actions() -> DAggerWrapper:
    space = spaces.Dict(wheel=spaces.Box(-1, 1, (1,)), horn=spaces.Discrete(2))
    env = gym.wrappers.TransformAction(kart(), lambda action: action["wheel"], space)
    return DAggerWrapper(env, lambda obs: {"wheel": steer(obs), "horn": 0})


def tensors() -> VectorDAggerWrapper:
    return VectorDAggerWrapper(gym.wrappers.vector.NumpyToTorch(gym.make_vec(KART, 16)), batched(steer))


def nested() -> gym.Env:
    space = spaces.Dict(near=spaces.Box(-1, 1, (3,)), far=spaces.Tuple([spaces.Box(-1, 1, (6,)), spaces.Discrete(2)]))
    return gym.wrappers.TransformObservation(kart(), lambda obs: {"near": obs[:3], "far": (obs[3:], 0)}, space)


SET_UPS: dict[str, Callable[[], Any]] = {
    "`Uncertainty(0.2)`": lambda: DAggerWrapper(kart(), query=Uncertainty(0.2)),
    "`Novelty(0.2)`": lambda: DAggerWrapper(kart(), query=Novelty(0.2)),
    "nested observations": lambda: DAggerWrapper(nested()),
    "`MultiBinary` actions (platformer)": lambda: DAggerWrapper(gym.make(PLATFORMER)),
    "native batch of 16": lambda: VectorDAggerWrapper(gym.make_vec(KART, 16)),
    "`SyncVectorEnv` of 16": lambda: VectorDAggerWrapper(gym.vector.SyncVectorEnv([kart] * 16)),
    "`make_vec_env` of 16": lambda: SB3DAggerWrapper(make_vec_env(KART, 16)),
    "`VecNormalize(DummyVecEnv)` of 16": lambda: SB3DAggerWrapper(VecNormalize(DummyVecEnv([kart] * 16))),
    "two views": lambda: DAggerWrapper(kart(), steer, learner_obs=lambda obs: obs[:5]),
    "action masks (Taxi)": masked_taxi,
    "nested actions": nested_actions,
    "`Answer` with probabilities (CartPole)": lambda: DAggerWrapper(gym.make("CartPole-v1"), hedge),
    "`remote` expert": lambda: DAggerWrapper(kart(), remote(steer, concurrency=4)),
    "tensors, batch of 16": tensors,
}


def plain() -> DAggerWrapper:
    return DAggerWrapper(kart())


def wide() -> VectorDAggerWrapper:
    return VectorDAggerWrapper(gym.make_vec(KART, 1024))


def even(name: str, make_env: Callable[[], Any], steps: int, learner: Callable[[], Any] = Ridge, **more: Any) -> Work:
    """Five even rounds."""
    options = {"rounds": 5, "steps_per_round": steps // 5, "seed": 0, "eval_episodes": 0, "progress": False}
    return lambda: getattr(algorithms, name)(make_env(), learner(), **options, **more)


def own_schedule(make_env: Callable[[], Any], learner: Callable[[], Any], labels: int) -> Work:
    """`learn` with its own rounds, and with validation."""
    return lambda: make_env().learn(learner(), max_labels=labels, seed=0, progress=False)


def checkpointed(steps: int) -> Work:
    return even("dagger", plain, steps, checkpoint="run")


def resumed(steps: int) -> Work:
    work = even("dagger", plain, steps, checkpoint="run")
    work()
    return work


def command(line: str, labels: int) -> Work:
    return lambda: main(line.format(labels=labels).split())


def compared(labels: int) -> Work:
    """Two algorithms with one seed, on short episodes."""
    make_env = partial(gym.make, KART, max_episode_steps=200)
    return lambda: compare(make_env, learner=Ridge(), seeds=1, max_labels=labels // 2, workers=1, progress=False)


def saved(steps: int) -> Work:
    def work() -> None:
        Dataset.from_arrays(np.zeros((steps, 64, 64, 3), np.uint8), np.zeros(steps)).save("frames")
        Dataset.load("frames")

    return work


def read(write: Callable[[Path, list[Any]], None], steps: int) -> Work:
    path = Path("recording")
    write(path, foreign_files.play([100] * (steps // 100), width=11))
    return lambda: Dataset.load(path)


def derived(derive: Callable[[Dataset], Dataset], steps: int) -> Work:
    env = VectorDAggerWrapper(gym.make_vec(KART, 16, max_episode_steps=100))
    env.learn(Ridge(), rounds=1, steps_per_round=steps, seed=0, eval_episodes=0, progress=False)
    return lambda: derive(env.dataset)


def reinforced(make_env: Callable[[], Any], steps: int) -> Work:
    return lambda: PPO("MlpPolicy", make_env(), n_steps=25, batch_size=400, n_epochs=4).learn(steps)


def drawn(name: str, steps: int) -> Work:
    env = gym.make(name, render_mode="rgb_array")
    env.reset(seed=0)
    return lambda: [env.render().shape for _ in range(steps)]


def step_jobs() -> dict[str, tuple[int, Job]]:
    """The jobs whose size is in steps, each with its usual size."""
    jobs: dict[str, tuple[int, Job]] = {}
    for name in ALGORITHMS:
        is_slow = name in ("forward_training", "aggrevate", "lols")
        jobs[name] = 1000 if is_slow else 10_000, partial(even, name, plain)
    usual: dict[str, Job] = {f"dagger, {name}": partial(even, "dagger", make) for name, make in SET_UPS.items()}
    usual |= {
        "dagger, `History(Ridge())`": partial(even, "dagger", plain, learner=lambda: History(Ridge())),
        "dagger with a checkpoint": checkpointed,
        "open a finished run again": resumed,
        "save and load a 64 x 64 frame": saved,
        "read CSV": partial(read, foreign_files.write_csv),
        "read `imitation`'s `.npz`": partial(read, foreign_files.write_imitation_npz),
        "`a + a`": partial(derived, lambda dataset: dataset + dataset),
        "`filter`": partial(derived, lambda dataset: dataset.filter(lambda episode: len(episode) > 50)),
        "`relabel`": partial(derived, lambda dataset: dataset.relabel(steer)),
        "PPO's own RL, `make_vec_env` of 16": partial(reinforced, lambda: make_vec_env(KART, 16)),
        "PPO's own RL, `DummyVecEnv` of 16": partial(reinforced, lambda: DummyVecEnv([kart] * 16)),
    }
    jobs |= {name: (10_000, job) for name, job in usual.items()}
    jobs["render KartRacing"] = 100, partial(drawn, KART)
    jobs["render Platformer"] = 100, partial(drawn, PLATFORMER)
    return jobs


def label_jobs() -> dict[str, tuple[int, Job]]:
    """The jobs on our own schedule, whose size is in labels."""
    jobs: dict[str, Job] = {
        "`Ridge()`": partial(own_schedule, plain, Ridge),
        "the default learner": partial(own_schedule, plain, lambda: None),
        "the default learner, batch of 1,024": partial(own_schedule, wide, lambda: None),
        "`LogisticRegression()` on Taxi": partial(own_schedule, masked_taxi, LogisticRegression),
        "`History()`": partial(own_schedule, plain, History),
        "a recurrent student": partial(own_schedule, plain, partial(TorchLearner, recurrent=True)),
        "`compare`": compared,
        "`imitation-envs train`": partial(command, "train kart --max-labels {labels} --seed 0 --out run"),
    }
    return {f"own schedule, {name}": (200 if "recurrent" in name else 1000, job) for name, job in jobs.items()}


def microseconds(job: Job, size: int) -> float:
    """The CPU time for each unit of the job's size. It runs in an empty folder, and what it prints is dropped."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        work = job(size)
        began = time.process_time()
        work()
        return 1e6 * (time.process_time() - began) / size


def sweep() -> Table:
    rows = []
    for name, (usual, job) in (step_jobs() | label_jobs()).items():
        microseconds(job, usual // 10)  # to warm up
        costs = [f"{microseconds(job, size):,.1f}" for size in (usual, 10 * usual)]
        rows.append([name, f"{usual:,}", *costs])
    header = ["what", "size", "at that size", "at ten times"]
    return Table("Microseconds a step, or on our own schedule a label", header, rows)
