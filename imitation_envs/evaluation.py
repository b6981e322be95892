"""Measuring a policy or an expert by playing whole episodes."""

import contextlib
import math
import numbers
import zlib
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.layers import AnyEnv, layers
from imitation_envs.adapters.subenvs import in_each
from imitation_envs.common.checks import check_count
from imitation_envs.experts.adapters.kinds import adapt_expert
from imitation_envs.experts.base import AnyExpert, Oracle
from imitation_envs.learning.player import with_explicit_state
from imitation_envs.learning.policy import Policy
from imitation_envs.runner import ExpertDriver, play
from imitation_envs.spaces.nested import split

_ENDLESS = 10_000  # steps, after which an episode with no time limit is cut
_MOST_SUB_ENVS = 1024  # of a twin
_SUCCESS_KEYS = ("success", "is_success")


def interval(samples: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Student's 95% confidence interval of the mean along the first axis; NaN for a single sample."""
    from scipy.special import stdtrit

    samples = np.asarray(samples, float)
    mean, count = samples.mean(0), len(samples)
    half = stdtrit(count - 1, 0.975) * samples.std(0, ddof=1) / np.sqrt(count) if count > 1 else np.nan
    return mean - half, mean + half


@dataclass
class Evaluation:
    """What `evaluate` measured.

    Attributes:
        returns: each episode's return.
        lengths: each episode's steps.
        metrics: the means of `infos`, and the ratios that the env defines.
        infos: each episode's last value of each number in `info`, and whether it succeeded.
    """

    returns: np.ndarray
    lengths: np.ndarray
    metrics: dict[str, float]
    infos: dict[str, np.ndarray]
    starts: int = 0  # a checksum of the first observations, which tells whether two evaluations had the same episodes

    @property
    def mean_return(self) -> float:
        """The mean of `returns`."""
        return float(self.returns.mean())

    @property
    def confidence_interval(self) -> tuple[float, float]:
        """Student's 95% interval of the mean return."""
        low, high = interval(self.returns)
        return float(low), float(high)

    def __repr__(self) -> str:
        low, high = self.confidence_interval
        metrics = "".join(f", {name} {value:.4g}" for name, value in self.metrics.items())
        return f"<return {self.mean_return:.4g} ± {(high - low) / 2:.2g} over {len(self.returns)} episodes{metrics}>"


def evaluate(
    policy: Policy | AnyExpert,
    env: AnyEnv,
    *,
    episodes: int | Literal["all"] = 10,
    seed: int | None = None,
    max_steps: int | None = None,
) -> Evaluation:
    """Play whole episodes, and report their returns and the env's own figures.

    Under SB3's `Monitor` or Gymnasium's `RecordEpisodeStatistics`, a return is the score that they report: of a whole
    game, before any wrapper outside them has clipped it or cut it into lives. If `info` has `success` or `is_success`,
    the metrics have `success_once` and `success_at_end`.

    Args:
        policy: a policy, or any kind of expert.
        env: a single env, a vector env or an SB3 `VecEnv`. A DAgger wrapper labels and mixes nothing meanwhile. It
            shows the learner's view, except to its own expert.
        episodes: how many to play. "all" plays each of an env's fixed set once, such as a split of words.
        seed: episode i is reset with `seed + i`, so the kind of env makes no difference.
        max_steps: where an episode is cut. By default the env's time limit, or 10,000 if it has none.
    """
    with contextlib.ExitStack() as pauses:
        adapter = adapt_env(env)
        for labeller in _pause_labellers(env, pauses):
            is_its_expert = policy is labeller.expert or policy is labeller.expert_adapter.expert
            if is_its_expert and labeller.adapter.has_views:
                return evaluate_on(policy, labeller.adapter, episodes, seed, max_steps, as_policy=False)
        return evaluate_on(policy, adapter, episodes, seed, max_steps)


def _pause_labellers(env: AnyEnv, pauses: contextlib.ExitStack) -> list[Any]:
    """Keep any DAgger wrapper among the env's layers from labelling and mixing, and give their labellers."""
    labellers = [vars(layer)["labeller"] for layer in layers(env) if "labeller" in vars(layer)]
    for labeller in labellers:
        pauses.enter_context(labeller.paused())
    return labellers


def step_limit(adapter: EnvAdapter) -> int:
    """The steps after which an episode is cut."""
    return adapter.metadata["max_steps"] or _ENDLESS


def evaluate_on(
    policy: Policy | AnyExpert,
    adapter: EnvAdapter,
    episodes: int | Literal["all"],
    seed: int | None,
    max_steps: int | None = None,
    *,
    as_policy: bool = True,
) -> Evaluation:
    """`evaluate` on an env that has been adapted. Without `as_policy`, the player gets the expert's view."""
    option, available = adapter.metadata["episodes"] or (None, None)
    if episodes == "all" and option is None:
        raise ValueError('episodes="all" needs an env with a fixed set of episodes, such as the handwriting envs')
    count = check_count("episodes", available if episodes == "all" else episodes)
    max_steps = check_count("max_steps", step_limit(adapter) if max_steps is None else max_steps)
    seed = int(np.random.default_rng().integers(2**31)) if seed is None else check_count("seed", seed, 0)
    if _plays_any_width(policy) and adapter.env.render_mode is None:
        adapter = adapter.twin(min(count, _MOST_SUB_ENVS)) or adapter
    driver = ExpertDriver(adapt_expert(policy, adapter, as_policy=as_policy))
    played: list[PlayedEpisode] = []
    starts = 0
    with adapter.frozen(), contextlib.ExitStack() as pauses:
        _pause_labellers(adapter.env, pauses)
        for first in range(0, count, adapter.num_envs):
            has_lives = any([_end_game(adapter.env), *in_each(adapter.env, _end_game)])
            if count == available:
                numbers = np.minimum(first + np.arange(adapter.num_envs), count - 1)
                adapter.reset_each(seed + first, {option: numbers})
            else:
                adapter.reset(seed + first)
            for part in split(adapter.observation_space, adapter.obs):
                starts = zlib.crc32(part.tobytes(), starts)
            played += _play_batch(adapter, driver, min(adapter.num_envs, count - first), max_steps, has_lives)
    return summarise(played, adapter.metadata, starts)


def _plays_any_width(policy: Policy | AnyExpert) -> bool:
    if isinstance(policy, Policy):
        return with_explicit_state(policy) is policy
    return isinstance(getattr(policy, "unbound", policy), Oracle)


def _end_game(env: Any) -> bool:
    """Have Atari's wrapper that ends an episode with each life begin a new game at its next reset. Whether it is there."""
    found = [layer for layer in layers(env) if "was_real_done" in vars(layer)]
    for layer in found:
        layer.was_real_done = True
    return bool(found)


@dataclass
class PlayedEpisode:
    """What is kept of one episode."""

    score: float = 0.0
    length: int = 0
    last_info: dict[Any, Any] = field(default_factory=dict)
    successes: dict[str, bool] = field(default_factory=dict)  # for each key that was seen, whether it was ever true


def _play_batch(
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
        if adapter.ended is None and step < limit:
            continue
        for index in np.flatnonzero(driver.playing if step == limit else driver.playing & adapter.ended).tolist():
            info = adapter.info(result, index)
            reported = _reported_score(info)
            lost_a_life = is_monitored and reported is None and np.ravel(adapter.terminated)[index]
            if lost_a_life and step < limit:
                continue
            is_same = reported is None or math.isclose(reported, totals[index], rel_tol=1e-5, abs_tol=1e-5)
            episodes[index].score = totals[index] if is_same else reported  # a monitor rounds
            episodes[index].length, episodes[index].last_info = step, info
            driver.playing[index] = False
        if not driver.playing.any():
            break
    return episodes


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
    return any(key in group for group in groups for key in _SUCCESS_KEYS)


def _note_success(episode: PlayedEpisode, info: dict[Any, Any]) -> None:
    for key in _SUCCESS_KEYS:
        if _is_number(info.get(key)):
            episode.successes[key] = episode.successes.get(key, False) or bool(info[key])


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real | np.bool_) or (isinstance(value, np.ndarray) and value.shape == ())


def summarise(episodes: list[PlayedEpisode], metadata: dict[str, Any], starts: int = 0) -> Evaluation:
    """The evaluation of some episodes of an env with this `EnvAdapter.metadata`."""
    infos = [episode.last_info for episode in episodes]
    names = metadata["metrics"] or [name for name in infos[0] if not str(name).startswith(("expert_", "executed_"))]
    columns = {
        str(name): np.array([info[name] for info in infos])
        for name in names
        if all(_is_number(info.get(name)) for info in infos)
    }
    for key in _SUCCESS_KEYS:
        if any(key in episode.successes for episode in episodes):
            once = np.array([episode.successes.get(key, False) for episode in episodes])
            at_end = np.array([bool(info.get(key, False)) for info in infos])
            # Meta-World's `success` wins the episode at any step. SB3 reads `is_success` at the last.
            columns |= {key: once if key == "success" else at_end, "success_once": once, "success_at_end": at_end}
    metrics = {name: float(column.mean()) for name, column in columns.items()}
    for name, (above, below) in (metadata["ratios"] or {}).items():
        metrics[name] = metrics[above] / metrics[below] if metrics[below] > 0 else math.nan
    returns = np.array([episode.score for episode in episodes])
    lengths = np.array([episode.length for episode in episodes])
    return Evaluation(returns, lengths, metrics, columns, starts)
