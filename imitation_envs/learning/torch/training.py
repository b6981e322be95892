"""The one training loop, which `TorchLearner` and `SB3Learner` share."""

import contextlib
import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor, nn

from imitation_envs.common.checks import check_count
from imitation_envs.data.examples import Examples
from imitation_envs.learning.convergence import FitSchedule
from imitation_envs.learning.default.kfac import kfac_settings, suits_kfac
from imitation_envs.learning.fit_settings import FitSettings
from imitation_envs.learning.learner import Learner
from imitation_envs.learning.scaling import has_outgrown
from imitation_envs.learning.torch.defaults import choose_defaults
from imitation_envs.learning.torch.first_weights import gate_biases, lengthen_memory, untouched_layers
from imitation_envs.learning.torch.internals import has_hooks
from imitation_envs.learning.torch.losses import LossFunction
from imitation_envs.learning.torch.optimizers import adam_descent, parameters_moved_by, user_descent
from imitation_envs.learning.torch.scorer import Scorer
from imitation_envs.learning.torch.steps import Fit, Step, numpy_steps, suits_numpy, torch_steps
from imitation_envs.learning.torch.tensors import device_and_dtype, map_tensors
from imitation_envs.spaces.normalizer import Normalizer

_EPOCHS, _MIN_STEPS = 8, 150  # where the user names only the other
_WARM_UP = 5  # steps of a fit of named length
_DIVERGED = (
    "the fit diverged to NaN or infinity, so the model keeps the weights that it had before: look for huge "
    "observations, a learning rate that is too high, or a loss that can be infinite"
)
_SMALL_NETWORK = 1_000_000  # weights. Below this, one thread is the fastest


class GradientLearner(Learner):
    """Trains a torch module in place by gradient descent. The settings are those of `TorchLearner`."""

    def __init__(
        self,
        epochs: float | None,
        min_steps: int | None,
        batch_size: int | None,
        learning_rate: float | None,
        weight_decay: float | None,
    ) -> None:
        for name, value in (("epochs", epochs), ("learning_rate", learning_rate), ("weight_decay", weight_decay)):
            if value is not None and not 0 <= value < math.inf:
                raise ValueError(f"{name} must be a number, 0 or more, not {value!r}")
        self.epochs = epochs
        self.min_steps = None if min_steps is None else check_count("min_steps", min_steps, least=0)
        self.batch_size = None if batch_size is None else check_count("batch_size", batch_size)
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay

    def _start(self, module: nn.Module, optimizer: torch.optim.Optimizer | None = None) -> None:
        """Note how the module stands as a run begins."""
        self._optimizer = optimizer
        if optimizer is not None:
            self._trainable = parameters_moved_by(optimizer)
        elif self._is_idle():
            self._trainable = []
        else:
            self._trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self._untouched = untouched_layers(module, self._trainable)
        self._held_in_eval = _frozen_parts(module, self._trainable)
        self._first_weights: dict[str, object] = {}
        self._is_fresh = True  # whether no fit of this run is in the weights

    def _is_idle(self) -> bool:
        """Whether the settings say that the weights are not to move."""
        return self.learning_rate == 0 or self.epochs == self.min_steps == 0

    def _resume(self, module: nn.Module) -> None:
        """Call it before the module is given the weights of an earlier fit."""
        self._remember_first_weights(module)
        self._is_fresh = False

    def _remember_first_weights(self, module: nn.Module) -> None:
        """Call it before the run first writes to the module, so that a later fit can start afresh."""
        if not self._first_weights:
            self._first_weights = _copy_weights(module)

    @abstractmethod
    def _dense_path(self, scorer: Scorer) -> list[nn.Module]:
        """The modules that lead from flat features to the scores, one after another. Empty if it is not so simple."""

    def _train(
        self,
        scorer: Scorer,
        examples: Examples,
        seed: int,
        *,
        clips: bool,
        loss_function: LossFunction | None = None,
        normalizer: Normalizer | None = None,
    ) -> None:
        """Fit the scorer's module, and leave it in eval mode. After any error it is as it was before."""
        module = scorer.module
        if scorer.recurrent:
            examples = examples.in_episodes()
        if not self._trainable:
            return
        restarts = examples.restart or has_outgrown(examples)
        is_fresh = self._is_fresh or restarts
        untouched = self._untouched if is_fresh else []
        numpy_path = self._numpy_path(scorer, loss_function)
        settings = self._settings(scorer, numpy_path, len(examples), is_fresh)
        fit = Fit(examples, normalizer, settings, np.random.default_rng(seed), untouched, clips)
        schedule = self._schedule(len(examples) if is_fresh else examples.new, settings)
        self._remember_first_weights(module)
        with isolated(seed, module), _all_or_nothing(module):
            if restarts:
                module.load_state_dict(self._first_weights)
            for layer in untouched:
                lengthen_memory(layer)
            module.train()
            for part in self._held_in_eval:
                part.eval()

            steps = numpy_steps(numpy_path, fit) if numpy_path else self._torch_steps(scorer, fit, loss_function)
            with steps as step:
                for shares in schedule:
                    mean_loss = float(sum(step(share) for share in shares.tolist())) / len(shares)
                    if not math.isfinite(mean_loss):
                        raise ValueError(_DIVERGED)
                    schedule.report(mean_loss)
            if not all(parameter.isfinite().all() for parameter in self._trainable):
                raise ValueError(_DIVERGED)
        self._is_fresh = False

    def _numpy_path(self, scorer: Scorer, loss_function: LossFunction | None) -> list[nn.Module]:
        """The modules that can train in NumPy, or none."""
        if self._optimizer is not None or loss_function is not None or has_hooks(scorer):
            return []
        dense_path = self._dense_path(scorer)
        return dense_path if suits_numpy(dense_path) else []

    def _settings(self, scorer: Scorer, numpy_path: list[nn.Module], labels: int, is_fresh: bool) -> FitSettings:
        """The user's settings, and ours for the rest. A learning rate or a weight decay that is named is AdamW's."""
        widths = [layer.in_features for layer in numpy_path if isinstance(layer, nn.Linear)]
        if self.learning_rate is None and self.weight_decay is None and suits_kfac(widths, scorer.actions):
            ours = kfac_settings(labels)
        else:
            ours = choose_defaults(scorer, self._trainable, labels, is_fresh)
        return ours._replace(
            batch_size=ours.batch_size if self.batch_size is None else self.batch_size,
            learning_rate=ours.learning_rate if self.learning_rate is None else self.learning_rate,
            weight_decay=ours.weight_decay if self.weight_decay is None else self.weight_decay,
        )

    def _torch_steps(
        self, scorer: Scorer, fit: Fit, loss_function: LossFunction | None
    ) -> AbstractContextManager[Step]:
        if self._optimizer is not None:
            descend = user_descent(self._optimizer, self._trainable)
        else:
            spared = gate_biases(scorer) if self.weight_decay is None else []  # decay would shorten the memory
            descend = adam_descent(self._trainable, fit.settings.learning_rate, fit.settings.weight_decay, spared)
        return torch_steps(scorer, fit, self._trainable, descend, loss_function)

    def _schedule(self, new_labels: int, settings: FitSettings) -> FitSchedule | _NamedLength:
        batch_size = settings.batch_size
        if self.epochs is None and self.min_steps is None:
            return FitSchedule(new_labels, batch_size, settings.most_epochs, settings.spare_steps)
        epochs = _EPOCHS if self.epochs is None else self.epochs
        min_steps = _MIN_STEPS if self.min_steps is None else self.min_steps
        return _NamedLength(max(min_steps, math.ceil(epochs * new_labels / batch_size)))


class _NamedLength:
    """A `FitSchedule` of exactly so many steps, over which the rate falls to zero."""

    def __init__(self, steps: int) -> None:
        self._steps = steps

    def __iter__(self) -> Iterator[np.ndarray]:
        if self._steps:
            step = np.arange(self._steps)
            yield np.minimum((step + 1) / _WARM_UP, 1) * (1 - step / self._steps)

    def report(self, loss: float) -> None:
        """The loss changes nothing."""


def _frozen_parts(module: nn.Module, trainable: list[nn.Parameter]) -> list[nn.Module]:
    """The parts that stay in eval mode, or a frozen encoder's batch norm would still change.

    They are those with weights of which none trains, and those that the user alone has put in eval mode.
    """
    trains = set(map(id, trainable))
    frozen = []
    for part in module.modules():
        owned = set(map(id, part.parameters()))
        if (owned and owned.isdisjoint(trains)) or (module.training and not part.training):
            frozen.append(part)
    return frozen


def _copy_weights(module: nn.Module) -> dict[str, object]:
    return {name: map_tensors(Tensor.clone, value) for name, value in module.state_dict().items()}


@contextlib.contextmanager
def _all_or_nothing(module: nn.Module) -> Iterator[None]:
    before = _copy_weights(module)
    try:
        yield
    except BaseException:  # Ctrl-C too, which would leave the weights in standard units
        module.load_state_dict(before)
        raise
    finally:
        module.eval()
        module.zero_grad()


@contextlib.contextmanager
def isolated(seed: int, module: nn.Module | None = None) -> Iterator[None]:
    """Seed torch apart from the user's generators, and keep a small network on one thread, where it is fastest."""
    device = torch.device("cpu") if module is None else device_and_dtype(module)[0]
    parameters = [] if module is None else list(module.parameters())
    is_small = sum(map(Tensor.numel, parameters)) < _SMALL_NETWORK and all(part.ndim <= 2 for part in parameters)
    gpus = [device.index] if device.type == "cuda" else []  # a tensor's device always has its index
    threads = torch.get_num_threads()
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        try:
            torch.set_num_threads(1 if is_small else threads)
            yield
        finally:
            torch.set_num_threads(threads)
