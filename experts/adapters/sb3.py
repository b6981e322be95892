"""A model of Stable-Baselines3 or sb3-contrib as an expert."""

import copy
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.layers import stack_of
from imitation_envs.adapters.masks import takes_masks
from imitation_envs.adapters.sb3_internals import attach_vec_normalize, without_training_state
from imitation_envs.experts.adapters.base import BatchAdapter
from imitation_envs.experts.adapters.sb3_inputs import FrameStack, ModelInputs, counts_from_start
from imitation_envs.experts.adapters.vec_normalize import frozen_copy, trained_under
from imitation_envs.experts.base import Answer, AnyExpert
from imitation_envs.spaces.features import categories
from imitation_envs.spaces.nested import take


class SB3ExpertAdapter(BatchAdapter):
    """Acts deterministically on the input that it was trained on, with its recurrent state and the action masks."""

    def __init__(self, expert: AnyExpert, adapter: EnvAdapter, as_policy: bool = False) -> None:
        super().__init__(expert, adapter, as_policy)
        self._policy = getattr(expert, "policy", expert)
        self._action_offset = _action_offset(expert, adapter.action_space)
        self._stack = FrameStack.of(expert, self.observation_space, adapter.num_envs)
        sees_everything = self.observation_space == adapter.raw_space
        envs_normalizer = getattr(adapter, "vec_normalize", None) if sees_everything else None
        self._vec_normalize = frozen_copy(trained_under(expert, envs_normalizer))
        space = self._stack.space if self._stack else self.observation_space
        self._inputs = ModelInputs(expert, space, self._vec_normalize)
        self._takes_masks = takes_masks(expert)
        self._is_recurrent = hasattr(self._policy, "lstm_actor")
        self._state: tuple[np.ndarray, ...] | None = None
        self.remembers = self._is_recurrent or self._stack is not None
        self.has_probabilities = hasattr(self._policy, "action_dist") and not adapter.actions.continuous

    def unchanging_parts(self) -> list[object]:
        """All but the recurrent state and the stacked frames."""
        return [self.expert, self._policy, self._inputs, self._vec_normalize]

    def model_for_worker(self) -> AnyExpert:
        """The model without its env and buffers, which may be large or unpicklable, but with what shapes its input."""
        if not hasattr(self.expert, "get_env"):  # a bare policy
            return self.expert
        light: Any = copy.copy(self.expert)
        attach_vec_normalize(light, self._vec_normalize)
        light = without_training_state(light)
        light.env = SimpleNamespace(stacked_obs=stack_of(self.expert))
        return light

    def answer(self, env_indices: np.ndarray) -> object:
        """The model's actions for these sub-envs."""
        observations, episode_start = self.observations, self.adapter.steps == 0
        if self._stack:
            observations = self._stack.push(observations, episode_start)
        if self._is_recurrent:
            inputs = self._inputs(observations)
            actions, self._state = self.expert.predict(inputs, self._state, episode_start, deterministic=True)
            rows: np.ndarray | slice = env_indices
        elif len(env_indices):
            mask = self.adapter.mask
            masks = {"action_masks": mask[env_indices]} if self._takes_masks and mask is not None else {}
            actions, _ = self.expert.predict(self._inputs(take(observations, env_indices)), deterministic=True, **masks)
            rows = slice(None)
        else:
            return None
        actions = np.asarray(actions)[rows] + self._action_offset
        return Answer(actions, _latest_probabilities(self._policy)[rows]) if self.wants_probabilities else actions


def _action_offset(model: Any, ours: Space) -> np.ndarray | int:
    """What to add to the model's actions, which must otherwise mean what the env's do."""
    theirs = getattr(model, "action_space", None)
    if theirs is None:
        return 0
    if isinstance(ours, spaces.Discrete | spaces.MultiDiscrete) and type(ours) is type(theirs):
        if np.array_equal(categories(ours)[0], categories(theirs)[0]):
            return ours.start - theirs.start if counts_from_start(model) else ours.start
    elif isinstance(ours, spaces.Box) and isinstance(theirs, spaces.Box) and ours.shape == theirs.shape:
        is_bounded = ours.bounded_below & ours.bounded_above  # SB3 needs bounds even where an env has none
        same = np.isclose(ours.low, theirs.low) & np.isclose(ours.high, theirs.high)
        if same[is_bounded].all():
            return 0
        raise ValueError(
            f"the model acts in {theirs}, but the env takes {ours}: if it was trained under RescaleAction, "
            "put that round this env too"
        )
    elif ours == theirs:
        return 0
    raise ValueError(f"the model acts in {theirs}, but the env takes {ours}")


def _latest_probabilities(policy: Any) -> np.ndarray:
    """Those of the latest `predict`, which the policy's `action_dist` keeps."""
    entries = getattr(policy.action_dist, "distributions", None) or policy.action_dist.distribution
    if not isinstance(entries, list):
        return entries.probs.numpy(force=True)
    chances = np.hstack([entry.probs.numpy(force=True) for entry in entries])
    is_off_and_on = isinstance(policy.action_space, spaces.MultiBinary)  # as MaskablePPO has each button
    return chances[:, 1::2] if is_off_and_on else chances
