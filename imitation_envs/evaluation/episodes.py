"""Playing one episode in each sub-env, and scoring it as the field does."""

import math
from typing import Any

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.layers import layers
from imitation_envs.adapters.subenvs import in_each
from imitation_envs.evaluation.result import SUCCESS_KEYS, PlayedEpisode, is_number
from imitation_envs.runner import ExpertDriver, play


def play_episodes(
    adapter: EnvAdapter, driver: ExpertDriver, count: int, limit: int, has_lives: bool
) -> list[PlayedEpisode]:
    """One episode in each of the first `count` sub-envs."""
    episodes = [PlayedEpisode() for _ in range(count)]
    driver.playing = np.arange(adapter.num_envs) < count
    totals = np.zeros(adapter.num_envs)
    is_monitored = has_lives and any([_is_monitored(adapter.env), *in_each(adapter.env, _is_monitored)])
    for step, result in enumerate(play(adapter, driver), 1):
        np.add(totals, adapter.reward, out=totals, where=driver.playing)
        if not adapter.metadata["metrics"] and _flags_success(result[-1]):
            for index in np.flatnonzero(driver.playing).tolist():
                _note_success(episodes[index], adapter.info(result, index))
        ended = adapter.everyone if step == limit else adapter.ended
        if ended is None:
            continue
        for index in np.flatnonzero(driver.playing & ended).tolist():
            info = adapter.info(result, index)
            reported = _reported_score(info)
            lost_a_life = is_monitored and reported is None and np.ravel(adapter.terminated)[index]
            if lost_a_life and step < limit:
                continue
            episodes[index].score = totals[index]
            if reported is not None and not math.isclose(reported, totals[index], rel_tol=1e-5, abs_tol=1e-5):
                episodes[index].score, episodes[index].rescored = reported, True  # otherwise it is only ours, rounded
            episodes[index].length, episodes[index].last_info = step, info
            driver.playing[index] = False
        if not driver.playing.any():
            break
    return episodes


def end_game(env: Any) -> bool:
    """Have the wrapper that makes each life an episode begin a new game at its next reset. Whether there is one."""
    found = [layer for layer in layers(env) if "was_real_done" in vars(layer)]
    for layer in found:
        layer.was_real_done = True
    return bool(found)


def _is_monitored(env: Any) -> bool:
    """Whether a monitor sees whole games, from inside the wrapper that cuts them into lives."""
    stack = layers(env)
    cuts = [depth for depth, layer in enumerate(stack) if "was_real_done" in vars(layer)]
    return bool(cuts) and any(
        type(layer).__name__ in ("Monitor", "RecordEpisodeStatistics") for layer in stack[cuts[0] :]
    )


def _reported_score(info: dict[Any, Any]) -> float | None:
    summary = info.get("episode")
    return float(np.ravel(summary["r"])[0]) if isinstance(summary, dict) and "r" in summary else None


def _flags_success(infos: dict[Any, Any] | list[dict[Any, Any]]) -> bool:
    """Whether any sub-env's info may have a success flag: a quick look, before each is read."""
    groups = [infos, infos.get("final_info", ())] if isinstance(infos, dict) else infos
    return any(key in group for group in groups for key in SUCCESS_KEYS)


def _note_success(episode: PlayedEpisode, info: dict[Any, Any]) -> None:
    for key in SUCCESS_KEYS:
        flags = np.ravel(info.get(key, ()))  # some envs give an array of one
        if len(flags) == 1 and is_number(flags[0]):
            episode.successes[key] = episode.successes.get(key, False) or bool(flags[0])
