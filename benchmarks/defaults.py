"""What learning gives with no setting but the seed, on other people's tasks, experts and recordings.

The defaults were chosen on seeds from 10 on, and are measured on seeds 0 to 4.
"""

import math
import warnings
from collections.abc import Callable
from statistics import median

import gymnasium as gym
from stable_baselines3 import PPO

import race  # noqa: F401, as it puts tests/ on the path

# isort: split
import classic
import grid_worlds
import outside
from imitation_envs import Dataset, Policy, Run, algorithms, evaluate
from imitation_envs.comparison.report import Table, span
from imitation_envs.experts import make_expert
from imitation_envs.learning import History, SB3Learner
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.wrappers import DAggerWrapper, VectorDAggerWrapper

SEEDS = range(5)
WIDTHS = (1, 1024)
EPOCHS = (10, 100, 1000)
KART = "imitation_envs/KartRacing-v0"

type MakeLearner = Callable[[gym.Env], LearnerLike]

warnings.filterwarnings("ignore", ".*clipped")  # CS285's experts leave the bounds at most steps


def no_learner(env: gym.Env) -> None:
    return None


def ppo(env: gym.Env) -> PPO:
    return PPO("MlpPolicy", env)


def summary(values: list[float], digits: int = 2) -> str:
    """The median with the range."""
    return f"{median(values):z,.{digits}f} ({span(values, digits)})".replace("inf", "never")


def bodies() -> Table:
    """Labels until a round's policy has 90% of the expert's return, and the share that a whole budget ends with."""
    students = [
        ("PPO", ppo, 1500, False),
        ("no learner", no_learner, 3000, False),
        ("`History()`, blind", lambda env: History(), 10_000, True),
    ]
    rows = []
    for name, make_learner, budget, is_blind in students:
        runs = [[learn_body(body, make_learner, budget, is_blind, seed) for seed in SEEDS] for body in outside.BODIES]
        if is_blind:  # the race has the others'
            rows.append([f"{name}: labels to 90%", *(summary([labels for labels, _ in one], 0) for one in runs)])
        rows.append([f"{name}: share after {budget:,}", *(summary([share for _, share in one]) for one in runs)])
    return Table("CS285's experts", ["", *outside.BODIES], rows)


def learn_body(body: str, make_learner: MakeLearner, budget: int, is_blind: bool, seed: int) -> tuple[float, float]:
    """One run's two figures."""
    view = outside.blind(body) if is_blind else None
    env = DAggerWrapper(outside.make_body(body), outside.expert(body), learner_obs=view)
    needed = math.inf

    def test(run: Run) -> None:
        nonlocal needed
        if needed == math.inf and outside.reaches(body, run.policy, view=view):
            needed = len(env.dataset)

    run = env.learn(make_learner(env), max_labels=budget, seed=seed, callback=test, eval_episodes=0, progress=False)
    return needed, outside.share(body, run.policy, view=view)


def recordings() -> Table:
    """Cloning with no expert, by default and with fits of named lengths."""
    learners: dict[str, MakeLearner] = {"no learner": no_learner, "PPO": ppo}
    for epochs in EPOCHS:
        learners[f"PPO, {epochs:,} epochs"] = lambda env, epochs=epochs: SB3Learner(ppo(env), epochs=epochs)
    recorded = ("Walker2d", "HalfCheetah")
    rows = []
    for name, make_learner in learners.items():
        row = [name]
        for body in recorded:
            dataset = Dataset.from_arrays(*outside.recordings(body))
            policies = [clone(outside.make_body(body), dataset, make_learner, seed) for seed in SEEDS]
            row.append(summary([outside.share(body, policy, episodes=5) for policy in policies]))
        if make_learner in (no_learner, ppo):
            dataset = Dataset.load(outside.SHARED / "demonstrations" / "imitation_cartpole.npz")
            policies = [clone(gym.make("CartPole-v1"), dataset, make_learner, seed) for seed in SEEDS]
            row.append(summary([classic.Scale("CartPole-v1").share(policy) for policy in policies]))
        else:  # CartPole's return has a ceiling, so it needs no other lengths to compare with
            row.append("")
        rows.append(row)
    return Table("Share of the expert's return, from recordings alone", ["", *recorded, "CartPole"], rows)


def clone(env: gym.Env, dataset: Dataset, make_learner: MakeLearner, seed: int) -> Policy:
    """One fit to the recordings."""
    wrapper = DAggerWrapper(env, dataset=dataset)
    return algorithms.behavior_cloning(
        wrapper, make_learner(env), rounds=0, seed=seed, eval_episodes=0, progress=False
    ).policy


def widths() -> Table:
    """`learn(seed=seed)` on batches from one env to very many."""
    rows = []
    for task in (KART, *classic.EXPERTS):
        cells = [summary([learn_wide(task, width, seed) for seed in SEEDS]) for width in WIDTHS]
        rows.append([task.removeprefix("imitation_envs/"), *cells])
    header = ["envs", *(f"{width:,}" for width in WIDTHS)]
    return Table("Share of the way from a random policy to the expert", header, rows)


def learn_wide(task: str, width: int, seed: int) -> float:
    """The share that one run reaches."""
    env = VectorDAggerWrapper(gym.make_vec(task, width), classic.EXPERTS.get(task))
    policy = env.learn(seed=seed, progress=False).policy
    if task != KART:
        return classic.Scale(task).share(policy)
    kart = gym.make(KART)
    kart.action_space.seed(0)
    drivers = (lambda obs: kart.action_space.sample(), make_expert(kart), policy)
    random, expert, reached = (evaluate(one, kart, episodes=5, seed=outside.TEST_SEED).mean_return for one in drivers)
    return (reached - random) / (expert - random)


def grids() -> Table:
    """DAgger beside cloning, where a learner can get stuck."""
    rows = [["the expert", *(f"{grid_return(name, grid_worlds.best_actions(name)):.2f}" for name in grid_worlds.NAMES)]]
    for algorithm in (algorithms.dagger, algorithms.behavior_cloning):
        row = [f"`{algorithm.__name__}`"]
        for name in grid_worlds.NAMES:
            expert = grid_worlds.best_actions(name)
            envs = [DAggerWrapper(grid_worlds.make(name), expert) for _ in SEEDS]
            runs = [algorithm(env, seed=seed, progress=False) for env, seed in zip(envs, SEEDS)]
            row.append(summary([grid_return(name, run.policy) for run in runs]))
        rows.append(row)
    return Table("Mean return on 200 episodes", ["", *grid_worlds.NAMES], rows)


def grid_return(name: str, policy: object) -> float:
    """On the same held-out episodes for every policy."""
    return evaluate(policy, grid_worlds.make(name), episodes=200, seed=outside.TEST_SEED).mean_return


def poor_teacher() -> Table:
    """LOLS beside the flawed oracle that teaches it."""

    def platformers(count: int) -> gym.vector.VectorEnv:
        return gym.make_vec("imitation_envs/Platformer-v0", count, action_type="discrete")

    def progress(policy: object) -> float:
        return 100 * evaluate(policy, levels, episodes=300, seed=10**6).metrics["progress"]

    levels, students = platformers(300), []
    for seed in SEEDS:
        batch = platformers(64)
        env = VectorDAggerWrapper(batch, make_expert(batch, skill=0.5))
        students.append(progress(algorithms.lols(env, seed=seed, progress=False).policy))
    row = [f"{progress(make_expert(levels, skill=0.5)):.1f}", summary(students, 1)]
    return Table("Progress on 300 unseen levels, %", ["the teacher", "`lols`"], [row])
