"""Fitted scikit-learn and SB3 models as teachers."""

from typing import Any

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.adapters.subenvs import SubEnvObjects
from imitation_envs.experts.adapters.base import BatchAdapter
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.nested import count, leaves, split, take
from imitation_envs.spaces.normalizer import Normalizer, running_statistics


class EstimatorAdapter(BatchAdapter):
    """A fitted estimator gets our flat features, or plain numbers if it was fitted on categories as those."""

    def __init__(self, expert: Any, adapter: EnvAdapter) -> None:
        super().__init__(expert, adapter)
        self._features = Features(adapter.observation_space)
        plain = sum(int(np.prod(leaf.shape)) for leaf in leaves(adapter.observation_space))
        self._plain = getattr(expert, "n_features_in_", None) == plain != len(self._features.continuous)

    def answer(self, slots: np.ndarray) -> Any:
        return self.predict(take(self.adapter.obs, slots))

    def predict(self, obs: Any) -> Any:
        actions, size = self.adapter.actions, count(self.adapter.observation_space, obs)
        if self._plain:
            rows = np.hstack([part.reshape(size, -1) for part in split(self.adapter.observation_space, obs)])
        else:
            rows = self._features(obs)
        answers = np.asarray(self.expert.predict(rows))
        if actions.continuous and answers.size == size * actions.width:  # a regressor knows no bounds
            return actions.from_values(answers.reshape(size, -1))
        return answers


class SB3ExpertAdapter(BatchAdapter):
    """Gets the input it was trained on: normalised as then, with its recurrent state and its action masks."""

    def __init__(self, expert: Any, adapter: EnvAdapter) -> None:
        super().__init__(expert, adapter)
        if type(getattr(expert, "action_space", adapter.action_space)) is not type(adapter.action_space):
            raise ValueError(f"the model acts in {expert.action_space}, but the env takes {adapter.action_space}")
        self._normalizer = Normalizer.of(_trained_under(expert, adapter), adapter.observation_space)
        policy = getattr(expert, "policy", expert)
        self.remembers = hasattr(policy, "lstm_actor")
        self._memory: Any = None
        self._masks = None
        if "Maskable" in type(policy).__name__:
            self._masks = SubEnvObjects(adapter.env, lambda env: env.get_wrapper_attr("action_masks"))

    def label(self, ask: np.ndarray, labels: np.ndarray, answered: np.ndarray) -> None:
        if self.remembers:  # it must see every step, asked or not
            starts = self.adapter.steps == 0
            self._latest, self._memory = self.expert.predict(self._seen(slice(None)), self._memory, starts, True)
        super().label(ask, labels, answered)

    def _seen(self, slots: Any) -> Any:
        obs = take(self.adapter.obs, slots)
        return self._normalizer(obs) if self._normalizer else obs

    def answer(self, slots: np.ndarray) -> Any:
        if self.remembers:
            return self._latest[slots]
        masks = {}
        if self._masks:
            replies = self._masks.call("__call__", dict.fromkeys(slots.tolist(), ()))
            masks["action_masks"] = np.array([mask for _, mask in replies])
        return self.expert.predict(self._seen(slots), deterministic=True, **masks)[0]


def surely_normalised(saved: dict[str, Any], off_policy: bool, space: Any) -> bool:
    """Whether a model's attributes show that it was trained under `VecNormalize`.

    An off-policy model keeps a raw observation in any case. Under a normaliser, `_last_obs` is that one as float32.
    """
    raw, seen = saved["_last_original_obs"], saved["_last_obs"]
    if raw is None or seen is None or not off_policy:
        return raw is not None
    return any(ours.dtype != theirs.dtype for ours, theirs in zip(split(space, raw), split(space, seen)))


def _trained_under(model: Any, adapter: EnvAdapter) -> Any:
    """The model's `VecNormalize`. A loaded model has lost it, and then takes the env's."""
    attached, raw = getattr(model, "_vec_normalize_env", None), getattr(model, "_last_original_obs", None)
    if raw is None:
        return attached
    found, space = attached or getattr(adapter, "vec_normalize", None), adapter.observation_space
    if found and found.norm_obs and all(part.count < 1 for part in filter(None, running_statistics(found, space))):
        found = None  # a blank one
    off_policy = hasattr(model, "replay_buffer")
    if off_policy and attached is None and model._last_obs is not None:
        if found and all(map(_close, split(space, found.normalize_obs(raw)), split(space, model._last_obs))):
            return found
        if not surely_normalised(vars(model), off_policy, space):
            return None
        found = None
    if found is None:
        raise ValueError(
            "this model was trained under VecNormalize, whose statistics are not in its file: "
            "load it with env=VecNormalize.load(statistics_path, venv)"
        )
    return found


def _close(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.allclose(first, second, atol=0.1)
