"""Passing a flawed teacher: by roll-outs, and by RL after DAgger, against the same RL from scratch."""

import functools
import math
from pathlib import Path
from typing import Any, Unpack

import gymnasium as gym
import numpy as np

import imitation_envs
from imitation_envs import algorithms, evaluate
from imitation_envs.common.lazy import require
from imitation_envs.comparison.jobs import Running, run_jobs
from imitation_envs.comparison.report import Records, Table, column, curve, grouped, panels, plus_minus
from imitation_envs.experiments.network import network_learner
from imitation_envs.experts import batched, make_expert
from imitation_envs.wrappers import Run, VectorDAggerWrapper

_IDS = {"Kart": "imitation_envs/KartRacing-v0", "Platformer": "imitation_envs/Platformer-v0"}
_SKILL = 0.5
_TEST_SEED, _TEST_EPISODES = 10**6, {"Kart": 10, "Platformer": 300}
_MARGIN = 0.1  # a policy has passed the teacher when it is this share of the way on to the flawless oracle

_IMITATORS: dict[str, Any] = {"DAgger": algorithms.dagger, "AggreVaTe": algorithms.aggrevate, "LOLS": algorithms.lols}
_IMITATION = {
    "Kart": {"num_envs": 4, "steps_per_round": 1000, "rollout_horizon": 50, "eval_episodes": 10},
    "Platformer": {"num_envs": 32, "steps_per_round": 3200, "rollout_horizon": 20, "eval_episodes": 100},
}

_CLONED, _BOLD, _SCRATCH = "DAgger, then fine_tune", "The same, with target_kl=0.3", "PPO from scratch"
_BUDGETS = {"Kart": 12_000, "Platformer": 24_000}  # env steps
_LIMIT = 200_000  # a run that has not passed the teacher within its budget goes on until it has, or until this
# For each method, the quickest to pass of the same 12 random settings, on seeds that the experiment does not use.
# A clone must not fall by 10% on the way, and _CLONED must also keep fine_tune's own target_kl.
_KEYS = ("labels", "n_envs", "n_steps", "learning_rate", "gamma", "width", "noise")
_SEARCHED = {
    ("Kart", _CLONED): (1000, 2, 256, 5e-4, 0.95, 64, 0.5),
    ("Kart", _BOLD): (1000, 2, 128, 5e-4, 0.95, 64, 1),
    ("Kart", _SCRATCH): (0, 4, 32, 2e-3, 0.9, 64, 1),
    ("Platformer", _CLONED): (3000, 4, 64, 1e-3, 0.95, 128, 1),
    ("Platformer", _BOLD): (1000, 16, 16, 2e-3, 0.9, 128, 1),
    ("Platformer", _SCRATCH): (0, 16, 16, 2e-3, 0.9, 128, 1),
}
_DEFAULT_LABELS = {_CLONED: 4000, _SCRATCH: 0}


def measure(quick: bool, **running: Unpack[Running]) -> Records:
    """A record for each round of imitation and each update of RL, with the returns to set it against."""
    require("stable_baselines3", "sb3")
    jobs: Records = []
    for seed in range(1 if quick else 5):
        for task in _IDS:
            job: dict[str, Any] = {"task": task, "seed": seed}
            jobs += [job | {"method": method, "rounds": 2 if quick else 10} for method in _IMITATORS]
            job |= {"budget": 4000, "limit": 4000} if quick else {"budget": _BUDGETS[task], "limit": _LIMIT}
            for method in (_CLONED, _SCRATCH) if quick else (_CLONED, _BOLD, _SCRATCH):
                jobs.append(job | {"method": method, "ppo": "searched"} | dict(zip(_KEYS, _SEARCHED[task, method])))
            for method, labels in () if quick else _DEFAULT_LABELS.items():
                jobs.append(job | {"method": method, "ppo": "defaults", "labels": labels})
    return run_jobs(_run, jobs, **running)


def _run(task: str, method: str, **settings: Any) -> Records:
    records = _imitate(task, method, **settings) if method in _IMITATORS else _reinforce(task, method, **settings)
    return [record | _references(task) for record in records]


def _score(policy: Any, task: str) -> float:
    env = gym.make_vec(_IDS[task], _TEST_EPISODES[task])
    return evaluate(policy, env, episodes=env.num_envs, seed=_TEST_SEED).mean_return


@functools.cache
def _references(task: str) -> dict[str, float]:
    """The returns of random play, the teacher and the flawless oracle, and the bar for having passed the teacher."""
    env = gym.make(_IDS[task])
    env.action_space.seed(0)
    random = batched(lambda observations: [env.action_space.sample() for _ in observations])
    players = {"random": random, "teacher": make_expert(env, skill=_SKILL), "oracle": make_expert(env)}
    scores = {name: _score(player, task) for name, player in players.items()}
    return scores | {"bar": scores["teacher"] + _MARGIN * (scores["oracle"] - scores["teacher"])}


def _taught(task: str, num_envs: int) -> VectorDAggerWrapper:
    env = gym.make_vec(_IDS[task], num_envs)
    return VectorDAggerWrapper(env, make_expert(env, skill=_SKILL))


def _imitate(task: str, method: str, seed: int, rounds: int) -> Records:
    from stable_baselines3 import PPO

    records: Records = []

    def test(run: Run) -> None:
        record = {key: run.history[-1][key] for key in ("round", "labels", "queries")}
        record["expert_share"] = env.dataset.expert_acted.mean()  # of the labelled steps, those that it drove
        records.append(record | {"latest": _score(run.last_policy, task), "score": _score(run.policy, task)})

    options: dict[str, Any] = _IMITATION[task] | {"rounds": rounds, "seed": seed, "callback": test, "progress": False}
    if method == "DAgger":
        del options["rollout_horizon"]
    model = PPO("MlpPolicy", gym.make(_IDS[task]), seed=seed, device="cpu")
    env = _taught(task, options.pop("num_envs"))
    _IMITATORS[method](env, network_learner(model), **options)
    return records


def _model(task: str, seed: int, n_envs: int = 0, width: int = 64, noise: float = 1, **settings: Any) -> Any:
    """PPO with the searched settings and normalised rewards; or, given none, as SB3 makes it."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecNormalize

    env: Any = imitation_envs.make_vec_env(_IDS[task], n_envs or 1)
    if n_envs:
        env = VecNormalize(env, norm_obs=False, gamma=settings["gamma"])
        network = {"log_std_init": math.log(noise), "net_arch": [width, width]}
        settings |= {"policy_kwargs": network, "batch_size": 128}
    return PPO("MlpPolicy", env, seed=1000 * seed, device="cpu", **settings)


def _reinforce(
    task: str, method: str, seed: int, budget: int, limit: int, ppo: str, labels: int, **settings: Any
) -> Records:
    """The score after every update, against all env steps so far. With `labels`, DAgger comes first."""
    from imitation_envs.learning.sb3.learner import SB3Learner

    if ppo == "searched" and method != _CLONED:
        settings["target_kl"] = 0.3
    model, records = _model(task, seed, **settings), []

    def test(rl_steps: int) -> None:
        policy = SB3Learner(model).snapshot(model.observation_space, model.action_space)
        records.append({"steps": labels + rl_steps, "score": _score(policy, task)})

    def goes_on(variables: dict[str, Any], _: Any) -> bool:
        if variables["n_steps"] == 0 and model._n_updates:  # the first step after an update
            test(model.num_timesteps - model.n_envs)
        return records[-1]["steps"] < budget or max(one["score"] for one in records) < _references(task)["bar"]

    if labels:
        options: Any = {"rounds": 4, "steps_per_round": labels // 4, "eval_episodes": 0, "progress": False}
        _taught(task, 1).learn(network_learner(model, settings.get("width", 64)), seed=seed, **options)
    test(0)
    if labels:
        warm_up = model.n_envs * model.n_steps if ppo == "searched" else None
        algorithms.fine_tune(model, limit - labels, warm_up=warm_up, callback=goes_on)  # it keeps the model's noise
    else:
        model.learn(limit, goes_on)
    return records


def report(records: Records, folder: Path) -> list[Table]:
    """The reference returns, what roll-outs reach, and how soon RL passes the teacher."""
    imitation = [record for record in records if record["method"] in _IMITATORS]
    rl = [record for record in records if "ppo" in record]
    searched = [record for record in rl if record["ppo"] == "searched" and record["steps"] <= record["budget"]]
    _plot(imitation, "labels", "latest", "round", "Labelled steps", folder / "teacher-rollouts.png")
    _plot(searched, "steps", "score", "steps", "Env steps, DAgger's included", folder / "teacher-rl.png")
    players = ["random", "teacher", "oracle"]
    references = [[task, *(f"{one[0][name]:,.0f}" for name in players)] for task, one in grouped(rl, "task").items()]
    header = ["task", "PPO settings", "method", "worst fall below the clone", "return at the budget", "passed"]
    return [
        Table("Reference returns", ["task", "random", "flawed teacher", "flawless oracle"], references),
        Table(
            "Learning from roll-outs",
            ["task", "method", "return", "of the last policy", "expert calls"],
            [[*names, *_imitation_cells(runs)] for names, runs in _runs(imitation, "task", "method").items()],
        ),
        Table("RL after DAgger, and from scratch", [*header, "steps to pass", "share of scratch's"], _rl_rows(rl)),
    ]


def _runs(records: Records, *keys: str) -> dict[tuple[str, ...], list[Records]]:
    """Each seed's records, for each combination of the keys."""
    named = grouped([record | {"names": tuple(record[key] for key in keys)} for record in records], "names")
    return {names: list(grouped(group, "seed").values()) for names, group in named.items()}


def _imitation_cells(runs: list[Records]) -> list[str]:
    returns = [plus_minus([run[-1][key] for run in runs], 0) for key in ("score", "latest")]
    return [*returns, f"{np.mean([run[-1]['queries'] for run in runs]):,.0f}"]


def _steps_to_pass(run: Records) -> int:
    """A run that never passes counts with its limit."""
    return next((record["steps"] for record in run if record["score"] >= record["bar"]), run[0]["limit"])


def _fall_below_clone(run: Records) -> float:
    """On a scale where random play is 0 and the clone 1."""
    above_random = column(run, "score") - column(run, "random")
    return 1 - above_random.min() / above_random[0]


def _score_at_budget(run: Records) -> float:
    return [record["score"] for record in run if record["steps"] <= record["budget"]][-1]


def _rl_rows(records: Records) -> list[list[str]]:
    rows, all_runs = [], _runs(records, "task", "ppo", "method")
    for (task, ppo, method), runs in sorted(all_runs.items(), key=lambda item: item[0][:2]):
        steps = [_steps_to_pass(run) for run in runs]
        fall = share = ""
        if method != _SCRATCH:
            steps_from_scratch = [_steps_to_pass(run) for run in all_runs[task, ppo, _SCRATCH]]
            fall = f"{max(map(_fall_below_clone, runs)):.1%}"
            share = f"{np.mean(steps) / np.mean(steps_from_scratch):.2f}"
        ends = [_score_at_budget(run) for run in runs]
        passed = sum(column(run, "score").max() >= run[0]["bar"] for run in runs)
        cells = [fall, plus_minus(ends, 0), f"{passed} of {len(runs)}", plus_minus(steps, 0), share]
        rows.append([task, ppo, method, *cells])
    return rows


def _plot(records: Records, x: str, y: str, by: str, across: str, path: Path) -> None:
    figure, row = panels(len(_IDS))
    for axes, (task, group) in zip(row, grouped(records, "task").items()):
        for method, points in grouped(group, "method").items():
            curve(axes, points, x, y, method, by=by)
        random, teacher, oracle = (group[0][name] for name in ("random", "teacher", "oracle"))
        axes.axhline(teacher, color="black", linestyle="--", linewidth=1, label="flawed teacher")
        axes.axhline(oracle, color="black", linestyle=":", linewidth=1, label="flawless oracle")
        axes.set(title=task, xlabel=across, ylabel="Return", ylim=(random, oracle + (oracle - random) / 20))
        axes.legend(fontsize=8, loc="lower right")
    figure.savefig(path)
