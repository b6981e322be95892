"""`imitation-envs evaluate`, and the test that ends a training run."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from imitation_envs.cli import options
from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.output import Result, add_scores, reporting
from imitation_envs.cli.sources import load_actor
from imitation_envs.learning import evaluation

_EPISODES = 20


def evaluate(
    env_id: options.Env,
    settings: options.EnvSettings = None,
    policy: options.Policy = "oracle",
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
    choice = EnvChoice.parse(env_id, settings)
    count: Any = options.value_of(episodes)
    with reporting(as_json) as result, choice.make() as env:
        actor = load_actor(policy, env, skill, vec_normalize, trust)
        result.data = {"env": choice.id, "policy": policy}
        add_scores(result, f"{policy} on {choice.name}", evaluation.evaluate(actor, env, episodes=count, seed=seed))


def add_policy(
    result: Result, title: str, choice: EnvChoice, policy: Any, path: Path, episodes: int | None, seed: int
) -> None:
    """Test a policy that has just been saved, on the held-out split where the env has one, and say how to see it."""
    test = choice.held_out()
    if episodes != 0:
        with test.make() as env:
            count: Any = episodes or ("all" if env.metadata.get("episodes") else _EPISODES)
            where = "new episodes" if test is choice else "the test split"
            add_scores(result, f"{title}, on {where}", evaluation.evaluate(policy, env, episodes=count, seed=seed))
    result.data["policy"] = path
    command = shlex.join(["imitation-envs", "watch", *test.typed, "--policy", str(path)])
    result.lines = [f"Saved {path}", f"See it: {command}"]
