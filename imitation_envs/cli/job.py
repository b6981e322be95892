"""What a `train` command asks for, and which folders may hold that run."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import gymnasium as gym
from gymnasium import spaces

from imitation_envs.cli import demonstrations, folders, user_code
from imitation_envs.cli.actors import ActorChoice
from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.folders import RunFolder, Settings
from imitation_envs.cli.learners import DEFAULT, WIDE, LearnerChoice
from imitation_envs.cli.recipe import EVEN_STEPS, Recipe
from imitation_envs.cli.views import Views
from imitation_envs.spaces.nested import is_image, leaves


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
        code = [user_code.file_digest(source) for source in (self.expert.source, self.env.id)]
        code += filter(None, map(user_code.file_digest, [self.learner.name, *self.views.described().values()]))
        limits = self.recipe.most_rounds, self.recipe.max_labels
        return folders.default_path(self.words, settings, code), folders.default_path(
            self.words, settings, code, *limits
        )

    def is_within(self, folder: RunFolder) -> bool:
        """Whether the run in a folder has gone no further than this job would."""
        return not folder.has_passed(self.recipe.most_rounds, self.recipe.most_labels)


def places_for(job: Job, env: gym.Env, out: Path | None) -> Iterator[tuple[Job, RunFolder]]:
    """The folders to try, until one's checkpoint accepts the run; each with the job as that folder knows it.

    Only a checkpoint can tell that an expert's data have changed under the same name. Such runs are numbered.
    """
    if released := released_run(job, env, out):
        yield released
    settings = job.settings()
    if out:
        folder = RunFolder(out, settings)
        if not job.is_within(folder):
            raise ValueError(f"the run in {out} is already past this --rounds or --max-labels: choose another --out")
        yield job, folder
        return
    first, if_shorter = job.default_paths(settings)
    if not all(job.is_within(RunFolder(path, settings)) for path in _numbered(first)):
        first = if_shorter
    *used, unused = _numbered(first)
    for path in [*reversed(used), unused]:
        if not released or path != released[1].path:
            yield job, RunFolder(path, settings)


def _numbered(first: Path) -> Iterator[Path]:
    """`first`, `first-2` and so on, up to the first that does not exist."""
    for number in itertools.count(1):
        path = first if number == 1 else first.with_name(f"{first.name}-{number}")
        yield path
        if not path.exists():
            return


def released_run(job: Job, env: gym.Env, out: Path | None) -> tuple[Job, RunFolder] | None:
    """The run that the same command began under release 0.1, which goes on with that release's defaults."""
    space = env.observation_space
    if job.learner.name == DEFAULT:
        is_wide = any(map(is_image, leaves(space))) or spaces.flatdim(space) >= WIDE
        job = replace(job, learner=replace(job.learner, name="linear" if is_wide else "mlp"))
    job = replace(job, recipe=replace(job.recipe, steps_per_round=job.recipe.steps_per_round or EVEN_STEPS))
    for path in [out] if out else sorted(folders.RUNS.glob(f"{folders.stem_of(job.words)}-*")):
        stored = released_settings(path, job.settings(), job.recordings)
        if stored and (out or path in job.default_paths(stored)):
            folder = RunFolder(path, stored)
            if job.is_within(folder):
                return job, folder
    return None


def released_settings(path: Path, settings: Settings, recordings: str | None) -> Settings | None:
    """The settings in a folder of release 0.1's, if they are these.

    Its digest of the demonstrations depended on how they were stored, so they are compared with its first labels.
    """
    try:
        record = folders.read_record(path)
        if not record or "version" in record:
            return None
        stored = record["settings"]
        if stored | {"--demonstrations": ""} != settings | {"--demonstrations": ""}:
            return None
        if recordings is None:
            return stored if stored == settings else None
        count = recordings.split()[0]
        if not stored["--demonstrations"].startswith(f"'{count} labels"):
            return None
        first_labels = demonstrations.describe(demonstrations.load_dataset(str(path)), int(count.replace(",", "")))
        return stored if first_labels == recordings else None
    except ValueError:  # it is damaged, which is told if it is the folder that the command needs
        return None
