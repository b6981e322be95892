"""Supervised training of an SB3 model, in place."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from imitation_envs.common.lazy import require

require("stable_baselines3", "sb3")

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import configure_logger
from torch import nn
from torch.nn import functional
from torch.optim.adamw import adamw

from imitation_envs.data.examples import Examples
from imitation_envs.learning.learner import Learner
from imitation_envs.learning.network import NetworkPolicy
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.sb3.actor import Actor, Inputs, TorchPolicy
from imitation_envs.learning.sb3.scales import BLOCK, Scales
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.features import categories
from imitation_envs.spaces.nested import split
from imitation_envs.spaces.normalizer import Normalizer, running_statistics

_ADAM = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}
_NOISE = 0.1  # a cloned stochastic policy's deviation, as a share of half the action range


class SB3Learner(Learner):
    """Trains the model's actor by Adam on batches drawn from all labels; `learn(model)` uses the defaults.

    A fit takes `epochs` times the round's new labels, and at least `min_steps` batches, so its cost does not
    grow with the dataset. The learning rate falls to zero within each fit. What is None suits the network.
    """

    def __init__(
        self,
        model: Any,
        *,
        epochs: float = 8,
        min_steps: int = 150,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float = 0.0,
    ) -> None:
        self.model = model
        self._actor = actor = Actor(model.policy)
        width = max((linear.out_features for linear in actor.linears[:-1]), default=64)
        self.epochs, self.min_steps, self.weight_decay = epochs, min_steps, weight_decay
        self.batch_size = batch_size or (32 if actor.convolves() else 128)
        self.learning_rate = learning_rate or (1e-3 if actor.convolves() else min(0.02, 1.0 / width))
        self._untrained = False  # whether the weights are still as they were drawn
        self._logger: Logger | None = None

    def check(self, observation_space: Any, action_space: Any) -> None:
        self._inputs(observation_space)
        theirs = self.model.action_space
        if type(theirs) is type(action_space) and hasattr(theirs, "start"):
            fits = np.array_equal(categories(theirs)[0], categories(action_space)[0])
        else:
            fits = theirs == action_space
        if not fits:
            raise ValueError(f"the model is for actions in {theirs}, but the env takes {action_space}")

    def _inputs(self, space: Any) -> Inputs:
        normalizer = Normalizer.of(self.model.get_vec_normalize_env(), space)
        return Inputs(space, self.model.observation_space, self.model.policy.normalize_images, normalizer)

    def _recipe(self) -> tuple[type, dict[str, Any]]:
        keywords = self.model.policy_kwargs
        on_policy = hasattr(self.model, "rollout_buffer")
        return type(self.model.policy), keywords | {"use_sde": self.model.use_sde} if on_policy else keywords

    def _draw(self) -> Any:
        model, (kind, keywords) = self.model, self._recipe()
        return kind(model.observation_space, model.action_space, model.lr_schedule, **keywords)

    def begin(self, seed: int) -> None:
        """Draw an unseeded model's first weights from our seed."""
        model = self.model
        if model.num_timesteps == 0:
            with _isolated(seed, model.device, small=True):
                drawn = self._draw()
            # torch counts the writes to a tensor, so weights that were loaded or trained differ from a new policy's.
            pairs = zip(model.policy.parameters(), drawn.parameters())
            self._untrained = all(ours._version == new._version for ours, new in pairs)
            if self._untrained and model.seed is None:
                for ours, new in zip(model.policy.parameters(), drawn.parameters()):
                    ours.data.copy_(new.data)  # which is not counted, so they are still untrained for the next call

    def fit(self, examples: Examples, seed: int) -> Policy:
        actor, actions = self._actor, Actions(examples.action_space)
        with _isolated(seed, self.model.device, small=not actor.convolves()):
            if examples.restart:
                drawn = Actor(self._draw()).state_dict()
                frozen = [name for name, parameter in actor.named_parameters() if not parameter.requires_grad]
                actor.load_state_dict({name: drawn[name] for name in drawn if name not in frozen}, strict=False)
            if self._untrained:
                self._prime_normalizer(examples)
            inputs = self._inputs(examples.observation_space)
            if inputs.normalizer and self.model._last_original_obs is None:  # how a saved model shows that it had one
                self.model._last_original_obs = examples.observations(slice(0, 1))
            scales = Scales(actor, inputs, examples, actions)
            if not (self._untrained or examples.restart):  # random weights suit standard units
                scales.enter()
            try:
                self._untrained = False
                actor.train()
                self._descend(examples, inputs, scales, actions, np.random.default_rng(seed))
            finally:
                actor.eval()
                scales.leave()
        self._finish(actions)
        return self.snapshot(examples.observation_space, examples.action_space)

    def snapshot(self, observation_space: Any, action_space: Any) -> Policy:
        """The model's actor as it stands now, as a policy for an env with these spaces."""
        actor, inputs = self._actor, self._inputs(observation_space)
        if actor.is_dense() and not inputs.has_images():
            return NetworkPolicy(inputs.env_space, action_space, actor.to_layers(), actor.squashed, inputs.normalizer)
        return TorchPolicy(action_space, actor, inputs, self._recipe())

    def _prime_normalizer(self, examples: Examples) -> None:
        """Give a blank `VecNormalize` its statistics."""
        normalize = self.model.get_vec_normalize_env()
        if normalize is None or not normalize.norm_obs:
            return
        space, sample = examples.observation_space, examples.observations(examples.sample(10_000))
        for statistics, part in zip(running_statistics(normalize, space), split(space, sample)):
            if statistics is not None and statistics.count < 100:  # of a frame stack, the newest frame
                statistics.update(part[(..., *(slice(-size, None) for size in statistics.mean.shape))])

    def _descend(
        self, examples: Examples, inputs: Inputs, scales: Scales, actions: Actions, rng: np.random.Generator
    ) -> None:
        actor, size, device = self._actor, self.batch_size, self.model.device
        steps = max(self.min_steps, math.ceil(self.epochs * examples.new / size))
        trainable: Any = [parameter for parameter in actor.parameters() if parameter.requires_grad]
        # Adam's function, since on a small network its class takes a quarter of the time.
        means, squares = ([torch.zeros_like(parameter) for parameter in trainable] for _ in range(2))
        counts = [torch.zeros((), device=device) for _ in trainable]
        settings: Any = _ADAM | {"weight_decay": self.weight_decay}
        width = spaces.flatdim(examples.observation_space)
        per_block = 1 if actor.convolves() else max(1, BLOCK // (width * size))
        for block in range(0, steps, per_block):
            index = rng.integers(len(examples), size=size * min(per_block, steps - block))
            features = scales.standardise(actor.extractor(inputs(examples.observations(index), device)))
            targets = torch.tensor(scales.targets(examples.actions(index)), device=device)
            weights = torch.tensor(examples.weights(index) / scales.mean_weight / size, device=device)
            batches = zip(features.split(size), targets.split(size), weights.split(size))
            for step, (batch, target, weight) in enumerate(batches, block):
                rate = self.learning_rate * min(1, (step + 1) / 5) * (1 - step / steps)
                losses = _losses(actor.head(batch), target, actions)
                slopes = torch.autograd.grad(losses, trainable, weight, materialize_grads=True)
                adamw(trainable, [one.contiguous() for one in slopes], means, squares, [], counts, lr=rate, **settings)

    def adopt(self, policy: Policy) -> None:
        self._untrained = False
        if (
            normalizer := policy.inputs.normalizer
            if isinstance(policy, TorchPolicy)
            else vars(policy).get("normalizer")
        ):
            normalizer.write_to(self.model.get_vec_normalize_env())
        if isinstance(policy, NetworkPolicy):
            self._actor.load_layers(policy.layers)
        elif isinstance(policy, TorchPolicy):
            self._actor.load_state_dict(policy.actor.state_dict())
        self._finish(policy.actions)

    def log(self, record: dict[str, Any]) -> None:
        model = self.model
        if model._custom_logger:
            self._logger = model.logger
        elif model.tensorboard_log and self._logger is None:
            self._logger = configure_logger(0, model.tensorboard_log, "DAgger")
        if self._logger:
            for name, value in record.items():
                self._logger.record(f"dagger/{name}", value)
            self._logger.dump(record["labels"])

    @torch.no_grad()
    def _finish(self, actions: Actions) -> None:
        """Bring the target networks and the exploration noise in line with the actor."""
        policy = self.model.policy
        for name in ("actor", "q_net"):
            if hasattr(policy, name + "_target"):
                getattr(policy, name + "_target").load_state_dict(getattr(policy, name).state_dict())
        log_std = getattr(getattr(policy, "actor", policy), "log_std", None)
        half_range = 1 if self._actor.squashed else np.nan_to_num((actions.high - actions.low) / 2, posinf=1)
        if isinstance(log_std, nn.Linear):
            log_std.weight.zero_()
            log_std.bias.fill_(math.log(_NOISE))
        elif log_std is not None and log_std.ndim == 1:  # state-dependent noise is left as the user set it
            log_std.copy_(torch.tensor(np.log(_NOISE * np.maximum(half_range, 1e-6))))


def _losses(outputs: torch.Tensor, targets: torch.Tensor, actions: Actions) -> torch.Tensor:
    """One loss for each row."""
    if actions.continuous:
        return functional.smooth_l1_loss(outputs, targets, reduction="none", beta=0.1).mean(1)
    if actions.binary:
        return functional.binary_cross_entropy_with_logits(outputs, targets, reduction="none").mean(1)
    if actions.width == 1:
        return functional.cross_entropy(outputs, targets[:, 0], reduction="none")
    groups = zip(outputs.split(actions.sizes.tolist(), 1), targets.T)
    return torch.stack([functional.cross_entropy(*group, reduction="none") for group in groups]).mean(0)


@contextlib.contextmanager
def _isolated(seed: int, device: torch.device, small: bool) -> Iterator[None]:
    """Seed torch apart from the user's generators, and keep a small network on one thread, where it is fastest."""
    threads = torch.get_num_threads()
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index or torch.cuda.current_device()].manual_seed(seed)
        try:
            torch.set_num_threads(1 if small else threads)
            yield
        finally:
            torch.set_num_threads(threads)
