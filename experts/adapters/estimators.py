"""A fitted scikit-learn estimator, or anything else with `predict`, as an expert."""

import contextlib
import math

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.experts.adapters.base import BatchAdapter
from imitation_envs.experts.adapters.pixel_scale import took_whole_pixels
from imitation_envs.experts.base import AnyExpert
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.nested import count, is_image, leaves, split, take
from imitation_envs.spaces.types import Batch


class EstimatorAdapter(BatchAdapter):
    """Gives an estimator the input that it was fitted on.

    That is our flat features, unless it shows that it took categories as plain numbers, or pixels from 0 to 255.
    """

    def __init__(self, expert: AnyExpert, adapter: EnvAdapter, as_policy: bool = False) -> None:
        super().__init__(expert, adapter, as_policy)
        space = self.observation_space
        self._features = Features(space)
        width = getattr(expert, "n_features_in_", None)
        plain_width = sum(math.prod(leaf.shape) for leaf in leaves(space))
        self._plain = width == plain_width != len(self._features.continuous)
        self._scale_is_open = width is not None and not self._plain and any(map(is_image, leaves(space)))
        self._in_place_of_nan = 0.0
        with contextlib.suppress(AttributeError):  # not everything with `predict` has scikit-learn's tags
            if expert.__sklearn_tags__().input_tags.allow_nan:
                self._in_place_of_nan = math.nan

    def answer(self, env_indices: np.ndarray) -> object:
        """The estimator's predictions for these sub-envs."""
        observations = take(self.observations, env_indices)
        if self._scale_is_open:
            is_whole = took_whole_pixels(self.expert, self.observation_space, self.adapter.actions, observations)
            self._features = Features(self.observation_space, scale_images=not is_whole)
            self._scale_is_open = False
        return self.predict(observations)

    def predict(self, observations: Batch) -> object:
        """The actions for a batch. A regressor knows no bounds, so its values are clipped with no warning."""
        space, actions = self.observation_space, self.adapter.actions
        rows = count(space, observations)
        if self._plain:
            inputs = np.hstack([part.reshape(rows, -1) for part in split(space, observations)])
        else:
            inputs = self._features(observations)
        if not np.isfinite(inputs).all():
            inputs = np.nan_to_num(inputs, nan=self._in_place_of_nan, posinf=0, neginf=0)
        answers = self.expert.predict(inputs)
        is_matrix = isinstance(answers, np.ndarray | list) and np.asarray(answers).dtype.kind in "fiub"
        if is_matrix and (actions.continuous or actions.nested) and np.size(answers) == rows * actions.width:
            values = np.reshape(answers, (rows, -1))
            if np.isfinite(values).all():
                return actions.from_values(values)
        return answers
