"""`imitation-envs play`: a person plays, or corrects a learner, and every label is kept."""

import contextlib
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from imitation_envs.cli import demonstrations as recordings
from imitation_envs.cli import options, released
from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.evaluate import add_policy
from imitation_envs.cli.folders import POLICY, RunFolder, Settings, as_settings, default_path
from imitation_envs.cli.learners import LearnerChoice
from imitation_envs.cli.normalizers import give_statistics, read_statistics, save_statistics
from imitation_envs.cli.output import reporting
from imitation_envs.cli.values import settings_of
from imitation_envs.cli.views import Views
from imitation_envs.data.examples import Examples
from imitation_envs.experts import KeyboardExpert
from imitation_envs.learning.learner import Learner
from imitation_envs.learning.policy import Policy
from imitation_envs.training.config import configure
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers import Intervention

if TYPE_CHECKING:
    from imitation_envs.cli.stage import _Stage

_ALGORITHM = "_play_round"  # stored checkpoints know a run by this name, and by those of `_Stage` and `_Recording`


class _Recording(Learner):
    """Stands where the learner would, while a person plays alone."""

    def fit(self, examples: Examples, seed: int) -> Policy:
        """It is never called."""
        raise TypeError("a recording has no learner")


def play(
    env_id: options.Env,
    settings: options.EnvSettings = None,
    learner: Annotated[
        str | None, Option(metavar="NAME", help="Teach one of those that `list` names, taking over when it errs.")
    ] = None,
    history: options.History = None,
    learner_obs: options.LearnerObs = None,
    demonstrations: options.Demonstrations = None,
    read: options.Read = None,
    steps_per_round: Annotated[int, Option(min=1, help="The learner is fitted again after this many.")] = 300,
    keys: options.Keys = None,
    fps: options.Fps = None,
    test_episodes: options.TestEpisodes = None,
    seed: options.Seed = 0,
    out: options.RunFolder = None,
    as_json: options.Json = False,
) -> None:
    """Play in a window, recording demonstrations, or teach a learner.

    Esc stops. The same command adds to the same labels.
    """
    from imitation_envs.cli.stage import _Stage
    from imitation_envs.envs import window

    student = LearnerChoice.parse(learner, history) if learner or history else None
    views = Views(learner_obs)
    person = KeyboardExpert(settings_of(keys) or None, fps=fps)
    with reporting(as_json) as result, contextlib.ExitStack() as stack:
        choice = EnvChoice.parse(env_id, settings)
        shown = stack.enter_context(choice.make_visible())
        stack.callback(window.close)
        give_statistics(shown, read_statistics(demonstrations or ()))
        dataset = recordings.load_all(demonstrations, read, views.adapt(shown))
        model = student.build(choice, views, shown, seed) if student else _Recording()
        described = choice.described() | views.described() | (student.described() if student else {"--learner": None})
        described |= {"--expert": "keyboard", "--demonstrations": recordings.describe(dataset)}
        described |= {"--steps-per-round": steps_per_round, "--seed": seed}
        words = [choice.name, "play", student.short_name] if student else [choice.name, "play"]
        folder = _folder(words, as_settings(described), out)
        folder.refuse_another_run()

        dataset = released.starting_labels(folder, dataset)
        stage = _Stage(shown, person)
        env = views.wrap(stage, person, query=Intervention(), dataset=dataset)
        config = configure(
            _ALGORITHM,
            {
                "rounds": sys.maxsize,
                "steps_per_round": steps_per_round,
                "seed": seed,
                "eval_episodes": 0,
                "checkpoint": folder.checkpoint,
                "progress": False,
            },
        )
        trainer = Trainer(env, model, config)
        with folder.opened(env.dataset):
            folder.write(typed=views.described() | {"--learner": learner})
            try:
                _play_rounds(trainer, stage)
            except KeyboardInterrupt:  # which is how playing ends
                if not stage.has_begun:
                    raise
            window.close()
            if len(env.dataset):
                save_statistics(shown, folder.path)
            policy = trainer.fit() if student else None
            if policy:
                policy.save(folder.path / POLICY)
                test_env = stack.enter_context(choice.make())
                add_policy(result, "The policy", policy, folder.path, choice, test_env, views, test_episodes, seed)
            else:
                command = ["imitation-envs", "train", *choice.typed, "--demonstrations", str(folder.path)]
                command += ["--learner-obs", learner_obs] if learner_obs else []
                result.lines = [f"Clone them: {shlex.join(command)} --rounds 0"]
        is_saved = folder.checkpoint.exists()
        result.data |= {"env": choice.id, "folder": folder.path if is_saved else None, "labels": len(env.dataset)}
        if is_saved:
            result.lines.insert(0, f"{len(env.dataset):,} labels are in {folder.path}")
        else:
            result.lines = ["Nothing was played, so nothing is saved"]


def _folder(words: list[str], settings: Settings, out: Path | None) -> RunFolder:
    begun_earlier = released.find_folders(words, settings, out, lambda stored: [default_path(words, stored)])
    return next(begun_earlier, None) or RunFolder(out or default_path(words, settings), settings)


def _play_rounds(trainer: Trainer, stage: _Stage) -> None:
    """The person plays alone until there is a policy, and from then on takes over at will."""
    from imitation_envs.cli.stage import SaveWhenIdle

    has_learner = not isinstance(trainer.learner, _Recording)
    with trainer:
        if has_learner:
            trainer.fit_recordings()
        for _ in trainer.rounds():
            stage.learner_plays = trainer.labeller.expert_adapter.may_abstain = trainer.policy is not None
            trainer.collect(trainer.policy, 0 if trainer.policy else 1, SaveWhenIdle(stage, trainer.save))
            if has_learner and len(trainer.dataset) > trainer.progress.fitted:
                stage.say(f"Learning from {len(trainer.dataset):,} labels")
                trainer.policy = trainer.fit()
