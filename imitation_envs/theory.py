"""The guarantees of Ross, Gordon and Bagnell (2011), and estimates from real runs of the terms in them.

A step's cost is minus its reward, and is taken to lie in [0, 1]. T is the `horizon`. A loss is a mean over steps.
The estimators measure the 0-1 loss, or the squared error for continuous actions.
"""

import math
from collections.abc import Callable, Sequence
from itertools import islice, pairwise
from typing import NamedTuple, cast

import numpy as np

from imitation_envs.adapters.layers import AnyEnv
from imitation_envs.adapters.pausing import paused_labelling
from imitation_envs.common.checks import check_count, check_share
from imitation_envs.data.dataset import Dataset
from imitation_envs.data.examples import Examples
from imitation_envs.evaluation import step_limit
from imitation_envs.experts.adapters.kinds import adapt_expert
from imitation_envs.experts.base import AnyExpert
from imitation_envs.learning.policy import Policy
from imitation_envs.runner import ExpertDriver, play
from imitation_envs.wrappers.labeller import labeller_of
from imitation_envs.wrappers.mixin import DAggerMixin

_BATCH = 1024  # stored observations that are unpacked at a time

type _Drive = Callable[[np.ndarray, np.ndarray, int, np.ndarray], np.ndarray]
"""The actions to play, given the policy's, the expert's, the step, and each sub-env's episode."""


def cloning_bound(horizon: int, loss: float) -> float:
    """T²ε: the most that a policy's cost exceeds the expert's, given its loss ε on the expert's states."""
    return check_count("horizon", horizon) ** 2 * _size("loss", loss)


def own_distribution_bound(horizon: int, loss: float, u: float) -> float:
    """uTε: the most that a policy's cost exceeds the expert's, given its loss ε on its own states.

    `u` is the most that one wrong action can add to the expert's cost-to-go.
    """
    return _size("u", u) * check_count("horizon", horizon) * _size("loss", loss)


def mixing_bound(horizon: int, beta: float) -> float:
    """2Tβ: the L1 distance, at most, between a policy's states and those of its mix with β of the expert."""
    return 2 * check_count("horizon", horizon) * check_share("beta", beta)


def dagger_bound(horizon: int, betas: Sequence[float], best_loss: float, regret: float, max_loss: float = 1) -> float:
    """ε_N + γ_N + (2ℓ_max / N)(n_β + T Σ_{i > n_β} β_i): some round's policy has no more loss on its own states.

    `betas` has one β for each of the N rounds, and n_β counts those above 1 / T. `best_loss` is ε_N, the loss of
    the best policy in hindsight, `regret` is the average regret γ_N, and no loss is above `max_loss`.
    """
    if not len(betas) or any(later > earlier for earlier, later in pairwise(betas)):
        raise ValueError(f"betas must hold a β for each round, and none above the one before, not {betas!r}")
    return best_loss + regret + max_loss * sum(min(2, mixing_bound(horizon, beta)) for beta in betas) / len(betas)


def finite_sample_bound(
    horizon: int,
    betas: Sequence[float],
    best_loss: float,
    regret: float,
    episodes: int,
    delta: float = 0.05,
    max_loss: float = 1,
) -> float:
    """`dagger_bound` + ℓ_max √(2 log(1/δ) / mN), for m `episodes` a round. It holds with probability 1 - δ.

    Here `best_loss` and `regret` are measured on the training data.
    """
    bound = dagger_bound(horizon, betas, best_loss, regret, max_loss)
    return bound + max_loss * math.sqrt(2 * _surprise(delta) / (check_count("episodes", episodes) * len(betas)))


def dagger_rounds(horizon: int, u: float = 1, delta: float | None = None) -> float:
    """The order of the rounds that DAgger needs: uT, or u²T² log(1/δ) with few episodes a round.

    Leave `u` at 1 for the bound on the loss, and give it for the bound on the cost.
    """
    reach = _size("u", u) * check_count("horizon", horizon)
    return reach if delta is None else reach**2 * _surprise(delta)


def smile_settings(horizon: int) -> tuple[float, float]:
    """The order of the α and of the rounds that SMILe's guarantee needs: 1 / T² and T² log T."""
    return 1 / check_count("horizon", horizon) ** 2, horizon**2 * math.log(horizon)


def _size(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} must be 0 or more, not {value!r}")
    return value


def _surprise(delta: float) -> float:
    if check_share("delta", delta) == 0:
        raise ValueError("delta must be above 0: no finite sample gives certainty")
    return -math.log(delta)


def loss_on_expert_states(policy: AnyExpert, env: DAggerMixin, *, episodes: int = 100, seed: int = 0) -> float:
    """The ε of `cloning_bound`: the policy's loss while the expert drives.

    `env` is wrapped, and so has the expert; its dataset stays as it is. A vector env plays a batch at a time.
    """
    return _play(policy, env, episodes, seed, lambda own, label, step, episode: label).loss


def loss_on_own_states(policy: AnyExpert, env: DAggerMixin, *, episodes: int = 100, seed: int = 0) -> float:
    """The ε of `own_distribution_bound`: the policy's loss while it drives. `env` is wrapped."""
    return _play(policy, env, episodes, seed, lambda own, label, step, episode: own).loss


def estimate_u(policy: AnyExpert, env: DAggerMixin, *, episodes: int = 100, seed: int = 0) -> float:
    """The most that one action was seen to add to the expert's cost-to-go, on the policy's states.

    Each episode is replayed twice from its seed: the policy drives to a random step, the expert's action or a random
    one is taken, and the expert finishes. That can miss the worst state, and it overstates u if an action changes
    the env's later luck. `env` is wrapped.
    """
    adapter, rng = labeller_of(env).adapter, np.random.default_rng(seed)
    played: dict[tuple[int, int], np.ndarray] = {}  # so that a stochastic policy takes the same way each time

    def driving(own: np.ndarray, label: np.ndarray, step: int, episode: np.ndarray) -> np.ndarray:
        return played.setdefault((episode[0], step), own)

    turning = rng.integers(_play(policy, env, episodes, seed, driving).lengths)
    tried = adapter.actions.random(episodes, rng)

    def obeying(own: np.ndarray, label: np.ndarray, step: int, episode: np.ndarray) -> np.ndarray:
        return np.where(step < turning[episode], driving(own, label, step, episode).T, label.T).T

    def straying(own: np.ndarray, label: np.ndarray, step: int, episode: np.ndarray) -> np.ndarray:
        return np.where(step == turning[episode], tried[episode].T, obeying(own, label, step, episode).T).T

    obeyed, strayed = (_play(policy, env, episodes, seed, drive).returns for drive in (obeying, straying))
    return max(0.0, float((obeyed - strayed).max()))


class Regret(NamedTuple):
    """The two terms of `dagger_bound` that a run shows."""

    best_loss: float  # ε_N
    regret: float  # γ_N


def average_regret(dataset: Dataset, best: Policy) -> Regret:
    """ε_N and γ_N of a DAgger run: the loss of `best`, and how much more the rounds' policies had as they drove.

    For the best policy in hindsight pass `run.last_policy`, which is fitted to all rounds. Each round counts
    equally, on the labelled steps where the learner acted; a round that the expert drove throughout is left out.
    """
    driven = np.flatnonzero(~dataset.expert_acted)
    if not len(driven):
        raise ValueError("the learner drove none of the dataset's labelled steps, so it has no regret: run DAgger")
    examples, labels = Examples(dataset), dataset.actions.pack(dataset.expert_actions)[driven]
    batches = np.array_split(driven, math.ceil(len(driven) / _BATCH))
    in_hindsight = np.concatenate([best.actions.pack(best.act(examples.observations(batch))) for batch in batches])
    _, rounds, sizes = np.unique(dataset.rounds[driven], return_inverse=True, return_counts=True)
    best_loss, online_loss = (
        float(np.average(best.actions.losses(actions, labels), weights=1 / sizes[rounds]))
        for actions in (in_hindsight, dataset.actions.pack(dataset.executed_actions)[driven])
    )
    return Regret(best_loss, online_loss - best_loss)


class _Played(NamedTuple):
    returns: np.ndarray
    lengths: np.ndarray
    loss: float


def _play(policy: AnyExpert, env: DAggerMixin, episodes: int, seed: int, drive: _Drive) -> _Played:
    """Ask both the policy and the expert at each step, and execute what `drive` makes of their answers."""
    labeller = labeller_of(env)
    adapter = labeller.adapter
    players = adapt_expert(policy, adapter, as_policy=True), labeller.expert_adapter
    learner, expert = map(ExpertDriver, players)
    returns, losses, lengths = np.zeros((3, check_count("episodes", episodes)))
    numbers = np.arange(adapter.num_envs)  # of each sub-env's episode

    def choose() -> np.ndarray:
        playing, episode = learner.playing, np.minimum(numbers, episodes - 1)
        own, label = learner.propose(), expert.propose()
        actions = drive(own, label, int(lengths[episode[playing]][0]), episode)
        losses[numbers[playing]] += adapter.actions.losses(own, label)[playing]
        for player in players:
            player.observe(actions)
        return actions

    with adapter.frozen(), paused_labelling(cast(AnyEnv, env)):
        for first in range(0, episodes, adapter.num_envs):
            adapter.reset(check_count("seed", seed, 0) + first)
            numbers = first + np.arange(adapter.num_envs)
            learner.playing = expert.playing = playing = numbers < episodes
            for _ in islice(play(adapter, choose), step_limit(adapter)):
                returns[numbers[playing]] += np.ravel(adapter.reward)[playing]
                lengths[numbers[playing]] += 1
                if adapter.ended is not None:
                    playing &= ~adapter.ended
                if not playing.any():
                    break
    return _Played(returns, lengths.astype(int), float(losses.sum() / lengths.sum()))
