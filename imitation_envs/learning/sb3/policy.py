"""An SB3 actor as a plain module from an env's observations to its actions, and as a policy."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import Space, spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from torch import Tensor, nn

from imitation_envs.learning.sb3.actor import Actor, AnyPolicy
from imitation_envs.learning.torch.policy import ModulePolicy, RecurrentModulePolicy, TorchBackedPolicy
from imitation_envs.learning.torch.scorer import Scorer
from imitation_envs.learning.torch.tensors import Tensors, device_and_dtype, flat_features, is_categorical
from imitation_envs.spaces.features import categories
from imitation_envs.spaces.nested import children, is_image, leaves, split
from imitation_envs.spaces.normalizer import Normalizer


class Recipe(NamedTuple):
    """What builds an SB3 policy again."""

    policy_class: type[BasePolicy]
    keywords: dict[str, Any]


class ActorModule(nn.Module):
    """Does what SB3 does round its actor: it prepares the observations, and stretches squashed actions over the Box.

    The model's space may be the env's with images transposed, the env's flattened, or a flat Dict of the env's arrays
    in order. The last two are how SB3 can learn from nested observations, which it refuses itself.
    """

    _centre: Tensor
    _half_range: Tensor

    def __init__(self, policy: AnyPolicy, recipe: Recipe, env_space: Space) -> None:
        super().__init__()
        self.actor = Actor(policy)
        self.recipe = recipe
        self.env_space, self.model_space = env_space, policy.observation_space
        self._env_leaves, self._model_leaves = leaves(env_space), leaves(self.model_space)
        self._is_pixels = [policy.normalize_images and is_image_space(leaf) for leaf in self._model_leaves]
        self._sources = _sources(env_space, self.model_space)
        if self.actor.squashed:
            low, high = policy.action_space.low.ravel(), policy.action_space.high.ravel()
            device, dtype = device_and_dtype(self.actor)
            for name, values in (("_centre", (high + low) / 2), ("_half_range", (high - low) / 2)):
                self.register_buffer(name, torch.tensor(values, dtype=dtype, device=device), persistent=False)

    def dense_path(self) -> list[nn.Module]:
        """The head's modules, if it gets just what `spaces.features.Features` gives for the env. Else none."""
        in_order = self._sources is None or self._sources == sorted(self._sources)
        has_images = any(is_image(leaf) for leaf in self._env_leaves)
        is_transposed = self._sources is not None and any(
            self._env_leaves[source].shape != leaf.shape for source, leaf in zip(self._sources, self._model_leaves)
        )
        takes_features = self.actor.only_flattens() and in_order and not has_images and not is_transposed
        return list(self.actor.head) if takes_features and self.actor.lstm is None else []

    def forward(self, observations: Tensors, state: tuple[Tensor, Tensor] | None = None) -> Tensors:
        """The scores; or with an LSTM, the scores for batch-first sequences and the state after them."""
        parts, actor = split(self.env_space, observations), self.actor
        if actor.lstm is None:
            return self._scores(actor.extractor(self._prepare(parts)))
        sequences_and_steps = parts[0].shape[:2]
        features = actor.extractor(self._prepare([part.flatten(0, 1) for part in parts]))
        remembered, state = actor.lstm(features.unflatten(0, sequences_and_steps).transpose(0, 1), state)
        scores = self._scores(remembered.transpose(0, 1).flatten(0, 1))
        return scores.unflatten(0, sequences_and_steps), state

    def _scores(self, features: Tensor) -> Tensor:
        if not self.actor.squashed:
            return self.actor.head(features)
        for layer in self.actor.head:
            unsquashed, features = features, layer(features)
        if self.training:  # the gradient skips the tanh, or an output that is stuck at the wrong bound would stay there
            features = unsquashed + (features - unsquashed).detach()
        return self._centre.addcmul(features, self._half_range)

    def _prepare(self, parts: list[Tensor]) -> Tensors:
        if self._sources is None:
            pairs = zip(self._env_leaves, parts)
            return torch.cat([flat_features(leaf, part, scale_images=False) for leaf, part in pairs], 1)
        prepared = []
        for source, model_leaf, is_pixels in zip(self._sources, self._model_leaves, self._is_pixels):
            part, leaf = parts[source], self._env_leaves[source]
            if is_categorical(leaf):
                part = flat_features(leaf, part)
            elif leaf.shape != model_leaf.shape:
                part = part.permute(0, 3, 1, 2)
            prepared.append(part / 255 if is_pixels else part)
        return dict(zip(self.model_space, prepared)) if isinstance(self.model_space, spaces.Dict) else prepared[0]


def _sources(env_space: Space, model_space: Space) -> list[int] | None:
    """For each of the model's arrays, which of the env's it is. None if the model takes them all flattened."""
    env_leaves, model_leaves = leaves(env_space), leaves(model_space)
    sources = list(range(len(env_leaves)))
    are_dicts = isinstance(env_space, spaces.Dict) and isinstance(model_space, spaces.Dict)
    if are_dicts and all(part.shape is not None for _, part in children(env_space)):  # matched by key, as in SB3
        env_keys = [key for key, _ in children(env_space)]
        model_keys = [key for key, _ in children(model_space)]
        sources = [env_keys.index(key) for key in model_keys] if set(env_keys) == set(model_keys) else []
    ordered = [env_leaves[source] for source in sources]
    if len(ordered) == len(model_leaves) and all(map(_corresponds, ordered, model_leaves)):
        return sources
    if isinstance(model_space, spaces.Box) and model_space.shape == (spaces.flatdim(env_space),):
        return None
    raise ValueError(
        f"the model is for observations in {model_space}, but the env gives {env_space}. If the model's env changes "
        "observations, put the DAgger wrapper round that env; if it stacks frames, History(model, steps) does too"
    )


def _corresponds(ours: Space, theirs: Space) -> bool:
    if type(ours) is not type(theirs):
        return False
    if is_categorical(ours) and is_categorical(theirs):
        return np.array_equal(categories(ours)[0], categories(theirs)[0])
    shape = theirs.shape or ()
    is_transposed = len(shape) == 3 and ours.shape == (*shape[1:], shape[0])
    return ours.shape == theirs.shape or is_transposed


class SB3Policy(ModulePolicy):
    """A copy of an `ActorModule` that NumPy cannot stand in for, such as a CNN."""


class RecurrentSB3Policy(RecurrentModulePolicy):
    """A copy of an `ActorModule` with an LSTM."""


def actor_scorer(module: ActorModule, action_space: Space) -> Scorer:
    """The actor between an env's spaces."""
    return Scorer(module, module.env_space, action_space, recurrent=module.actor.lstm is not None)


def actor_module_of(scorer: Scorer) -> ActorModule:
    """Undo `actor_scorer`."""
    assert isinstance(scorer.module, ActorModule)
    return scorer.module


def actor_policy(scorer: Scorer, normalizer: Normalizer | None) -> TorchBackedPolicy:
    """A copy of what `actor_scorer` gave, as a policy."""
    return RecurrentSB3Policy(scorer, normalizer) if scorer.recurrent else SB3Policy(scorer, normalizer)
