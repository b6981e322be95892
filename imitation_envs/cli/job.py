"""What a `train` command asks for, and which folders may hold that run."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import gymnasium as gym

from imitation_envs.cli import folders, released, user_code
from imitation_envs.cli.actors import ActorChoice
from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.folders import RunFolder, Settings
from imitation_envs.cli.learners import DEFAULT, LearnerChoice
from imitation_envs.cli.normalizers import Statistics
from imitation_envs.cli.recipe import Recipe
from imitation_envs.cli.views import Views

_PAST = "the run in {} is already past this --rounds or --max-labels: choose another --out"


@dataclass(frozen=True)
class Job:
    """All that decides a run's result."""

    env: EnvChoice
    expert: ActorChoice
    learner: LearnerChoice
    views: Views
    recipe: Recipe
    recordings: str | None  # what `demonstrations.describe` says of them
    relabel: bool
    statistics: Statistics  # of the runs that the expert or the recordings come from

    @property
    def words(self) -> list[str]:
        """The readable part of its folder's name."""
        return [self.env.name, self.recipe.algorithm, self.learner.short_name]

    def settings(self) -> Settings:
        """What may not change within the run."""
        described = self.env.described() | self.expert.described() | self.learner.described()
        described |= self.views.described() | self.recipe.described()
        described["--demonstrations"] = self.recordings
        if self.relabel:
            described["--relabel"] = True
        return folders.as_settings(described)

    def default_paths(self, settings: Settings) -> tuple[Path, Path]:
        """The run's folder, and the one that it takes if that holds a longer run. Edited code gets other ones."""
        sources = [self.expert.source, self.env.id]
        sources += filter(user_code.is_named, [self.learner.name, *self.views.functions()])
        code = list(map(user_code.file_digest, sources))
        usual = folders.default_path(self.words, settings, code)
        return usual, folders.default_path(self.words, settings, code, self.recipe.most_rounds, self.recipe.max_labels)

    def is_within(self, folder: RunFolder) -> bool:
        """Whether the run in a folder has gone no further than this job would."""
        return not folder.has_passed(self.recipe.most_rounds, self.recipe.most_labels)


def places_for(job: Job, env: gym.Env, out: Path | None) -> Iterator[tuple[Job, RunFolder]]:
    """The folders to try, until one's checkpoint accepts the run; each with the job as that folder knows it.

    Only a checkpoint can tell that an expert's data have changed under the same name. Such runs are numbered.
    """
    tried = []
    old = _as_released(job, env)
    for folder in released.find_folders(old.words, old.settings(), out, old.default_paths):
        if out and not old.is_within(folder):
            raise ValueError(_PAST.format(out))
        if old.is_within(folder):
            tried.append(folder.path)
            yield old, folder
    settings = job.settings()
    if out:
        folder = RunFolder(out, settings)
        folder.refuse_another_run()
        if not job.is_within(folder):
            raise ValueError(_PAST.format(out))
        yield job, folder
        return
    first, if_shorter = job.default_paths(settings)
    if not all(job.is_within(RunFolder(path, settings)) for path in _numbered(first)):
        first = if_shorter
    *used, unused = _numbered(first)
    for path in [*reversed(used), unused]:
        if path not in tried:
            yield job, RunFolder(path, settings)


def _numbered(first: Path) -> Iterator[Path]:
    """`first`, `first-2` and so on, up to the first that does not exist."""
    for number in itertools.count(1):
        path = first if number == 1 else first.with_name(f"{first.name}-{number}")
        yield path
        if not path.exists():
            return


def _as_released(job: Job, env: gym.Env) -> Job:
    """The job as release 0.1 read the same command. A run that it began goes on with its defaults."""
    name = released.default_learner(env.observation_space) if job.learner.name == DEFAULT else job.learner.name
    steps = job.recipe.steps_per_round or released.STEPS_PER_ROUND
    return replace(job, learner=replace(job.learner, name=name), recipe=replace(job.recipe, steps_per_round=steps))
