"""`imitation-envs train`."""

import contextlib
import io
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import gymnasium as gym
from typer import Option

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.layers import is_single
from imitation_envs.cli import demonstrations as recordings
from imitation_envs.cli import options, released, sb3_files
from imitation_envs.cli.actors import ORACLE, ActorChoice, has_oracle
from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.evaluate import add_policy
from imitation_envs.cli.folders import FINE_TUNED, POLICY, SB3_MODEL, RunFolder
from imitation_envs.cli.job import Job, places_for
from imitation_envs.cli.learners import LearnerChoice
from imitation_envs.cli.normalizers import give_statistics, read_statistics, save_statistics
from imitation_envs.cli.output import Result, reporting, table_of, tell
from imitation_envs.cli.recipe import (
    ALGORITHMS,
    COMPOSITE,
    QUERY_RULES,
    SCHEDULES,
    Recipe,
    algorithm_named,
    parse_options,
)
from imitation_envs.cli.relabelling import relabelled
from imitation_envs.cli.values import one_of
from imitation_envs.cli.views import Views
from imitation_envs.data.dataset import Dataset
from imitation_envs.experts.base import AnyExpert
from imitation_envs.learning.policy import Policy
from imitation_envs.storage.atomic import replacing
from imitation_envs.training.checkpoint.identity import DifferentRun
from imitation_envs.training.progress import progress_bar

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm


_COLUMNS = ("round", "beta", "labels", "steps", "queries", "mean_return", "expert_return", "loss", "held_out_loss")
_MOST_COLUMNS = 9  # so that the table fits a terminal


def train(
    env_id: options.Env,
    settings: options.EnvSettings = None,
    expert: options.Expert = None,
    learner: options.Learner = None,
    history: options.History = None,
    learner_obs: options.LearnerObs = None,
    expert_obs: options.ExpertObs = None,
    algorithm: Annotated[str, Option(metavar="NAME", help=f"{', '.join(ALGORITHMS)}.")] = "dagger",
    option: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="The algorithm's own, as alpha=0.2.")] = None,
    beta: Annotated[str | None, Option(metavar="SCHEDULE", help=f"The expert's share: {SCHEDULES}.")] = None,
    max_labels: Annotated[int | None, Option(min=1, help="The budget; about 10,000 by default. More extends.")] = None,
    rounds: options.Rounds = None,
    steps_per_round: options.StepsPerRound = None,
    query: Annotated[str | None, Option(metavar="RULE", help=f"When to ask: {QUERY_RULES}.")] = None,
    takeover: Annotated[bool, Option("--takeover", help="The expert also acts while the rule fires.")] = False,
    reuse_within: Annotated[float | None, Option(help="Novelty reuses the label of a state this close.")] = None,
    skill: options.Skill = 1.0,
    distil: options.Distil = False,
    concurrency: options.Concurrency = None,
    retries: options.Retries = None,
    demonstrations: options.Demonstrations = None,
    read: options.Read = None,
    relabel: Annotated[bool, Option("--relabel", help="The expert labels the demonstrations afresh.")] = False,
    fine_tune: Annotated[int | None, Option(min=1, metavar="STEPS", help="Then run an SB3 learner's own RL.")] = None,
    num_envs: options.NumEnvs = 1,
    workers: Annotated[int, Option(min=1, max=1024, help="Processes that collect and label.")] = 1,
    engine: Annotated[str, Option(metavar="local|ray", help="Where the workers run.")] = "local",
    eval_episodes: Annotated[int | None, Option(min=0, help="To validate each round on; 0 keeps the last.")] = None,
    test_episodes: options.TestEpisodes = None,
    seed: options.Seed = 0,
    out: options.RunFolder = None,
    vec_normalize: options.VecNormalize = None,
    trust: options.Trust = False,
    as_json: options.Json = False,
) -> None:
    """Train a policy to imitate an expert, and save it.

    Labels are saved as they come, and the same command goes on where it stopped.
    """
    algorithm = one_of("--algorithm", algorithm, ALGORITHMS)
    recipe = Recipe(
        algorithm=algorithm,
        options=parse_options(algorithm, option, beta),
        rounds=rounds,
        steps_per_round=steps_per_round,
        max_labels=max_labels,
        query=query,
        takeover=takeover,
        reuse_within=reuse_within,
        num_envs=num_envs,
        workers=workers,
        engine=one_of("--engine", engine, ("local", "ray")),
        eval_episodes=eval_episodes,
        seed=seed,
    )
    student = LearnerChoice.parse(learner, history)
    teacher = ActorChoice(expert or ORACLE, skill, vec_normalize, trust, distil, concurrency, retries)
    views = Views(learner_obs, expert_obs).for_expert(expert, trust)
    if rounds == 0 and (not demonstrations or algorithm in COMPOSITE):
        raise ValueError(f"--rounds 0 fits one model to --demonstrations: give those, and no {', '.join(COMPOSITE)}")
    if (read or relabel) and not demonstrations:
        raise ValueError(f"{'--read' if read else '--relabel'} goes with --demonstrations")

    with reporting(as_json) as result:
        choice = EnvChoice.parse(env_id, settings)
        with contextlib.closing(choice.make(num_envs if choice.makes_batches else 1)) as plain:
            dataset = recordings.load_all(demonstrations, read, views.adapt(plain))
            actor = None
            if demonstrations and not (expert or rounds or relabel or has_oracle(plain)):
                tell("There is no expert to ask, so this fits the demonstrations alone")
                recipe = replace(recipe, rounds=0)
            else:
                actor = teacher.load(plain)
            statistics = read_statistics([expert, *(demonstrations or ())])
            asked = Job(choice, teacher, student, views, recipe, recordings.describe(dataset), relabel, statistics)
            for job, folder in places_for(asked, plain, out):
                try:
                    _run(result, job, folder, plain, actor, dataset, test_episodes, fine_tune)
                    return
                except DifferentRun as refusal:
                    if out or not folder.stored:
                        raise
                    tell(f"That is another run, as {refusal.args[0]}. This one takes another folder")


def _run(
    result: Result,
    job: Job,
    folder: RunFolder,
    plain: gym.Env,
    expert: AnyExpert | None,
    dataset: Dataset | None,
    test_episodes: int | None,
    fine_tune: int | None,
) -> None:
    """Train in this folder, save the policy and test it. `plain` is the env to validate and test on."""
    recipe = job.recipe
    model = job.learner.build(job.env, job.views, plain, recipe.seed)
    sb3_model = model if sb3_files.is_loaded_model(model) and recipe.algorithm not in COMPOSITE else None
    if fine_tune and (sb3_model is None or not is_single(plain)):
        raise ValueError(
            "--fine-tune needs one SB3 model that plays a single env by itself: --learner ppo or the like, and no "
            f"--history, {', '.join(COMPOSITE)}"
        )
    folder.refuse_another_run()  # before its files are read
    dataset = released.starting_labels(folder, dataset)
    if job.relabel and dataset is not None:
        dataset = relabelled(dataset, expert, plain, job.views, folder)
    with _collecting_env(job, plain) as collecting:
        give_statistics(collecting, job.statistics)
        env = job.views.wrap(collecting, expert, query=recipe.query_rule(), dataset=dataset)
        with folder.opened(env.dataset):
            folder.write(typed=job.views.described() | job.learner.described())
            run = algorithm_named(recipe.algorithm)(
                env,
                model,
                checkpoint=folder.checkpoint,
                eval_env=None if collecting is plain else plain,
                callback=lambda run: folder.write(history=run.history, max_labels=recipe.most_labels),
                **recipe.keywords(),
            )
            folder.write(history=run.history)
            _save(folder.path, run.policy, sb3_model)
            save_statistics(collecting, folder.path)
            if run.history:
                run.plot(folder.path / "curves.png")
                title = f"{recipe.algorithm} with {job.learner.name} on {job.env.name}"
                result.tables.append(table_of(title, _brief(run.history)))
            result.data = {"env": job.env.id, "algorithm": recipe.algorithm, "learner": job.learner.name}
            result.data |= {"folder": folder.path, "labels": len(env.dataset), "history": run.history}
            test = job.env, plain, job.views, test_episodes, recipe.seed
            add_policy(result, "The policy", run.policy, folder.path, *test)
            if fine_tune and sb3_model:
                tuned = folder.path / f"{FINE_TUNED}{fine_tune}"
                policy = _fine_tuned(sb3_model, fine_tune, job.views.adapt(plain))
                _save(tuned, policy, sb3_model)
                result.data["clone"] = {name: result.data.get(name) for name in ("policy", "mean_return")}
                add_policy(result, "After fine-tuning", policy, tuned, *test)


def _collecting_env(job: Job, plain: gym.Env) -> contextlib.AbstractContextManager[gym.Env]:
    """An env of its own, unless `plain` plays a batch: many such simulators can be made only once in a process."""
    if is_single(plain):
        return contextlib.closing(job.env.make(job.recipe.num_envs))
    if job.recipe.num_envs not in (1, adapt_env(plain).num_envs):
        raise ValueError(f"{job.env.name} plays a batch of a size of its own choosing: leave out --num-envs")
    return contextlib.nullcontext(plain)


def _brief(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The main columns and the env's first metrics, less any count that says nothing."""
    keys = dict.fromkeys([*_COLUMNS, *history[-1]])
    for count in ("steps", "queries"):
        if all(record[count] == record["labels"] for record in history):
            del keys[count]
    if not history[-1].get("clipped"):
        keys.pop("clipped", None)
    shown = sorted(keys, key=lambda key: key == "seconds")[:_MOST_COLUMNS]
    return [{key: record.get(key, math.nan) for key in shown} for record in history]


def _save(folder: Path, policy: Policy, sb3_model: BaseAlgorithm | None) -> None:
    policy.save(folder / POLICY)
    if sb3_model is not None:
        with replacing(folder / SB3_MODEL) as file:
            sb3_model.save(cast(io.BufferedIOBase, file))


def _fine_tuned(model: BaseAlgorithm, steps: int, seen: EnvAdapter) -> Policy:
    """Run the model's own RL, and give its actor as a policy."""
    from imitation_envs.algorithms import fine_tune

    with progress_bar(None, steps, "Fine-tuning") as show:

        def report(*_: object) -> bool:
            show(model.num_timesteps, "")
            return True

        fine_tune(model, steps, callback=report)
    return sb3_files.policy_of(model, seen.observation_space, seen.action_space)
