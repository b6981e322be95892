"""What an evaluation has measured."""

import math
import numbers
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

SUCCESS_KEYS = ("success", "is_success", "goal_achieved")  # the last is that of Adroit and D4RL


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
    rescored: bool = False  # whether a monitor gave other returns than the sums of the rewards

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


@dataclass
class PlayedEpisode:
    """What is kept of one episode."""

    score: float = 0.0
    length: int = 0
    last_info: dict[Any, Any] = field(default_factory=dict)
    successes: dict[str, bool] = field(default_factory=dict)  # for each key that was seen, whether it was ever true
    rescored: bool = False  # whether the score is a monitor's, and not the sum of the rewards


def summarise(episodes: list[PlayedEpisode], metadata: dict[str, Any], starts: int = 0) -> Evaluation:
    """The evaluation of some episodes of an env with this `EnvAdapter.metadata`."""
    infos = [episode.last_info for episode in episodes]
    names = metadata["metrics"] or [name for name in infos[0] if not str(name).startswith(("expert_", "executed_"))]
    columns = {
        str(name): np.array([info[name] for info in infos])
        for name in names
        if all(is_number(info.get(name)) for info in infos)
    }
    for key in SUCCESS_KEYS:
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
    rescored = any(episode.rescored for episode in episodes)
    return Evaluation(returns, lengths, metrics, columns, starts, rescored)


def is_number(value: object) -> bool:
    """Whether an entry of `info` is one number."""
    return isinstance(value, numbers.Real | np.bool_) or (isinstance(value, np.ndarray) and value.shape == ())
