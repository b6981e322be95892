"""Supervised training of a plain torch module, in place."""

from imitation_envs.common.lazy import require

require("torch", "torch")

import torch
from gymnasium import Space, spaces
from torch import nn

from imitation_envs.data.examples import Examples
from imitation_envs.learning.network import NetworkPolicy
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.torch.dense import in_sequence, load_layers, to_layers
from imitation_envs.learning.torch.files import torch_backed_policy
from imitation_envs.learning.torch.internals import has_hooks
from imitation_envs.learning.torch.losses import LossFunction
from imitation_envs.learning.torch.networks import FeedForwardNetwork, LstmNetwork
from imitation_envs.learning.torch.optimizers import OptimizerLike
from imitation_envs.learning.torch.policy import TorchBackedPolicy
from imitation_envs.learning.torch.scorer import Scorer, takes_state
from imitation_envs.learning.torch.tensors import device_and_dtype
from imitation_envs.learning.torch.training import GradientLearner, isolated


class TorchLearner(GradientLearner):
    """Trains a torch module in place, on its own device. `learn(module)` uses the defaults.

    The module maps a batch of raw observations to actions, or to logits for discrete ones. Observations come as a
    tensor, or as a dict or tuple of them: int64 for a Discrete or MultiDiscrete, and else floats. For Dict or Tuple
    actions it returns tensors nested alike, or one matrix with the leaves side by side. It ends in eval mode with the
    best round's weights, and frozen parameters never change.

    Args:
        module: by default a network that suits the spaces, built anew for each run.
        recurrent: the module is called as `module(obs, state) -> (output, state)` on batch-first sequences, with a
            state of None at an episode's start, like `nn.LSTM`. A module with such a signature is recognised anyway.
        loss: `loss(output, labels)` gives one number for each row. The module may return anything for it while
            `self.training`, such as a mixture's parameters, as long as it returns actions or logits in eval mode.
        optimizer: an optimiser over the module's parameters, or a function that makes one from them. It keeps its own
            learning rate. By default AdamW or K-FAC, at a rate that falls to zero within each fit.
        epochs: a fit draws this many times the round's new labels, from all labels.
        min_steps: a fit takes at least this many batches. With neither named, it lasts until the loss levels off; with
            one, the other is 8 epochs or 150 steps.
        batch_size: steps in a batch.
        learning_rate: AdamW's. By default it suits the module's layers, and so does the optimiser.
        weight_decay: AdamW's. By default there is some for Box actions, a recurrent network or very many labels.
        device: where the network that we build goes. A module of your own stays where it is.
    """

    def __init__(
        self,
        module: nn.Module | None = None,
        *,
        recurrent: bool = False,
        loss: LossFunction | None = None,
        optimizer: OptimizerLike | None = None,
        epochs: float | None = None,
        min_steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__(epochs, min_steps, batch_size, learning_rate, weight_decay)
        if module is not None and not isinstance(module, nn.Module):
            raise TypeError(f"module must be an instance of torch.nn.Module, not {module!r}")
        if optimizer is not None and (learning_rate is not None or weight_decay is not None):
            raise ValueError("learning_rate and weight_decay are for our own optimiser: give them to yours")
        if module is not None and device is not None:
            raise ValueError(f"a module of your own trains where it is: pass module.to({str(device)!r}), and no device")
        if isinstance(optimizer, torch.optim.Optimizer):
            owned = set() if module is None else set(map(id, module.parameters()))
            if not any(id(parameter) in owned for group in optimizer.param_groups for parameter in group["params"]):
                raise ValueError(
                    "the optimizer has none of the module's parameters: make it from module.parameters(), or pass a "
                    "function, as in optimizer=lambda parameters: torch.optim.SGD(parameters, 0.1)"
                )
        self.module = module
        self.recurrent = recurrent or (module is not None and takes_state(module))
        self.loss = loss
        self.optimizer = optimizer
        self.device = device
        self._scorer: Scorer | None = None
        self._seed = 0

    @property
    def network(self) -> nn.Module | None:
        """The module that is trained: yours, or the one that we built for the latest run."""
        return self.module if self._scorer is None else self._scorer.module

    def check(self, observation_space: Space, action_space: Space) -> None:
        """Raise unless the module maps these observations to as many numbers as these actions need."""
        if self.module is not None:
            with isolated(0, self.module):
                Scorer(self.module, observation_space, action_space, self.recurrent)

    def begin(self, seed: int) -> None:
        """Take the seed from which a network of ours is drawn."""
        self._seed, self._scorer = seed, None

    def fit(self, examples: Examples, seed: int) -> Policy:
        """Train the module further, and return a copy of it as a policy."""
        scorer = self._scorer_for(examples.observation_space, examples.action_space)
        self._train(scorer, examples, seed, clips=self.module is None, loss_function=self.loss)
        layers = to_layers(self._dense_path(scorer))
        if layers:
            return NetworkPolicy(examples.observation_space, examples.action_space, layers, squashed=False)
        return torch_backed_policy(scorer)

    def adopt(self, policy: Policy) -> None:
        """Give the module the weights of a policy that `fit` returned."""
        scorer = self._scorer_for(policy.observation_space, policy.action_space)
        self._resume(scorer.module)
        if isinstance(policy, NetworkPolicy):
            load_layers(self._dense_path(scorer), policy.layers)
        elif isinstance(policy, TorchBackedPolicy):
            scorer.module.load_state_dict(policy.module.state_dict())
        scorer.module.eval()

    def _scorer_for(self, observation_space: Space, action_space: Space) -> Scorer:
        if self._scorer is None:
            module, optimizer = self.module, self.optimizer
            with isolated(self._seed, module):
                if module is None:
                    kind = LstmNetwork if self.recurrent else FeedForwardNetwork
                    module = kind(observation_space, action_space).to(self.device)
                self._scorer = Scorer(module, observation_space, action_space, self.recurrent)
            if callable(optimizer):
                optimizer = optimizer([parameter for parameter in module.parameters() if parameter.requires_grad])
            self._start(module, optimizer)
        return self._scorer

    def _dense_path(self, scorer: Scorer) -> list[nn.Module]:
        module, space = scorer.module, scorer.observation_space
        if has_hooks(module):
            return []
        if isinstance(module, FeedForwardNetwork) and not module.cnns:
            return in_sequence(module.head)
        takes_vectors = isinstance(space, spaces.Box) and len(space.shape) == 1
        return in_sequence(module) if takes_vectors and device_and_dtype(module)[1] == torch.float32 else []
