"""`imitation-envs train`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from imitation_envs.cli import learners, options, recipe, sources
from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.evaluate import add_policy
from imitation_envs.cli.folders import POLICY, RunFolder
from imitation_envs.cli.output import reporting, table_of, tell
from imitation_envs.learning.composites import MixturePolicy, StepwisePolicy
from imitation_envs.storage.atomic import replacing
from imitation_envs.wrappers import DAggerWrapper, VectorDAggerWrapper

_SB3_FILE = "sb3-model.zip"
_COMPOSITE = ("smile", "searn", "forward_training")  # their result is no single model


def train(
    env_id: options.Env,
    settings: options.EnvSettings = None,
    expert: Annotated[str | None, Option(metavar="SOURCE", help=f"Who labels: {options.SOURCES}.")] = None,
    learner: Annotated[str | None, Option(metavar="NAME", help=f"{learners.CHOICES}.")] = None,
    algorithm: Annotated[str, Option(metavar="NAME", help=f"{', '.join(recipe.ALGORITHMS)}.")] = "dagger",
    option: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="The algorithm's own, as alpha=0.2.")] = None,
    beta: Annotated[str | None, Option(metavar="SCHEDULE", help=f"The expert's share: {recipe.SCHEDULES}.")] = None,
    rounds: Annotated[int | None, Option(min=0, help="By default 10. More extends a finished run.")] = None,
    steps_per_round: options.StepsPerRound = 1000,
    max_labels: Annotated[int | None, Option(min=1, help="Never ask the expert for more.")] = None,
    query: Annotated[str | None, Option(metavar="RULE", help=f"When to ask: {recipe.QUERY_RULES}.")] = None,
    takeover: Annotated[bool, Option("--takeover", help="The expert also acts while the rule fires.")] = False,
    reuse_within: Annotated[float | None, Option(help="Novelty reuses the label of a state this close.")] = None,
    skill: options.Skill = 1.0,
    demonstrations: options.Demonstrations = None,
    fine_tune: Annotated[int | None, Option(min=1, metavar="STEPS", help="Then run an SB3 learner's own RL.")] = None,
    num_envs: Annotated[int, Option(min=1, max=4096, help="Envs that step as one batch.")] = 1,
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
    choice = EnvChoice.parse(env_id, settings)
    keywords = recipe.keywords_for(algorithm, option, beta)
    how = recipe.with_schedule(keywords) | {"steps_per_round": steps_per_round, "max_labels": max_labels, "seed": seed}
    how |= {"eval_episodes": eval_episodes, "workers": workers, "engine": engine}
    rule = recipe.query_rule(query, takeover, reuse_within)
    options.check_choice("--engine", engine, ("local", "ray"))
    if fine_tune and (learner not in learners.SB3 or algorithm in _COMPOSITE):
        raise ValueError(f"--fine-tune needs one SB3 model: --learner ppo or the like, and no {', '.join(_COMPOSITE)}")
    if rounds == 0 and (not demonstrations or algorithm in _COMPOSITE):
        raise ValueError(f"--rounds 0 fits one model to --demonstrations: give those, and no {', '.join(_COMPOSITE)}")
    with reporting(as_json) as result, choice.make() as plain:
        learner = learner or learners.default_learner(plain)
        dataset, recordings = sources.load_demonstrations(demonstrations, plain)
        source, teacher = expert or "oracle", _nobody
        if demonstrations and not (expert or rounds or sources.has_oracle(plain)):
            tell("There is no expert to ask, so this fits the demonstrations alone")
            rounds = 0
        else:
            teacher = sources.load_actor(source, plain, skill, vec_normalize, trust)
        model = learners.build(learner, choice, plain, seed)
        if rounds is not None or algorithm != "forward_training":  # which works its rounds out
            rounds = how["rounds"] = 10 if rounds is None else rounds

        fixed = choice.described() | {"--expert": source, "--skill": skill, "--learner": learner}
        fixed |= {"--algorithm": algorithm, "--option": sorted(keywords.items()), "--query": query}
        fixed |= {"--takeover": takeover, "--reuse-within": reuse_within, "--steps-per-round": steps_per_round}
        fixed |= {"--demonstrations": recordings, "--num-envs": num_envs, "--workers": workers, "--seed": seed}
        fixed |= {"--eval-episodes": eval_episodes, "expert file": sources.file_digest(source, vec_normalize)}
        fixed |= {"--rounds": rounds} if algorithm in recipe.PLANS_ITS_ROUNDS else {}
        words = [choice.name, algorithm, learner]
        code = [sources.module_digest(name) for name in (source, choice.id)]
        folder = _folder(out, words, fixed, code, rounds, max_labels)

        with contextlib.closing(choice.make(num_envs)) as collecting:
            env = (VectorDAggerWrapper if num_envs > 1 else DAggerWrapper)(
                collecting, teacher, query=rule, dataset=dataset
            )
            with folder.opened(env.dataset):
                how["callback"] = lambda run: folder.write(history=run.history, max_labels=max_labels)
                run = recipe.algorithm_named(algorithm)(env, model, checkpoint=folder.checkpoint, eval_env=plain, **how)
                folder.write(history=run.history)
                _save(folder.path, run.policy, model)
                if run.history:
                    run.plot(folder.path / "curves.png")
                    result.tables.append(table_of(f"{algorithm} with {learner} on {choice.name}", _brief(run.history)))
                result.data = {"env": choice.id, "algorithm": algorithm, "learner": learner, "folder": folder.path}
                result.data |= {"labels": len(env.dataset), "history": run.history}
                add_policy(result, "The policy", choice, run.policy, folder.path / POLICY, test_episodes, seed)
                if fine_tune:
                    tuned = folder.path / f"fine-tuned-{fine_tune}"
                    policy = _save(tuned, learners.fine_tuned(model, fine_tune, plain), model)
                    result.data["clone"] = {name: result.data.get(name) for name in ("policy", "mean_return")}
                    add_policy(result, "After fine-tuning", choice, policy, tuned / POLICY, test_episodes, seed)


def _brief(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """At most nine columns, and no count that only repeats the labels, so that the table fits a terminal."""
    same = [key for key in ("steps", "queries") if all(record[key] == record["labels"] for record in history)]
    return [{key: record[key] for key in [key for key in record if key not in same][:9]} for record in history]


def _nobody(obs: Any) -> None:
    """The expert of a run of no rounds, which asks nothing."""


def _folder(
    out: Path | None, words: list[str], fixed: dict[str, Any], code: Any, rounds: int | None, max_labels: int | None
) -> RunFolder:
    """A changed expert or env, or a shorter run than the one in the folder, gets a folder of its own."""
    folder = RunFolder(out, fixed) if out else RunFolder.named(words, fixed, code)
    if not folder.has_passed(rounds, max_labels):
        return folder
    if out:
        raise ValueError(f"the run in {out} is already past this --rounds or --max-labels: choose another --out")
    return RunFolder.named(words, fixed, code, rounds, max_labels)


def _save(folder: Path, policy: Any, model: Any) -> Any:
    policy.save(folder / POLICY)
    if hasattr(model, "policy_kwargs") and not isinstance(policy, MixturePolicy | StepwisePolicy):
        with replacing(folder / _SB3_FILE) as file:
            model.save(file)
    return policy
