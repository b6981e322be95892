"""Env steps, oracle labels, the wrappers' overhead, single predictions and start-up."""

import functools
import os
import resource
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsOneClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import LinearSVC
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv

from imitation_envs import make_vec_env
from imitation_envs.comparison.report import Table
from imitation_envs.experts import batched, make_expert
from imitation_envs.wrappers import DAggerWrapper, SB3DAggerWrapper, VectorDAggerWrapper
from measure import in_turn, peer, rate, stepping
from race import TASKS

NAMES = ["KartRacing", "Platformer", "Handwriting", "Tightrope"]
IDS = {"CartPole": "CartPole-v1"} | {name: f"imitation_envs/{name}-v0" for name in NAMES}


def player(env: Any) -> Callable[[], float]:
    env.reset(seed=0)
    env.action_space.seed(0)
    work = stepping(env, [env.action_space.sample() for _ in range(200)], isinstance(env, gym.Env))
    work()
    return functools.partial(rate, work)


def labeller(env: Any) -> Callable[[], float]:
    """The oracle drives, and its labels are counted."""
    expert, seen = make_expert(env), [env.reset(seed=0)[0]]

    def work() -> int:
        seen[0] = env.step(expert(seen[0]))[0]
        return env.num_envs

    work()
    return functools.partial(rate, work, 0.3)


def envs() -> Table:
    single = in_turn({name: player(gym.make(id)) for name, id in IDS.items()})
    batch = in_turn({name: player(gym.make_vec(id, 256)) for name, id in IDS.items()})
    labels = in_turn({name: labeller(gym.make_vec(IDS[name], 256)) for name in NAMES}, 3)
    rows = [
        [name, *(f"{rates[name]:,.0f} ({rates[name] / rates['CartPole']:.2f}x)" for rates in (single, batch))]
        for name in IDS
    ]
    rows = [[*row, f"{labels[row[0]]:,.0f}" if row[0] in labels else ""] for row in rows]
    return Table("Steps a second", ["env", "`gym.make`", "batch of 256", "with the oracle driving"], rows)


def pixels() -> Table:
    rows = []
    with peer("envpool") as ask:
        for name, size, rival in [("KartRacing", 96, "CarRacing-v3"), ("Platformer", 64, "CoinrunEasy-v0")]:
            ours = player(gym.make_vec(IDS[name], 64, obs_type="pixels", obs_size=(size, size)))
            rates = in_turn({name: ours, rival: functools.partial(ask, name=rival, batch=64)}, 3)
            cells = [f"{name}, {size} x {size}", f"{rates[name]:,.0f}", rival, f"{rates[rival]:,.0f}"]
            rows.append([*cells, f"{rates[name] / rates[rival]:.1f}x"])
    return Table("Pixel steps a second, batch of 64", ["ours", "steps", "envpool", "steps", "ratio"], rows)


def sb3_player(env: Any) -> Callable[[], float]:
    env.reset()
    actions = [np.array([env.action_space.sample() for _ in range(env.num_envs)]) for _ in range(20)]
    return functools.partial(rate, lambda: sum(len(env.step(action)[1]) for action in actions))


def wrappers() -> Table:
    rows = []
    for name, id in IDS.items():
        space = gym.make(id).action_space
        answer = space.sample() if space.shape else 0
        many = np.array([answer] * 256)
        answers = batched(lambda obs, many=many: many[: len(obs)])
        sb3 = functools.partial(make_vec_env, id) if name in NAMES else lambda n: DummyVecEnv([gym_cartpole] * n)
        pairs = [
            (player(gym.make(id)), player(DAggerWrapper(gym.make(id), lambda obs, answer=answer: answer))),
            (player(gym.make_vec(id, 256)), player(VectorDAggerWrapper(gym.make_vec(id, 256), answers))),
            (sb3_player(sb3(16)), sb3_player(SB3DAggerWrapper(sb3(16), answers))),
        ]
        rates = [in_turn(dict(enumerate(pair))) for pair in pairs]
        rows.append([name, *(f"{pair[1] / pair[0]:.2f}x" for pair in rates)])
    return Table("A labelling wrapper's rate over the bare env's", ["env", "single", "batch of 256", "SB3, 16"], rows)


def gym_cartpole() -> gym.Env:
    return gym.make("CartPole-v1")


def own_predict(learner: Any, policy: Any, obs: np.ndarray) -> Any:
    if hasattr(learner, "policy"):
        return learner.predict(obs, deterministic=True)[0]
    return policy.estimators[0].predict(obs[None])


def prediction_row(name: str, task: str, learner: Any, labels: int = 1000) -> list[str]:
    """The default learner has no `predict` of its own to be compared with."""
    env = DAggerWrapper(gym.make(task), TASKS.get(task))
    with warnings.catch_warnings(action="ignore"):
        policy = env.learn(learner, rounds=1, steps_per_round=labels, seed=0, eval_episodes=0, progress=False).policy
    seen = env.dataset.observations[:: labels // 20]

    def rate_of(act: Callable[[np.ndarray], Any]) -> Callable[[], float]:
        return functools.partial(rate, lambda: len(list(map(act, seen))))

    if learner is None:
        return [name, f"{1e6 / in_turn({name: rate_of(policy)}, 3)[name]:.1f}", "", ""]
    own = functools.partial(own_predict, learner, policy)
    wanted = np.clip(list(map(own, seen)), policy.actions.low, policy.actions.high)
    assert np.allclose(np.ravel(list(map(policy, seen))), wanted.ravel(), atol=1e-4)
    ours, theirs = in_turn({"ours": rate_of(policy), "theirs": rate_of(own)}, 3).values()
    return [name, f"{1e6 / ours:.1f}", f"{1e6 / theirs:.0f}", f"{ours / theirs:.0f}x"]


def predictions() -> Table:
    classifiers = [LogisticRegression(), MLPClassifier(), PPO("MlpPolicy", "CartPole-v1")]
    classifiers += [RandomForestClassifier(), HistGradientBoostingClassifier()]
    regressors = [Ridge(), MLPRegressor(), SAC("MlpPolicy", "Pendulum-v1")]
    rows = [prediction_row(type(learner).__name__, "CartPole-v1", learner) for learner in classifiers]
    rows += [prediction_row(type(learner).__name__, "Pendulum-v1", learner) for learner in regressors]
    all_pairs = OneVsOneClassifier(LinearSVC())
    rows.append(prediction_row("`OneVsOneClassifier(LinearSVC())`, 26 letters", IDS["Handwriting"], all_pairs, 3000))
    rows.append(prediction_row("the default learner", "Pendulum-v1", None))
    return Table("Microseconds for one action", ["learner", "`policy(obs)`", "its own `predict`", "ratio"], rows)


def cpu_seconds(*arguments: str, **variables: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL, env=os.environ | variables)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def start_up() -> Table:
    timed = "import gymnasium, time; t = time.process_time(); import imitation_envs; print(time.process_time() - t)"
    added = min(float(subprocess.check_output([sys.executable, "-c", timed])) for _ in range(3))
    rows = [["`import imitation_envs`, after Gymnasium", f"{added:.3f}", ""]]
    rows.append(["`--help`", f"{min(cpu_seconds('-m', 'imitation_envs', '--help') for _ in range(3)):.2f}", ""])
    for name, settings in [*((name, "") for name in NAMES), *((name, "obs_type='pixels'") for name in NAMES[:2])]:
        code = f"import gymnasium, imitation_envs; e = gymnasium.make('{IDS[name]}', {settings}); e.reset()\n"
        with tempfile.TemporaryDirectory() as cache:
            times = [cpu_seconds("-c", code + "e.step(e.action_space.sample())", NUMBA_CACHE_DIR=cache) for _ in "12"]
        rows.append([f"first step of {name}" + ", pixels" * bool(settings), f"{times[1]:.2f}", f"{times[0]:.1f}"])
    return Table("Seconds to start", ["what", "warm", "cold compile cache"], rows)
