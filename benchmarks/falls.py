"""How often the kart falls while each method collects its labels, and how often the policy does afterwards."""

import functools
from collections.abc import Callable

import gymnasium as gym
from sklearn.linear_model import Ridge

from imitation_envs import Run, algorithms, evaluate
from imitation_envs.comparison.report import Table, plus_minus
from imitation_envs.wrappers import DAggerWrapper, Novelty, Uncertainty

SEEDS = range(5)
TEST_SEED = 1_000_000
FALL_REWARD = -25  # a fall costs 50, and no other step comes near half of that

# Each method's algorithm and query rule.
METHODS = {
    "cloning": (algorithms.behavior_cloning, None),
    "DAgger": (algorithms.dagger, None),
    "`Uncertainty(0.2, takeover=True)`": (algorithms.dagger, Uncertainty),
    "`Novelty(0.2, takeover=True)`": (algorithms.dagger, Novelty),
    "`dart`": (algorithms.dart, None),
    "`dart(alpha=1)`": (functools.partial(algorithms.dart, alpha=1), None),
}


def make_kart() -> gym.Env:
    return gym.make("imitation_envs/KartRacing-v0", obs_type="pixels", obs_size=(19, 25))


def one_run(algorithm: Callable[..., Run], rule: type | None, seed: int) -> tuple[int, int, float]:
    """The labels, the falls while collecting, and the falls in a lap afterwards."""
    env = DAggerWrapper(make_kart(), query=rule and rule(0.2, takeover=True))
    run = algorithm(env, Ridge(), rounds=4, steps_per_round=1000, eval_episodes=0, seed=seed, progress=False)
    rewards = env.dataset.joined()["reward"]
    afterwards = evaluate(run.policy, make_kart(), episodes=10, seed=TEST_SEED).metrics["falls"]
    return len(env.dataset), int((rewards < FALL_REWARD).sum()), afterwards


def falls() -> Table:
    """A row for each method."""
    rows = []
    for name, (algorithm, rule) in METHODS.items():
        labels, collecting, afterwards = zip(*(one_run(algorithm, rule, seed) for seed in SEEDS))
        rows.append([name, f"{sum(labels) / len(labels):,.0f}", plus_minus(collecting, 1), plus_minus(afterwards, 1)])
    return Table("Falls", ["method", "labels", "while collecting", "per lap afterwards"], rows)
