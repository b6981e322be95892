"""`imitation-envs demo`: cloning against DAgger on the kart, from the camera's pixels."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import gymnasium as gym
import numpy as np
from typer import Option

from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.cli import options, video
from imitation_envs.cli.environments import EnvChoice
from imitation_envs.cli.filming import render
from imitation_envs.cli.folders import RUNS
from imitation_envs.cli.output import reporting, table_of, tell
from imitation_envs.cli.recipe import algorithm_named
from imitation_envs.comparison.report import panels
from imitation_envs.evaluation import evaluate
from imitation_envs.learning.policy import Policy
from imitation_envs.runner import PolicyDriver, play
from imitation_envs.wrappers import DAggerWrapper, Run

_KART = EnvChoice("imitation_envs/KartRacing-v0", {"obs_type": "pixels", "obs_size": (19, 25)})
_METHODS = {"Cloning": "behavior_cloning", "DAgger": "dagger"}
_STEPS_A_ROUND = 1000
_TEST_LAPS = 20
_BEFORE, _AFTER = 64, 36  # steps that are filmed, round the clone's first fall
_FPS = 25
_SCENE, _TITLE, _GAP, _ZOOM = (336, 210), 34, 4, 3  # pixels


def demo(
    rounds: Annotated[int, Option(min=1, help="Of 1,000 labels each.")] = 10,
    seed: options.Seed = 0,
    out: Annotated[Path, Option(file_okay=False, help="The folder for the curves and the GIF.")] = RUNS / "demo",
    as_json: options.Json = False,
) -> None:
    """See DAgger beat cloning at driving a kart from pixels."""
    from sklearn.linear_model import Ridge

    with reporting(as_json) as result:
        out.mkdir(parents=True, exist_ok=True)
        runs, rows, labels = {}, [], rounds * _STEPS_A_ROUND
        for name, method in _METHODS.items():
            tell(f"{name}: a linear driver learns from {labels:,} labelled camera images of 19 x 25 pixels")
            env = DAggerWrapper(_KART.make())
            runs[name] = algorithm_named(method)(env, Ridge(), rounds=rounds, steps_per_round=_STEPS_A_ROUND, seed=seed)
            test = evaluate(runs[name].policy, _KART.make(), episodes=_TEST_LAPS, seed=seed)
            rows.append({"method": name, "labels": len(env.dataset), "falls_per_lap": _falls_per_lap(test.metrics)})
        tell("Drawing")
        _plot(runs, out / "curves.png")
        start = max(0, _first_fall(runs["Cloning"].policy, seed) - _BEFORE)
        films = [_film(name, run.policy, seed, start) for name, run in runs.items()]
        with video.recording(out / "demo.gif", _FPS) as add:
            for halves in zip(*films):
                add(np.hstack(halves)[:, :-_GAP])
        result.data = {"results": rows, "curves": out / "curves.png", "gif": out / "demo.gif"}
        result.tables = [table_of(f"On {_TEST_LAPS} new laps", rows)]
        result.lines = [f"Learning curves: {out / 'curves.png'}", f"Side by side:    {out / 'demo.gif'}"]


def _falls_per_lap(metrics: Mapping[str, float]) -> float:
    return metrics["falls"] / metrics["laps"]


def _plot(runs: dict[str, Run], path: Path) -> None:
    figure, (axes,) = panels()
    for name, run in runs.items():
        labels = [record["labels"] for record in run.history]
        axes.plot(labels, list(map(_falls_per_lap, run.history)), "o-", label=name)
    axes.set(xlabel="Expert labels", ylabel="Falls per lap", title="The kart from pixels, with ridge regression")
    axes.legend()
    figure.savefig(path)


def _lap(env: gym.Env, policy: Policy, seed: int) -> Iterator[tuple[np.ndarray, int]]:
    """After each step, the camera's image and the falls so far."""
    adapter = adapt_env(env)
    adapter.reset(seed)
    for obs, _, terminated, truncated, info in play(adapter, PolicyDriver(policy, adapter)):
        yield obs, info["falls"]
        if terminated or truncated:
            return


def _first_fall(policy: Policy, seed: int) -> int:
    for step, (_, falls) in enumerate(_lap(_KART.make(), policy, seed)):
        if falls:
            return step
    return 0


def _film(name: str, policy: Policy, seed: int, start: int) -> Iterator[np.ndarray]:
    """A stretch of a lap, under the driver's name and falls, with the image that it steers by in a corner."""
    from imitation_envs.envs import hud, window
    from imitation_envs.envs.hud import pygame

    env = _KART.make_visible()
    width, height = _SCENE
    for obs, falls in itertools.islice(_lap(env, policy, seed), start, start + _BEFORE + _AFTER):
        surface = pygame.Surface((width + _GAP, _TITLE + height))
        surface.fill(hud.NIGHT)
        surface.blit(pygame.transform.smoothscale(window.from_array(render(env)), _SCENE), (0, _TITLE))
        hud.text(surface, name, 32, midleft=(10, _TITLE // 2 + 1))
        count = "1 fall" if falls == 1 else f"{falls} falls"
        hud.text(surface, count, 32, hud.RED if falls else hud.GREEN, midright=(width - 10, _TITLE // 2 + 1))
        camera = pygame.transform.scale_by(window.from_array(obs), _ZOOM)
        place = surface.blit(camera, camera.get_rect(topleft=(5, _TITLE + 5)))
        pygame.draw.rect(surface, hud.WHITE, place.inflate(2, 2), 1)
        surface.fill(hud.NIGHT, (place.left - 1, place.bottom + 1, place.width + 2, 17))
        hud.text(surface, "Its input", 20, center=(place.centerx, place.bottom + 10))
        yield window.to_array(surface)
