"""A fitted scikit-learn estimator, or anything else with `predict`, as an expert."""

import math

import numpy as np

from imitation_envs.adapters.base import EnvAdapter
from imitation_envs.experts.adapters.base import BatchAdapter
from imitation_envs.experts.base import AnyExpert
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.nested import count, is_image, join, leaves, split, take
from imitation_envs.spaces.types import Batch

_TRIAL_PICTURES = 64
_FLAT = 0.1  # a smaller spread of outputs, in half-ranges of the action or in margins, is hardly a response
_LIVELIER = 10  # times; a linear model's response differs 255-fold between the two scales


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
        tags = expert.__sklearn_tags__() if hasattr(expert, "__sklearn_tags__") else None
        self._in_place_of_nan = math.nan if tags and tags.input_tags.allow_nan else 0

    def answer(self, env_indices: np.ndarray) -> object:
        """The estimator's predictions for these sub-envs."""
        observations = take(self.observations, env_indices)
        if self._scale_is_open and self._took_whole_pixels(observations):
            self._features = Features(self.observation_space, scale_images=False)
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

    def _took_whole_pixels(self, observations: Batch) -> bool:
        """Whether it was fitted on pixels from 0 to 255. To such a model, all pictures in [0, 1] look nearly black."""
        pictures = self._trial_pictures(observations)
        scaled = self._spread(self._features(pictures))
        whole = self._spread(Features(self.observation_space, scale_images=False)(pictures))
        return scaled < _FLAT and whole > _LIVELIER * scaled

    def _trial_pictures(self, observations: Batch) -> Batch:
        """The first observation many times over, with its pictures shifted, dimmed and mixed with noise."""
        rng = np.random.default_rng(0)
        parts = split(self.observation_space, take(observations, np.zeros(_TRIAL_PICTURES, int)))
        for part, leaf in zip(parts, leaves(self.observation_space)):
            for picture in part if is_image(leaf) else ():
                shifted = np.roll(picture, rng.integers(picture.shape[:2]), (0, 1))
                noise = rng.uniform(0, 255, picture.shape) * rng.random()
                share = rng.random() ** 2
                picture[:] = (1 - share) * shifted + share * noise
        return join(self.observation_space, parts)

    def _spread(self, inputs: np.ndarray) -> float:
        """How much the estimator's most responsive output varies over these inputs."""
        method = next(name for name in ("decision_function", "predict_proba", "predict") if hasattr(self.expert, name))
        outputs = getattr(self.expert, method)(np.nan_to_num(inputs, posinf=0, neginf=0))
        outputs = np.hstack(outputs) if isinstance(outputs, list) else outputs  # a list has one entry a target
        spreads = np.reshape(outputs, (len(inputs), -1)).astype(float).std(0)
        actions = self.adapter.actions
        if actions.continuous and len(spreads) == actions.width:
            half_ranges = actions.high / 2 - actions.low / 2
            spreads /= np.where(np.isfinite(half_ranges) & (half_ranges > 0), half_ranges, 1)
        return float(spreads.max())
