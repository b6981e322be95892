"""The default recurrent network, acting in NumPy."""

import numpy as np

from imitation_envs.learning.network import forward
from imitation_envs.learning.policy import State
from imitation_envs.learning.torch.dense import to_layers
from imitation_envs.learning.torch.networks import LstmNetwork
from imitation_envs.learning.torch.policy import RecurrentModulePolicy
from imitation_envs.learning.torch.scorer import Scorer
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.types import Batch


class LstmPolicy(RecurrentModulePolicy):
    """An `LstmNetwork` with no CNN. On a few rows, NumPy is several times as fast as torch."""

    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        network = self.module
        assert isinstance(network, LstmNetwork)
        self._features = Features(self.observation_space)
        self._first = to_layers(network.first) or []
        self._head = to_layers(network.head) or []
        lstm = {name: tensor.numpy(force=True) for name, tensor in network.lstm.named_parameters()}
        # sigmoid(x) is (1 + tanh(x / 2)) / 2, so one tanh serves all four gates. The third is a tanh itself.
        halving = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), network.lstm.hidden_size)
        self._gate_weights = np.vstack([lstm["weight_ih_l0"].T, lstm["weight_hh_l0"].T]) * halving
        self._gate_bias = (lstm["bias_ih_l0"] + lstm["bias_hh_l0"]) * halving
        self._gate_scale, self._gate_shift = halving, 1 - halving

    def advance(self, observations: Batch, state: State) -> tuple[np.ndarray, State]:
        """What `LstmNetwork.forward` gives for one step."""
        h, c, previous, started = state
        features = self._features(observations).astype(np.float32)
        changes = (features - previous) * started
        hidden = forward(self._first, np.concatenate((features, changes), 1))
        gates = np.tanh(np.concatenate((hidden, h), 1).dot(self._gate_weights) + self._gate_bias)
        gates = gates * self._gate_scale + self._gate_shift
        admit, keep, candidate, show = gates.reshape(len(gates), 4, -1).swapaxes(0, 1)
        c = keep * c + admit * candidate
        h = show * np.tanh(c)
        scores = forward(self._head, np.concatenate((hidden, h), 1))
        return scores, (h, c, features, np.ones(started.shape, np.float32))
