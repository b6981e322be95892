"""How the extra cost grows with the horizon T on the tightrope: as T² for cloning, and as T for the others."""

from pathlib import Path
from typing import Any, Unpack

import gymnasium as gym
import numpy as np
from sklearn.linear_model import LogisticRegression

from imitation_envs import algorithms, evaluate, theory
from imitation_envs.comparison.jobs import Running, run_jobs
from imitation_envs.comparison.report import Records, Table, column, curve, grouped, panels, plus_minus
from imitation_envs.experts import make_expert
from imitation_envs.wrappers import VectorDAggerWrapper

_LABELS = 512  # for each step of the horizon, whatever the method
_NUM_ENVS = 128  # episodes in a round of DAgger
_TEST_SEED = 10**6
_BOUNDS = {"Cloning": "T²ε", "Forward training": "uTε", "DAgger": "uTε"}


def measure(quick: bool, **running: Unpack[Running]) -> Records:
    """A record for each method, horizon and seed."""
    horizons, seeds, test_steps = ((4, 16, 64), 1, 60_000) if quick else ((4, 8, 16, 32, 64, 128), 5, 200_000)
    jobs = [
        {"method": method, "horizon": horizon, "seed": seed, "episodes": test_steps // horizon}
        for seed in range(seeds)
        for method in _BOUNDS
        for horizon in horizons
    ]
    return run_jobs(_run, jobs, **running)


def _run(method: str, horizon: int, seed: int, episodes: int) -> Records:
    def wrapped(num_envs: int) -> VectorDAggerWrapper:
        return VectorDAggerWrapper(gym.make_vec("imitation_envs/Tightrope-v0", num_envs, horizon=horizon))

    plans: dict[str, tuple[Any, int, dict[str, int]]] = {
        "Cloning": (algorithms.behavior_cloning, _LABELS, {"rounds": 1, "steps_per_round": _LABELS * horizon}),
        "Forward training": (algorithms.forward_training, _LABELS, {"block": 1, "steps_per_round": _LABELS}),
        "DAgger": (
            algorithms.dagger,
            _NUM_ENVS,
            {"rounds": _LABELS // _NUM_ENVS, "steps_per_round": _NUM_ENVS * horizon},
        ),
    }
    train, num_envs, plan = plans[method]
    env = wrapped(num_envs)
    policy = train(env, LogisticRegression(alpha=1e-3), seed=seed, eval_episodes=0, progress=False, **plan).policy

    # The cost, the losses and u each have episodes of their own, so that a bound is not true by construction.
    test = wrapped(min(episodes, 1024))
    cost_seed, loss_seed, u_seed = (_TEST_SEED * (3 * seed + number) for number in (1, 2, 3))
    expert_return = evaluate(make_expert(test), test, episodes=episodes, seed=cost_seed).mean_return
    policy_return = evaluate(policy, test, episodes=episodes, seed=cost_seed).mean_return
    record = {"labels": len(env.dataset), "extra_cost": expert_return - policy_return}
    if method == "Cloning":
        loss = theory.loss_on_expert_states(policy, test, episodes=episodes, seed=loss_seed)
        return [record | {"loss": loss, "bound": theory.cloning_bound(horizon, loss)}]
    loss = theory.loss_on_own_states(policy, test, episodes=episodes, seed=loss_seed)
    u = theory.estimate_u(policy, wrapped(100), seed=u_seed)
    return [record | {"loss": loss, "u": u, "bound": theory.own_distribution_bound(horizon, loss, u)}]


def _slope(records: Records) -> float:
    """The power of the horizon that the extra cost grows as."""
    return np.polyfit(np.log(column(records, "horizon")), np.log(column(records, "extra_cost")), 1)[0]


def report(records: Records, folder: Path) -> list[Table]:
    """How fast each method's extra cost grows, and the costs beside their bounds."""
    figure, (axes,) = panels()
    horizons, slopes = grouped(records, "horizon"), []
    for colour, (method, group) in enumerate(grouped(records, "method").items()):
        style: dict[str, Any] = {"by": "horizon", "color": f"C{colour}"}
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
    bound = column(records, "bound").mean()
    return f"{plus_minus(column(records, 'extra_cost'), 3)} ({bound:.3f})"
