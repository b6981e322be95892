"""Getting action masks from an env: from its `action_masks()` if it has that, and otherwise from its `info`."""

import inspect
from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from imitation_envs.adapters.layers import AnyEnv, find_attribute, is_single, layers
from imitation_envs.adapters.subenvs import SubEnvObjects, in_each
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.types import Flags

INFO_KEY = "action_mask"
_METHOD = "action_masks"


class MaskReader:
    """Turns what an env says into masks of shape (num_envs, `mask_width`). A sub-env that says nothing allows all."""

    def __init__(self, env: AnyEnv, actions: Actions, num_envs: int) -> None:
        self._env = env
        self._actions = actions
        self._num_envs = num_envs
        self._batch_method = None
        self._methods = None
        if actions.mask_width == 0:
            return
        if not is_single(env) and _has_method(env):
            self._batch_method = _Method(env)
        elif _has_method(env) or any(in_each(env, _has_method)):
            self._methods = SubEnvObjects(env, _Method)

    @property
    def has_method(self) -> bool:
        """Whether the env has `action_masks()`, so that `ask` is to be used."""
        return self._batch_method is not None or self._methods is not None

    def ask(self, live: Flags) -> Flags | None:
        """Call `action_masks()`, but not on a sub-env whose episode is over."""
        if self._methods is None:
            return self.of_batch(self._batch_method.call())  # type: ignore[union-attr]
        return self.of_rows(self._methods.call("call", dict.fromkeys(np.flatnonzero(live).tolist(), ())))

    def of_batch(self, given: Any) -> Flags | None:
        """From the masks of all sub-envs in one batch."""
        return self._read(given, self._num_envs)

    def of_rows(self, given: Iterable[tuple[int, Any]]) -> Flags | None:
        """From pairs of a sub-env's index and its mask."""
        mask = np.ones((self._num_envs, self._actions.mask_width), bool)
        for env_index, one in given:
            row = self._read(one, 1)
            if row is None:
                return None
            mask[env_index] = row[0]
        return mask

    def _read(self, given: Any, count: int) -> Flags | None:
        """None where the mask is for other actions than ours."""
        if self._actions.mask_width == 0:
            return None
        try:
            return self._actions.read_mask(given, count)
        except ValueError:
            if _changes_actions(self._env) or any(in_each(self._env, _changes_actions)):
                return None
            raise


class _Method:
    """An env's `action_masks`, which may also be a plain attribute."""

    def __init__(self, env: AnyEnv) -> None:
        self._owner = next((layer for layer in layers(env) if _METHOD in dir(layer)), None)

    def call(self) -> Any:
        masks = getattr(self._owner, _METHOD, None)
        return masks() if callable(masks) else masks


def _has_method(env: AnyEnv) -> bool:
    return find_attribute(env, _METHOD) is not None


def _changes_actions(env: AnyEnv) -> bool:
    stack = layers(env)
    if is_single(env) and env.action_space != stack[-1].action_space:
        return True
    return any(isinstance(layer, gym.vector.VectorActionWrapper) for layer in stack)


def takes_masks(model: Any) -> bool:
    """Whether an SB3 model's `predict` can be given an action mask, as MaskablePPO's can."""
    return "action_masks" in inspect.signature(model.predict).parameters
