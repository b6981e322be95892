"""`imitation-envs evaluate`, and the test that ends a training run."""

import contextlib
import shlex
from pathlib import Path
from typing import Annotated, Literal

import gymnasium as gym
from typer import Option

from imitation_envs.cli import options
from imitation_envs.cli.actors import ORACLE, ActorChoice, names_to_trust
from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.folders import POLICY
from imitation_envs.cli.output import Result, add_scores, reporting
from imitation_envs.cli.views import Views, adapt_for_policy
from imitation_envs.evaluation import evaluate_on
from imitation_envs.learning.policy import Policy

_EPISODES = 20


def evaluate(
    env_id: options.Env,
    settings: options.EnvSettings = None,
    policy: options.Policy = ORACLE,
    learner_obs: options.PolicyObs = None,
    episodes: Annotated[
        str, Option(metavar="N|all", help="all plays each of a fixed set once, such as the words.")
    ] = str(_EPISODES),
    seed: options.Seed = 0,
    skill: options.Skill = 1.0,
    vec_normalize: options.VecNormalize = None,
    trust: options.Trust = False,
    as_json: options.Json = False,
) -> None:
    """Score a policy or an expert over whole episodes."""
    if episodes.lower() != "all" and not (episodes.isdecimal() and int(episodes) > 0):
        raise ValueError(f"--episodes must be a whole number, 1 or more, or all, not {episodes!r}")
    count: int | Literal["all"] = int(episodes) if episodes.isdecimal() else "all"
    with reporting(as_json) as result:
        choice = EnvChoice.parse(env_id, settings)
        with contextlib.closing(choice.make()) as env:
            actor = ActorChoice(policy, skill, vec_normalize, trust).load(env)
            scores = evaluate_on(actor, adapt_for_policy(env, policy, Views(learner_obs), trust), count, seed)
        result.data = {"env": choice.id, "policy": policy}
        add_scores(result, f"{policy} on {choice.name}", scores)


def add_policy(
    result: Result,
    title: str,
    policy: Policy,
    folder: Path,
    choice: EnvChoice,
    env: gym.Env,
    views: Views,
    episodes: int | None,
    seed: int,
) -> None:
    """Test a policy that has just been saved, on `env` or its held-out split, and say how to see it."""
    test, path = choice.held_out(), folder / POLICY
    if episodes != 0:
        with contextlib.nullcontext(env) if test is choice else contextlib.closing(test.make()) as test_env:
            adapter = adapt_for_policy(test_env, str(folder), views, trust=False)
            count: int | Literal["all"] = episodes or ("all" if adapter.metadata["episodes"] else _EPISODES)
            scores = evaluate_on(policy, adapter, count, seed)
        add_scores(result, f"{title}, on {'new episodes' if test is choice else 'the test split'}", scores)
    command = ["imitation-envs", "watch", *test.typed, "--policy", str(path)]
    if views.learner is not None:
        command += ["--learner-obs", views.learner]
    if names_to_trust(path):
        command.append("--trust")
    result.data["policy"] = path
    result.lines = [f"Saved {path}", f"See it: {shlex.join(command)}"]
