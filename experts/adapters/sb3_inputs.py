"""Turning an env's raw observations into those that an SB3 model was trained on."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.adapters.layers import stack_of
from imitation_envs.spaces.compatibility import layout
from imitation_envs.spaces.features import Features, categories
from imitation_envs.spaces.nested import is_image, join, leaves, split
from imitation_envs.spaces.normalizer import Normalizer
from imitation_envs.spaces.types import Batch, Flags


class FrameStack:
    """Stacks frames as the `VecFrameStack` of a model's own env did."""

    def __init__(self, trained: Any, num_envs: int) -> None:
        self.space = trained.stacked_observation_space
        self._frames = [np.zeros((num_envs, *leaf.shape), leaf.dtype) for leaf in leaves(self.space)]

    @classmethod
    def of(cls, model: Any, env_space: Space, num_envs: int) -> FrameStack | None:
        """A stack, if the model's env has one over frames like this env's."""
        trained = stack_of(model)
        if trained is None or trained.n_stack == 1 or layout(trained.observation_space) != layout(env_space):
            return None
        return cls(trained, num_envs)

    def push(self, observations: Batch, episode_start: Flags) -> Batch:
        """Add a frame to each sub-env's stack, which is zeros at an episode's start."""
        for index, (frames, frame) in enumerate(zip(self._frames, split(self.space, observations))):
            frames[episode_start] = 0
            axis = int(np.not_equal(frames.shape, frame.shape).argmax())
            _, kept = np.split(frames, [frame.shape[axis]], axis)
            self._frames[index] = np.concatenate([kept, frame], axis)
        return join(self.space, self._frames)


class ModelInputs:
    """Picks a model's own keys, flattens or transposes as its training did, counts from 0, and normalises."""

    def __init__(self, model: Any, env_space: Space, vec_normalize: Any) -> None:
        self._model_space = model_space = model.observation_space
        self._normalizer = Normalizer.of(vec_normalize, model_space)
        self._counts_from_start = counts_from_start(model)
        self._flatten = None
        if isinstance(env_space, spaces.Dict) and isinstance(model_space, spaces.Dict):  # by key, and not by position
            keys = list(model_space) if set(model_space) <= set(env_space) else list(env_space)
            env_space = spaces.Dict([(key, env_space[key]) for key in keys])
        self._env_space = env_space
        ours, theirs = leaves(env_space), leaves(model_space)
        if len(ours) == len(theirs) and all(map(self._corresponds, ours, theirs)) and self._has_same_keys():
            return
        if not isinstance(model_space, spaces.Box) or model_space.shape != (spaces.flatdim(env_space),):
            raise ValueError(
                f"the model is for observations in {model_space}, but the env gives {env_space}. Give it its own view "
                "with expert_obs=, or, if it was trained under VecFrameStack, load it with env= such a stack"
            )
        self._flatten = Features(env_space, scale_images=False)

    def _has_same_keys(self) -> bool:
        """A flat `Dict` may stand for nested spaces, which SB3 refuses, but not for a flat one with other keys."""
        space = self._env_space
        is_flat_dict = isinstance(space, spaces.Dict) and all(child.shape is not None for child in space.values())
        return not is_flat_dict or list(space) == list(getattr(self._model_space, "spaces", ()))  # type: ignore[call-overload]

    def _corresponds(self, ours: Any, theirs: Any) -> bool:
        if type(ours) is not type(theirs):
            return False
        if isinstance(ours, spaces.Discrete | spaces.MultiDiscrete):
            return np.array_equal(categories(ours)[0], categories(theirs)[0])
        if is_image(theirs) != is_image(ours) and not (is_image(ours) and self._normalizer):
            return False
        return theirs.shape == ours.shape or (is_image(ours) and theirs.shape == (ours.shape[-1], *ours.shape[:-1]))

    def __call__(self, observations: Batch) -> Batch:
        """A batch for the model's `predict`, which cannot take NaN or infinity."""
        if self._flatten:
            parts = [self._flatten(observations)]
        else:
            arrays = split(self._env_space, observations)
            parts = list(map(self._convert, arrays, leaves(self._env_space), leaves(self._model_space)))
        batch = join(self._model_space, [np.nan_to_num(part, posinf=0, neginf=0) for part in parts])
        return self._normalizer(batch) if self._normalizer else batch

    def _convert(self, array: np.ndarray, ours: Any, theirs: Any) -> np.ndarray:
        if isinstance(ours, spaces.Discrete | spaces.MultiDiscrete):
            return array - ours.start + (theirs.start if self._counts_from_start else 0)
        return array if ours.shape == theirs.shape else np.moveaxis(array, -1, 1)


def counts_from_start(model: Any) -> bool:
    """Whether `predict` heeds the `start` of a `Discrete`, as it does once we have trained it. SB3 counts from 0."""
    return getattr(getattr(model, "policy", model), "counts_from_start", False)
