"""Measuring a policy or an expert by playing whole episodes."""

import contextlib
import numbers
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.subenvs import layers
from imitation_envs.common.checks import check_count
from imitation_envs.experts.adapters.kinds import adapt_expert
from imitation_envs.experts.base import Oracle
from imitation_envs.learning.policy import Policy

_ENDLESS = 10_000  # steps, after which an episode with no time limit is cut
_MOST_SLOTS = 1024


def interval(samples: Any) -> tuple[Any, Any]:
    """Student's 95% confidence interval of the mean along the first axis; NaN for a single sample."""
    from scipy.special import stdtrit

    samples = np.asarray(samples, float)
    mean, count = samples.mean(0), len(samples)
    half = stdtrit(count - 1, 0.975) * samples.std(0, ddof=1) / np.sqrt(count) if count > 1 else np.nan
    return mean - half, mean + half


@dataclass
class Evaluation:
    returns: np.ndarray
    lengths: np.ndarray
    metrics: dict[str, float]  # the means of `infos`, and the ratios that the env defines
    infos: dict[str, np.ndarray]  # each episode's last value of each number in `info`

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def confidence_interval(self) -> tuple[float, float]:
        """95%, of the mean return."""
        low, high = interval(self.returns)
        return float(low), float(high)

    def __repr__(self) -> str:
        low, high = self.confidence_interval
        metrics = "".join(f", {name} {value:.4g}" for name, value in self.metrics.items())
        return f"<return {self.mean_return:.4g} ± {(high - low) / 2:.2g} over {len(self.returns)} episodes{metrics}>"


def evaluate(
    policy: Any,
    env: Any,
    *,
    episodes: int | Literal["all"] = 10,
    seed: int | None = None,
    max_steps: int | None = None,
) -> Evaluation:
    """Play episodes with a policy or any kind of expert, on a single env, a vector env or an SB3 `VecEnv`.

    Episode i is reset with `seed + i`, so the kind of env makes no difference. `episodes="all"` plays each of
    an env's fixed set once. An episode is cut at `max_steps`: the env's time limit, or 10,000 if it has none.
    A DAgger wrapper round the env labels and mixes nothing meanwhile.
    """
    return play(policy, adapt_env(env), episodes, seed, max_steps)


def step_limit(adapter: EnvAdapter) -> int:
    return adapter.metadata["max_steps"] or _ENDLESS


def play(policy: Any, adapter: EnvAdapter, episodes: Any, seed: int | None, max_steps: int | None = None) -> Evaluation:
    metadata = adapter.metadata
    option, available = metadata["episodes"] or (None, None)
    if episodes == "all" and option is None:
        raise ValueError('episodes="all" needs an env with a fixed set of episodes, such as the handwriting envs')
    episodes = check_count("episodes", available if episodes == "all" else episodes)
    max_steps = check_count("max_steps", step_limit(adapter) if max_steps is None else max_steps)
    seed = int(np.random.default_rng().integers(2**31)) if seed is None else check_count("seed", seed, 0)
    if isinstance(getattr(policy, "unbound", policy), Policy | Oracle) and adapter.env.render_mode is None:
        adapter = adapter.twin(min(episodes, _MOST_SLOTS)) or adapter
    expert_adapter, slots = adapt_expert(policy, adapter), np.arange(adapter.num_envs)
    expert_adapter.who = "the policy chose"
    blank = adapter.actions.blank(adapter.num_envs)
    returns, lengths, infos = [], [], []
    with adapter.frozen(), contextlib.ExitStack() as wrappers:
        for layer in layers(adapter.env):
            if labeller := vars(layer).get("labeller"):
                wrappers.enter_context(labeller.paused())
        for first in range(0, episodes, len(slots)):
            picked: Any = np.minimum(first + slots, episodes - 1)
            options: Any = {option: picked if len(slots) > 1 else first} if episodes == available else None
            adapter.reset(seed + first, options)
            playing = first + slots < episodes
            total, length = np.zeros(len(slots)), np.zeros(len(slots), int)
            last: list[dict[str, Any]] = [{} for _ in slots[playing]]
            for step in range(1, max_steps + 1):
                actions = blank.copy()
                expert_adapter.label(playing, actions, np.zeros(len(slots), bool))
                expert_adapter.observe(actions)
                result = adapter.step(actions)
                np.add(total, adapter.reward, out=total, where=playing)
                if adapter.ended is not None or step == max_steps:
                    done = playing if step == max_steps else playing & adapter.ended
                    for slot in np.flatnonzero(done).tolist():
                        length[slot], last[slot] = step, adapter.info(result, slot)
                    if not (playing := playing & ~done).any():
                        break
                    adapter.reset_ended()
            returns += list(total[: len(last)])
            lengths += list(length[: len(last)])
            infos += last
    return Evaluation(np.array(returns), np.array(lengths), *_summarise(infos, metadata))


def _summarise(infos: list[dict[str, Any]], metadata: dict[str, Any]) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    names = metadata["metrics"] or [name for name in infos[0] if not str(name).startswith(("expert_", "executed_"))]
    columns = {
        name: np.array([info[name] for info in infos])
        for name in names
        if all(isinstance(info.get(name), numbers.Real | np.bool_) for info in infos)
    }
    metrics = {name: float(column.mean()) for name, column in columns.items()}
    for name, (above, below) in (metadata["ratios"] or {}).items():
        metrics[name] = metrics[above] / metrics[below] if metrics[below] > 0 else float("nan")
    return metrics, columns
