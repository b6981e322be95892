"""The learner that `learn` uses when it is given none."""

import itertools
from collections.abc import Iterator

import numpy as np
import scipy.sparse
from gymnasium import spaces

from imitation_envs.data.examples import Examples
from imitation_envs.learning.convergence import FitSchedule
from imitation_envs.learning.default.images import ImagePolicy
from imitation_envs.learning.default.loss import Loss, Targets
from imitation_envs.learning.default.networks import Fitted, Matrix, Network, make_network
from imitation_envs.learning.learner import Learner
from imitation_envs.learning.network import NetworkPolicy
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.scaling import BLOCK, has_outgrown, sample_positions

_POOL_ROWS, _POOL_NUMBERS = 16_384, 1 << 24  # the most that is held in memory to draw batches from
_POOL_PASSES = 3  # through such a pool, before another is read


class DefaultLearner(Learner):
    """Fits a small network that suits the spaces, in NumPy. It has no settings.

    Each fit goes on from the last one's weights until the loss levels off. Its time is bounded by the number of new
    labels, and its memory by a constant.
    """

    def __init__(self) -> None:
        self._previous: Fitted | None = None

    def begin(self, seed: int) -> None:
        """Forget earlier runs."""
        self._previous = None

    def adopt(self, policy: Policy) -> None:
        """Go on from this policy at the next fit."""
        self._previous = policy if isinstance(policy, NetworkPolicy | ImagePolicy) else None

    def fit(self, examples: Examples, seed: int) -> Policy:
        """A network for these labels, with their weights, masks and probabilities."""
        rng = np.random.default_rng(seed)
        space = examples.observation_space
        sample = examples.observations(sample_positions(examples, spaces.flatdim(space)))
        start = None if examples.restart or has_outgrown(examples) else self._previous

        loss = Loss(examples, sample_positions(examples, width=1))
        network = make_network(space, sample, loss, start, rng)
        settings = network.settings(len(examples))
        batches = _batches(examples, network, loss, settings.batch_size, rng)
        new_labels = min(examples.new if start else len(examples), network.most_new_labels)
        schedule = FitSchedule(new_labels, settings.batch_size, settings.most_epochs, settings.spare_steps)
        for shares in schedule:
            total_loss = 0.0
            for share, (inputs, targets) in zip(shares.tolist(), batches):
                slopes, batch_loss = loss.slopes(network.forward(inputs), targets)
                network.descend(slopes, share * settings.learning_rate, settings.weight_decay)
                total_loss += batch_loss
            schedule.report(total_loss / len(shares))
        self._previous = network.policy()
        return self._previous


def _batches(
    examples: Examples, network: Network, loss: Loss, batch_size: int, rng: np.random.Generator
) -> Iterator[tuple[Matrix, Targets]]:
    """Random batches without end. They come from a pool, which holds all the examples if those are few."""
    while True:
        positions, inputs = _read_pool(examples, network, rng)
        targets = loss.targets(positions)
        size = len(positions)
        if len(examples) == size <= batch_size:
            yield from itertools.repeat((inputs, targets))
        for _ in itertools.count() if size == len(examples) else range(_POOL_PASSES):
            order = rng.permutation(size)
            for start in range(0, max(1, size - batch_size + 1), batch_size):
                rows = order[start : start + batch_size]
                yield inputs[rows], targets.take(rows)


def _read_pool(examples: Examples, network: Network, rng: np.random.Generator) -> tuple[np.ndarray, Matrix]:
    """The positions of as many random examples as a pool holds, and their inputs. They are read a block at a time."""
    drawn = rng.choice(len(examples), min(len(examples), _POOL_ROWS), replace=False)
    block = max(1, BLOCK // spaces.flatdim(examples.observation_space))
    positions, pieces, numbers = [], [], 0
    for start in range(0, len(drawn), block):
        positions.append(np.sort(drawn[start : start + block]))
        pieces.append(network.inputs(examples.observations(positions[-1])))
        numbers += pieces[-1].size
        if numbers >= _POOL_NUMBERS:
            break
    inputs = scipy.sparse.vstack(pieces) if scipy.sparse.issparse(pieces[0]) else np.concatenate(pieces)
    return np.concatenate(positions), inputs
