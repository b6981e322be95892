"""`imitation-envs compare`."""

import functools
from dataclasses import asdict
from typing import Annotated, Any

import gymnasium as gym
from typer import Option

import imitation_envs
from imitation_envs.cli import folders, options, user_code
from imitation_envs.cli.actors import ORACLE, ActorChoice
from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.learners import LearnerChoice
from imitation_envs.cli.normalizers import give_statistics, read_statistics
from imitation_envs.cli.output import reporting, tell
from imitation_envs.cli.recipe import ALGORITHMS
from imitation_envs.cli.values import one_of
from imitation_envs.cli.views import Views
from imitation_envs.comparison.compare import copy_of
from imitation_envs.learning.kinds import LearnerLike
from imitation_envs.wrappers import DAggerWrapper, VectorDAggerWrapper


def compare(
    env_id: options.Env,
    settings: options.EnvSettings = None,
    algorithms: Annotated[
        list[str] | None,
        Option("--algorithms", "--algorithm", metavar="A,B", help="By default behavior_cloning,dagger."),
    ] = None,
    expert: options.Expert = None,
    learner: options.Learner = None,
    history: options.History = None,
    learner_obs: options.LearnerObs = None,
    expert_obs: options.ExpertObs = None,
    seeds: Annotated[int, Option(min=1, help="Runs of each algorithm. More extends a finished comparison.")] = 5,
    max_labels: Annotated[int | None, Option(min=1, help="For each run. By default 10,000.")] = None,
    rounds: options.Rounds = None,
    steps_per_round: options.StepsPerRound = None,
    episodes: Annotated[int, Option("--episodes", "--test-episodes", min=1, help="To test each policy on.")] = 20,
    skill: options.Skill = 1.0,
    distil: options.Distil = False,
    concurrency: options.Concurrency = None,
    retries: options.Retries = None,
    num_envs: options.NumEnvs = 1,
    workers: Annotated[int | None, Option(min=1, help="Processes. By default, one for each core.")] = None,
    out: options.RunFolder = None,
    vec_normalize: options.VecNormalize = None,
    trust: options.Trust = False,
    as_json: options.Json = False,
) -> None:
    """Compare algorithms on equal labels, over several seeds.

    The same command goes on where it stopped.
    """
    typed = ",".join(algorithms or ["behavior_cloning", "dagger"]).split(",")
    names = list(dict.fromkeys(one_of("--algorithms", name.strip(), ALGORITHMS) for name in typed))
    teacher = ActorChoice(expert or ORACLE, skill, vec_normalize, trust, distil, concurrency, retries)
    student = LearnerChoice.parse(learner, history)
    views = Views(learner_obs, expert_obs).for_expert(expert, trust)
    sizes: dict[str, Any] = {"max_labels": max_labels, "rounds": rounds, "steps_per_round": steps_per_round}
    sizes["episodes"] = episodes
    with reporting(as_json) as result:
        choice = EnvChoice.parse(env_id, settings)
        described = choice.described() | teacher.described() | student.described() | views.described()
        fixed = folders.as_settings(described | sizes | {"--num-envs": num_envs})
        sources = [teacher.source, choice.id, student.name, *views.functions()]
        code = list(map(user_code.file_digest, sources))
        default = folders.default_path([choice.name, "compare", student.short_name], fixed, code)
        folder = out or default
        try:
            comparison = imitation_envs.compare(
                functools.partial(_wrapped_env, choice, teacher, views, num_envs),
                learner=functools.partial(_new_learner, choice, student, views),
                algorithms=names,
                seeds=seeds,
                checkpoint=folder / folders.CHECKPOINT / default.name,  # so that an --out may serve other settings
                workers=workers,
                **sizes,
            )
        except KeyboardInterrupt:
            tell(f"Stopped. The finished runs are in {folder}, and the same command goes on from there")
            raise
        comparison.save(folder)
        result.tables = [comparison.table()]
        result.data = {"env": choice.id, "learner": student.name, "folder": folder}
        result.data |= {"table": asdict(result.tables[0]), "records": comparison.records}
        result.lines = [f"The plot, the table and the raw numbers are in {folder}"]


def _wrapped_env(
    choice: EnvChoice, expert: ActorChoice, views: Views, num_envs: int
) -> DAggerWrapper | VectorDAggerWrapper:
    """A worker loads the expert itself, so that it need not be one that can be pickled."""
    env = choice.make(num_envs)
    give_statistics(env, read_statistics([expert.source]))
    return views.wrap(env, expert.load(env))


def _new_learner(choice: EnvChoice, learner: LearnerChoice, views: Views, wrapped: gym.Wrapper) -> LearnerLike:
    """Each run seeds its learner again."""
    built = learner.build(choice, views, wrapped.env, seed=0)
    return copy_of(built, wrapped) if learner.is_ready_made else built
