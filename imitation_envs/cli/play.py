"""`imitation-envs play`: a person plays, or corrects a learner, and every label is kept."""

import contextlib
import math
import shlex
import sys
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from imitation_envs.cli import demonstrations as recordings
from imitation_envs.cli import options
from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.evaluate import add_policy
from imitation_envs.cli.filming import Filmed
from imitation_envs.cli.folders import POLICY, RunFolder, as_settings, default_path
from imitation_envs.cli.learners import LearnerChoice
from imitation_envs.cli.output import reporting
from imitation_envs.cli.values import settings_of
from imitation_envs.cli.views import Views
from imitation_envs.experts import KeyboardExpert
from imitation_envs.learning.learner import Learner
from imitation_envs.training.trainer import Trainer
from imitation_envs.wrappers import DAggerWrapper, Intervention
from imitation_envs.wrappers.hooks import StepHook

_IDLE = 2  # seconds
_NOTHING = "Nothing was played, so nothing is saved"


class _Stage(Filmed):
    """The env in the window, with the keys under it."""

    render_mode = "human"

    def __init__(self, env: Any, person: KeyboardExpert) -> None:
        from imitation_envs.envs import window

        self.window, self.keymap = window, person.keymap(env)
        super().__init__(env, lambda frame: window.show(window.from_array(frame), 0), math.inf, self.keymap.screen_fps)
        self.has_learner = self.has_begun = False

    def say(self, words: str) -> None:
        self.window.invite(self.keymap.help, words, self.keymap.screen_fps)

    def reset(self, **keywords: Any) -> Any:
        is_first, self.has_begun = not self.has_begun, True
        if is_first:
            self.say(f"{'You play' if self.keymap.typed else 'Press a key to start'}    Esc: stop")
        result = super().reset(**keywords)
        if is_first and not self.keymap.typed:
            self.window.wait_for_key()
        return result

    def annotate_step(self, action: Any) -> None:
        if self._annotate and not self.has_learner:
            self._annotate(None, None, False)


class _Recording(Learner):
    """Stands where the learner would, while a person plays alone."""

    def fit(self, examples: Any, seed: int) -> Any:
        return None


class _SaveWhenIdle(StepHook):
    """The loop saves between steps, but a game that waits for a key may see no next step for hours."""

    def __init__(self, stage: _Stage, save: Callable[[], None]) -> None:
        super().__init__()
        self._stage, self._save = stage, save

    def before(self, step: Any, labeller: Any) -> None:
        window, keymap = self._stage.window, self._stage.keymap
        waits = keymap.typed or (keymap.choose([]) is None and not window.is_held(keymap.keys))
        if waits and not self._stage.has_learner and not window.wait_for_key(_IDLE):
            self._save()


def _play_round(loop: Trainer) -> Any:
    """The person plays alone until there is a policy, and from then on takes over at will."""
    stage = loop.adapter.env
    stage.has_learner = loop.labeller.expert_adapter.may_abstain = loop.policy is not None
    loop.collect(loop.policy, 0 if loop.policy else 1, _SaveWhenIdle(stage, loop.save))
    if isinstance(loop.learner, _Recording):
        return None
    if len(loop.dataset) > loop.fitted:
        stage.say(f"Learning from {len(loop.dataset):,} labels")
    return loop.fit()


def play(
    env_id: options.Env,
    settings: options.EnvSettings = None,
    learner: Annotated[
        str | None, Option(metavar="NAME", help="Teach one of those that `list` names, taking over when it errs.")
    ] = None,
    demonstrations: options.Demonstrations = None,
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
    from imitation_envs.envs import window

    choice = EnvChoice.parse(env_id, settings)
    person = KeyboardExpert(settings_of(keys) or None, fps=fps)
    with reporting(as_json) as result, choice.make_visible() as shown, contextlib.ExitStack() as stack:
        stack.callback(window.close)
        dataset = recordings.load_all(demonstrations or [], {}, shown)
        model = LearnerChoice.parse(learner, None).build(choice, Views(), shown, seed) if learner else _Recording()
        stage = _Stage(shown, person)
        env = DAggerWrapper(stage, person, query=Intervention(), dataset=dataset)
        fixed = choice.described() | {"--expert": "keyboard", "--learner": learner}
        fixed["--demonstrations"] = recordings.describe(dataset)
        fixed |= {"--steps-per-round": steps_per_round, "--seed": seed}
        words = [choice.name, "play", *filter(None, [learner])]
        folder = RunFolder(out or default_path(words, as_settings(fixed)), as_settings(fixed))
        how: Any = {"rounds": sys.maxsize, "steps_per_round": steps_per_round, "seed": seed, "eval_episodes": 0}
        loop = Trainer(env, model, how | {"checkpoint": folder.checkpoint, "progress": False})
        with folder.opened(env.dataset):
            try:
                loop.run(_play_round, aggregates=bool(learner))
            except KeyboardInterrupt:  # which is how playing ends
                if not stage.has_begun:
                    raise
            window.close()
            if learner and (policy := loop.fit()):
                policy.save(folder.path / POLICY)
                add_policy(result, "The policy", policy, folder.path, choice, Views(), test_episodes, seed)
            else:
                command = ["imitation-envs", "train", *choice.typed, "--demonstrations", str(folder.path)]
                result.lines = [f"Clone them: {shlex.join(command)} --rounds 0"]
        saved = folder.checkpoint.exists()
        result.data |= {"env": choice.id, "folder": folder.path if saved else None, "labels": len(env.dataset)}
        result.lines = [f"{len(env.dataset):,} labels are in {folder.path}", *result.lines] if saved else [_NOTHING]
