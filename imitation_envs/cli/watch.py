"""`imitation-envs watch`."""

import contextlib
import itertools
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import gymnasium as gym
import numpy as np
from typer import Argument, Option

from imitation_envs.cli import options, video
from imitation_envs.cli.actors import ORACLE, ActorChoice, has_oracle
from imitation_envs.cli.demonstrations import load_dataset
from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.filming import LINGER, Moment, Performance, frame_rate, recorded_episodes
from imitation_envs.cli.normalizers import give_statistics, read_statistics
from imitation_envs.cli.output import add_scores, reporting, tell
from imitation_envs.cli.tape import Tape
from imitation_envs.cli.views import Views, adapt_for_policy
from imitation_envs.evaluation import summarise
from imitation_envs.spaces.actions import Actions

_DATASET_FPS = 15  # a dataset does not know its env's pace


def watch(
    env_id: Annotated[
        str, Argument(metavar="ENV|DATASET", help="An env, as for train; or a saved dataset that holds images.")
    ],
    settings: options.EnvSettings = None,
    policy: options.Policy = ORACLE,
    expert: Annotated[
        str | None, Option(metavar="SOURCE", help="Whose actions to show beside the policy's. By default the oracle's.")
    ] = None,
    learner_obs: options.PolicyObs = None,
    expert_obs: options.ExpertObs = None,
    out: Annotated[Path | None, Option(dir_okay=False, help="Write this .gif or .mp4, with no window.")] = None,
    episodes: Annotated[int | None, Option(min=1, help="How many to show: 1, or all of a dataset.")] = None,
    seconds: Annotated[float | None, Option(min=0.1, help="Stop after this long on screen.")] = None,
    fps: options.Fps = None,
    width: Annotated[int | None, Option(min=16, max=4096, help="Of the file, in pixels.")] = None,
    seed: options.Seed = 0,
    skill: options.Skill = 1.0,
    vec_normalize: options.VecNormalize = None,
    trust: options.Trust = False,
    as_json: options.Json = False,
) -> None:
    """Show a policy, an expert or a dataset: a window, GIF or MP4.

    In the window, Space pauses, Left and Right step, R rewinds, N goes to the next episode, and D to the next place
    where the learner and the expert disagree.
    """
    screen = _Screen(out, width, seconds or math.inf)
    with reporting(as_json) as result:
        result.lines = [f"Wrote {out}"] if out else []
        if EnvChoice.is_a_path(env_id):
            if settings or policy != ORACLE or expert:
                raise ValueError(f"{env_id} is shown as it was recorded: to watch a policy, name the env first")
            dataset = load_dataset(env_id)
            screen.show(recorded_episodes(dataset, env_id), dataset.actions, fps or _DATASET_FPS, episodes)
            result.data = {"dataset": env_id, "file": out}
            return
        choice = EnvChoice.parse(env_id, settings)
        with contextlib.closing(choice.make_visible()) as env:
            player, adviser = _actors(env, policy, expert, skill, vec_normalize, trust)
            give_statistics(env, read_statistics([policy, expert]))
            adapter = adapt_for_policy(env, policy, Views(learner_obs, expert_obs).for_expert(expert, trust), trust)
            performance = Performance(adapter, player, adviser, seed)
            seen = screen.show(performance, adapter.actions, fps or frame_rate(env), episodes or 1)
        result.data = {"env": choice.id, "policy": policy, "file": out}
        if seen:
            scores = summarise([performance.played[number] for number in sorted(seen)], adapter.metadata)
            add_scores(result, f"{policy} on {choice.name}", scores)


def _actors(
    env: gym.Env, policy: str, expert: str | None, skill: float, statistics: Path | None, trust: bool
) -> tuple[object, object]:
    """The policy and any expert. `--skill` and `--vec-normalize` are the expert's if the policy cannot take them."""
    if expert is None and policy != ORACLE and has_oracle(env):
        expert = ORACLE
    if expert is None:
        return ActorChoice(policy, skill, statistics, trust).load(env), None
    is_oracle, is_sb3 = policy == ORACLE, ActorChoice(policy).is_sb3_file
    player = ActorChoice(policy, skill if is_oracle else 1.0, statistics if is_sb3 else None, trust)
    adviser = ActorChoice(expert, 1.0 if is_oracle else skill, None if is_sb3 else statistics, trust)
    return player.load(env), adviser.load(env)


@dataclass
class _Screen:
    """Where frames go: to the file `out`, or else to a window."""

    out: Path | None
    width: int | None
    seconds: float

    def __post_init__(self) -> None:
        if self.out:
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Gymnasium's own envs start SDL even to draw an array

    def show(self, episodes: Iterable[Iterable[Moment]], actions: Actions, fps: float, count: int | None) -> set[int]:
        """Show `count` episodes, or all. Gives the numbers of those that were seen to their end."""
        if self.out:
            return self._write(self.out, itertools.islice(episodes, count), fps)
        from imitation_envs.cli.viewer import Viewer
        from imitation_envs.envs import window

        window.require_screen("write a file with --out FILE.gif")
        with contextlib.closing(window):
            viewer = Viewer(Tape(episodes, actions), fps, count or math.inf)
            viewer.run(self.seconds)
        return viewer.episodes_seen

    def _write(self, path: Path, episodes: Iterable[Iterable[Moment]], fps: float) -> set[int]:
        most_frames = video.most_frames(path, fps)
        seen: set[int] = set()

        def frames() -> Iterator[np.ndarray]:
            for number, moments in enumerate(episodes):
                for moment in moments:
                    yield moment.frame
                seen.add(number)
                yield from itertools.repeat(moment.frame, math.ceil(fps * LINGER) - 1)

        with video.recording(path, fps, self.width) as add:
            for written, frame in enumerate(frames()):
                if written >= self.seconds * fps:
                    break
                if written >= most_frames:
                    tell(f"The GIF was cut at its limit, {most_frames / fps:.0f} seconds; an MP4 has none")
                    break
                add(frame)
        return seen
