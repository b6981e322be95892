"""Every algorithm, query rule, kind of space and wrapper, and the files and the view, at two sizes."""

import functools
import tempfile
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from sklearn.linear_model import Ridge
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from imitation_envs import Dataset, algorithms, make_vec_env
from imitation_envs.cli.recipe import ALGORITHMS
from imitation_envs.experiments.report import Table
from imitation_envs.wrappers import DAggerWrapper, Novelty, SB3DAggerWrapper, Uncertainty, VectorDAggerWrapper

KART, PLATFORMER = "imitation_envs/KartRacing-v0", "imitation_envs/Platformer-v0"


def kart() -> gym.Env:
    return gym.make(KART)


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
}


def learn(name: str, make: Callable[[], Any], steps: int, folder: str | None = None) -> Dataset:
    env = make()
    options = {"rounds": 5, "steps_per_round": steps // 5, "seed": 0, "eval_episodes": 0, "progress": False}
    getattr(algorithms, name)(env, Ridge(), checkpoint=folder, **options)
    return env.dataset


def checkpointed(steps: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        learn("dagger", lambda: DAggerWrapper(kart()), steps, folder)


def saved(steps: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Dataset.from_arrays(np.zeros((steps, 64, 64, 3), np.uint8), np.zeros(steps)).save(folder + "/frames")
        Dataset.load(folder + "/frames")


def reinforced(make: Callable[[], Any], steps: int) -> None:
    PPO("MlpPolicy", make(), n_steps=25, batch_size=400, n_epochs=4).learn(steps)


def drawn(name: str, steps: int) -> None:
    env = gym.make(name, render_mode="rgb_array")
    env.reset(seed=0)
    for _ in range(steps):
        env.render()


def sweep() -> Table:
    jobs: dict[str, Any] = {name: functools.partial(learn, name, lambda: DAggerWrapper(kart())) for name in ALGORITHMS}
    jobs |= {f"dagger, {name}": functools.partial(learn, "dagger", make) for name, make in SET_UPS.items()}
    jobs |= {"dagger with a checkpoint": checkpointed, "save and load a 64 x 64 frame": saved}
    jobs["PPO's own RL, `make_vec_env` of 16"] = functools.partial(reinforced, lambda: make_vec_env(KART, 16))
    jobs["PPO's own RL, `DummyVecEnv` of 16"] = functools.partial(reinforced, lambda: DummyVecEnv([kart] * 16))
    jobs |= {f"render {name.split('/')[1][:-3]}": functools.partial(drawn, name) for name in (KART, PLATFORMER)}
    rows = []
    for name, job in jobs.items():
        usual, costs = 100 if "render" in name else 1000 if name in ("aggrevate", "lols") else 10_000, []
        for steps in (usual // 10, usual, 10 * usual):  # the first only warms up
            began = time.process_time()
            job(steps)
            costs.append(f"{1e6 * (time.process_time() - began) / steps:,.1f}")
        rows.append([name, f"{usual:,}", *costs[1:]])
    return Table("Microseconds a step", ["what", "steps", "at that size", "at ten times"], rows)
