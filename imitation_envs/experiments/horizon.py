"""How the extra cost grows with the horizon T on the tightrope: as T² for cloning, and as T for the others."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from sklearn.linear_model import LogisticRegression

from imitation_envs import algorithms, evaluate, theory
from imitation_envs.experiments.report import Records, Table, curve, grouped, panels, plus_minus
from imitation_envs.experts import make_expert
from imitation_envs.wrappers import VectorDAggerWrapper

_LABELS = 512  # for each step of the horizon, whatever the method
_LANES = 128  # episodes in a round of DAgger
_TEST_SEED = 10**6
_BOUNDS = {"Cloning": "T²ε", "Forward training": "uTε", "DAgger": "uTε"}


def jobs(quick: bool) -> list[dict[str, Any]]:
    horizons, seeds, test_steps = ((4, 16, 64), 1, 60_000) if quick else ((4, 8, 16, 32, 64, 128), 5, 200_000)
    return [
        {"method": method, "horizon": horizon, "seed": seed, "episodes": test_steps // horizon}
        for seed in range(seeds)
        for method in _BOUNDS
        for horizon in horizons
    ]


def run(method: str, horizon: int, seed: int, episodes: int) -> Records:
    def wrapped(num_envs: int) -> VectorDAggerWrapper:
        return VectorDAggerWrapper(gym.make_vec("imitation_envs/Tightrope-v0", num_envs, horizon=horizon))

    plans: dict[str, tuple[Any, int, dict[str, int]]] = {
        "Cloning": (algorithms.behavior_cloning, _LABELS, {"rounds": 1, "steps_per_round": _LABELS * horizon}),
        "Forward training": (algorithms.forward_training, _LABELS, {"block": 1, "steps_per_round": _LABELS}),
        "DAgger": (algorithms.dagger, _LANES, {"rounds": _LABELS // _LANES, "steps_per_round": _LANES * horizon}),
    }
    train, num_envs, plan = plans[method]
    env = wrapped(num_envs)
    policy = train(env, LogisticRegression(alpha=1e-3), seed=seed, eval_episodes=0, progress=False, **plan).policy

    # The cost, the losses and u each have episodes of their own, so that a bound is not true by construction.
    test, seeds = wrapped(min(episodes, 1024)), _TEST_SEED * (1 + 3 * seed + np.arange(3))
    returns = [evaluate(one, test, episodes=episodes, seed=seeds[0]).mean_return for one in (make_expert(test), policy)]
    record = {"labels": len(env.dataset), "extra_cost": returns[0] - returns[1]}
    if method == "Cloning":
        loss = theory.loss_on_expert_states(policy, test, episodes=episodes, seed=seeds[1])
        return [record | {"loss": loss, "bound": theory.cloning_bound(horizon, loss)}]
    loss = theory.loss_on_own_states(policy, test, episodes=episodes, seed=seeds[1])
    u = theory.estimate_u(policy, wrapped(100), seed=seeds[2])
    return [record | {"loss": loss, "u": u, "bound": theory.own_distribution_bound(horizon, loss, u)}]


def _slope(records: Records) -> float:
    horizons, costs = np.log([[record[key] for record in records] for key in ("horizon", "extra_cost")])
    return np.polyfit(horizons, costs, 1)[0]


def report(records: Records, folder: Path) -> list[Table]:
    figure, (axes,) = panels()
    horizons, slopes = grouped(records, "horizon"), []
    for colour, (method, group) in enumerate(grouped(records, "method").items()):
        style = {"by": "horizon", "color": f"C{colour}"}
        curve(axes, group, "horizon", "extra_cost", method, marker="o", **style)
        curve(axes, group, "horizon", "bound", f"its bound, {_BOUNDS[method]}", linestyle=":", **style)
        slope = plus_minus([_slope(one) for one in grouped(group, "seed").values()])
        under = sum(record["extra_cost"] < record["bound"] for record in group)
        slopes.append([method, _BOUNDS[method], slope, f"{under} of {len(group)}"])
    axes.set(xscale="log", yscale="log", xlabel="Horizon T", ylabel="Cost above the expert's", title="Tightrope")
    axes.set_xticks(list(horizons), map(str, horizons))
    axes.minorticks_off()
    axes.legend(fontsize=8)
    figure.savefig(folder / "horizon-cost.png")
    costs = [
        [str(horizon), *map(_cost_and_bound, grouped(group, "method").values())] for horizon, group in horizons.items()
    ]
    return [
        Table("Growth of the extra cost", ["method", "paper's bound", "log-log slope", "runs under the bound"], slopes),
        Table("Extra cost (and its bound)", ["T", *_BOUNDS], costs),
    ]


def _cost_and_bound(records: Records) -> str:
    bound = np.mean([record["bound"] for record in records])
    return f"{plus_minus([record['extra_cost'] for record in records], 3)} ({bound:.3f})"
