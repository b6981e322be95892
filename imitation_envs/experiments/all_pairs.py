"""The paper's learner for handwriting: a linear SVM for each pair of letters, and a vote.

It fits the model of scikit-learn's `OneVsOneClassifier(LinearSVC(C=c))` on centred input, several times faster.
"""

import itertools

import numpy as np

from imitation_envs.data.examples import Examples
from imitation_envs.envs.kernel import kernel
from imitation_envs.learning.learner import Learner
from imitation_envs.learning.policy import Policy
from imitation_envs.spaces.types import Batch

_TOLERANCE = 0.1  # of the dual's projected gradient: LIBLINEAR's default
_RELAXATION = 1.5  # overshooting each coordinate's best step reaches the same optimum in fewer passes
_MOST_PASSES = 10_000


class AllPairsSVM(Learner):
    """For observations of bits and `Discrete` actions. Each pair minimises ½|w|² + c Σ max(0, 1 - y w·x)².

    More labels than `labels_per_round` share the weight of that many, so aggregating does not weaken the regulariser.
    """

    def __init__(self, c: float, labels_per_round: int) -> None:
        self.c, self.labels_per_round = c, labels_per_round

    def fit(self, examples: Examples, seed: int) -> Policy:
        """Equal rows are fitted once, with their repeats as a weight."""
        bits, labels = np.asarray(examples.observations()), np.asarray(examples.actions())
        keys = np.column_stack([labels.astype(np.uint8), np.packbits(bits, axis=1)])
        _, rows, repeats = np.unique(keys.view(f"S{keys.shape[1]}"), return_index=True, return_counts=True)
        classes, starts = np.unique(labels[rows], return_index=True)  # the keys have sorted the rows by label
        centre = bits[rows].mean(axis=0, dtype=np.float32)
        inputs, costs = _inputs(bits[rows], centre), repeats * self.c * min(1.0, self.labels_per_round / len(examples))
        members, rng = np.split(np.arange(len(rows)), starts[1:]), np.random.default_rng(seed)
        pairs = list(itertools.combinations(range(len(classes)), 2))
        weights = np.zeros((len(pairs), inputs.shape[1]), np.float32)
        for (first, second), out in zip(pairs, weights):
            both = np.concatenate([members[first], members[second]])
            _separate(inputs, costs, both, starts[second], out, rng.integers(2**31))
        return _Vote(examples, classes, centre, weights)


class _Vote(Policy):
    """The action that wins most pairs; among equals, the one with the largest sum of margins."""

    def __init__(self, examples: Examples, classes: np.ndarray, centre: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(examples.observation_space, examples.action_space)
        self.classes, self.centre, self.weights = classes, centre, weights
        first, second = np.eye(len(classes), dtype=np.float32)[np.array(np.triu_indices(len(classes), 1))]
        self._sides = first - second

    def act(self, observations: Batch) -> np.ndarray:
        margins = _inputs(np.asarray(observations), self.centre) @ self.weights.T
        sums = margins @ self._sides
        votes = np.copysign(1, margins, out=margins) @ self._sides
        return self.classes[np.where(votes == votes.max(1, keepdims=True), sums, -np.inf).argmax(1)]


def _inputs(bits: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The centred bits and a one for the bias, padded with zeros to a width that the processor's vectors divide."""
    inputs = np.zeros((len(bits), (len(centre) // 32 + 1) * 32), np.float32)
    np.subtract(bits, centre, out=inputs[:, : len(centre)])
    inputs[:, len(centre)] = 1
    return inputs


@kernel(fastmath=True)
def _separate(inputs: np.ndarray, costs: np.ndarray, rows: np.ndarray, split: int, w: np.ndarray, seed: int) -> None:
    """Set `w` positive on the rows before `split`, by dual coordinate descent (Hsieh and others, 2008).

    Rows well outside the margin are set aside, and it stops only after a pass over all finds nothing to mend.
    """
    duals, active, bound = np.zeros(len(inputs)), len(rows), 1e30
    random = np.uint64(seed)
    for _ in range(_MOST_PASSES):
        low, high, done, whole = 0.0, 0.0, 0, active == len(rows)
        for place in range(active):  # numba's own shuffle is slow, and draws on a global generator
            random = random * np.uint64(6364136223846793005) + np.uint64(1)
            other = np.int64(((random >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32))
            rows[place], rows[other] = rows[other], rows[place]
        while done < active:
            row = rows[done]
            sign, ridge = (1.0 if row < split else -1.0), 0.5 / costs[row]
            margin = norm = np.float32(0)
            for column in range(len(w)):
                margin += w[column] * inputs[row, column]
                norm += inputs[row, column] * inputs[row, column]
            slope = sign * margin - 1 + ridge * duals[row]
            if duals[row] == 0 and slope > bound:
                active -= 1
                rows[done], rows[active] = rows[active], row
                continue
            done += 1
            if duals[row] > 0 or slope < 0:
                low, high = min(low, slope), max(high, slope)
                change = max(-duals[row], -_RELAXATION * slope / (norm + ridge))
                duals[row] += change
                step = np.float32(sign * change)
                for column in range(len(w)):
                    w[column] += step * inputs[row, column]
        if high - low > _TOLERANCE:
            bound = high if high > 0 else 1e30
        elif whole:
            return
        else:
            active, bound = len(rows), 1e30
