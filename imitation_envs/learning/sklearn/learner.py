"""Fitting scikit-learn estimators, or anything with `fit` and `predict`."""

import copy
import warnings

import numpy as np
from gymnasium import Space
from sklearn.base import BaseEstimator, clone
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils import get_tags

from imitation_envs.data.examples import Examples
from imitation_envs.learning.learner import Learner
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.sklearn import rescaling
from imitation_envs.learning.sklearn.estimators import Estimator, classifies, final_step, regresses, takes_nan
from imitation_envs.learning.sklearn.fitting import Target, fit_estimator, update_estimator
from imitation_envs.learning.sklearn.formulas import Formula
from imitation_envs.learning.sklearn.inputs import feature_matrix, wants_sparse
from imitation_envs.learning.sklearn.masks import mask_weights
from imitation_envs.learning.sklearn.policy import EstimatorPolicy, entries_of
from imitation_envs.learning.sklearn.settings import is_changed
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.types import Batch

_CHECKED_ROWS = 32  # on which a formula must agree with `predict`


class SklearnLearner(Learner):
    """Fits a clone of an estimator to all the labels. `learn` makes one of these from a bare estimator.

    Args:
        estimator: a classifier, a regressor, a pipeline, a search, or anything with `fit` and `predict`. It stays
            unfitted. A `random_state` that is unset follows the run's seed.
        online: update the last estimator on each round's new labels, with `partial_fit`.
        rescale: if the estimator fails on its own labels and does clearly better with each input in standard units, use
            that fit. It is never done for a pipeline, online, or if you have set a penalty such as `alpha` or `C`.
    """

    def __init__(self, estimator: Estimator, *, online: bool = False, rescale: bool = True) -> None:
        if online and not hasattr(estimator, "partial_fit"):
            raise TypeError(f"online learning needs partial_fit, which {type(estimator).__name__} does not have")
        self.estimator = estimator
        self.online = online
        self.rescale = rescale
        self._previous: Policy | None = None
        self._next_advice = 0.0  # the number of labels from which standard units are tried again, only to advise them

    @property
    def accepts_nan(self) -> bool:
        """Whether the estimator's tags allow NaN, as those of trees do, or it is a pipeline with an imputer."""
        return takes_nan(self.estimator)

    def check(self, observation_space: Space, action_space: Space) -> None:
        """Refuse a classifier if any part of the action is a `Box`."""
        if classifies(self.estimator) and Actions(action_space).in_box.any():
            raise TypeError(
                f"{type(self.estimator).__name__} is a classifier, but the actions are continuous, "
                f"in {action_space}: use a regressor, such as Ridge"
            )

    def adopt(self, policy: Policy) -> None:
        """Let online learning go on from this policy."""
        self._previous = policy

    def fit(self, examples: Examples, seed: int) -> Policy:
        """A policy whose `estimators` are the fitted clones."""
        self._previous = self._update(examples, seed) if self.online else self._refit(examples, seed)
        return self._previous

    def _refit(self, examples: Examples, seed: int) -> EstimatorPolicy:
        sparse = wants_sparse(self.estimator, examples)
        inputs = feature_matrix(self.estimator, examples, 0, sparse)
        policy = self._policy(examples, self._fit_all(examples, inputs, seed), sparse)
        if self.rescale and not sparse and rescaling.depends_on_units(self.estimator):
            return self._in_better_units(policy, examples, inputs, seed)
        return policy

    def _update(self, examples: Examples, seed: int) -> EstimatorPolicy:
        previous = None if examples.restart else self._previous
        if isinstance(previous, EstimatorPolicy) and not isinstance(previous.estimators[0], Formula):
            first, sparse = len(examples) - examples.new, previous.sparse
            targets = self._targets(examples, first)
            estimators = copy.deepcopy(previous.estimators)
        else:
            first, sparse = 0, wants_sparse(self.estimator, examples)
            targets = self._targets(examples, first)
            estimators = [self._blank(seed) for _ in targets]
        inputs = feature_matrix(self.estimator, examples, first, sparse)
        for estimator, target in zip(estimators, targets):
            update_estimator(estimator, inputs, target, examples.weights(slice(first, None)), seed)
        return self._policy(examples, estimators, sparse)

    def _fit_all(self, examples: Examples, inputs: np.ndarray, seed: int) -> list[Estimator]:
        weights = examples.weights()
        return [fit_estimator(self._blank(seed), inputs, target, weights, seed) for target in self._targets(examples)]

    def _policy(self, examples: Examples, estimators: list[Estimator], sparse: bool) -> EstimatorPolicy:
        scored = regresses(self.estimator) and not Actions(examples.action_space).continuous
        policy = EstimatorPolicy(examples.observation_space, examples.action_space, estimators, scored, sparse)
        policy.use_formulas(check_on=examples.observations(examples.sample(_CHECKED_ROWS)))
        return policy

    def _in_better_units(
        self, policy: EstimatorPolicy, examples: Examples, inputs: np.ndarray, seed: int
    ) -> EstimatorPolicy:
        """The policy, or one fitted in standard units if this one fails and that one does clearly better."""
        continuous = Features(examples.observation_space).continuous
        if not continuous.any() or len(examples) < self._next_advice:
            return policy
        error = rescaling.relative_error(policy, examples)
        scaler = rescaling.scaler_for(self.estimator, inputs, continuous) if error > rescaling.LEAST_GAIN else None
        if scaler is None:
            return policy
        with warnings.catch_warnings(action="ignore"):  # the first fit has given any that matter
            fitted = self._fit_all(examples, scaler.transform(inputs), seed)
        rescaled = self._policy(examples, [rescaling.behind(scaler, one) for one in fitted], sparse=False)
        rescaled_error = rescaling.relative_error(rescaled, examples)
        is_better = rescaling.is_clearly_better(rescaled_error, than=error)
        if not rescaling.is_tied_to_units(self.estimator):
            return rescaled if is_better else policy
        self._next_advice = np.inf if is_better else 2 * len(examples)
        if is_better:
            warnings.warn(
                f"{self.estimator!r} fits its own labels badly because of the scales of its inputs: behind a scaler "
                f"it has {rescaled_error / error:.0%} of the error. Pass make_pipeline(StandardScaler(), estimator)",
                stacklevel=1,
            )
        return policy

    def _blank(self, seed: int) -> Estimator:
        is_one_for_each = isinstance(self.estimator, MultiOutputClassifier)  # which is what we make of any classifier
        estimator = clone(self.estimator.estimator if is_one_for_each else self.estimator, safe=False)
        if isinstance(estimator, BaseEstimator):
            settings = estimator.get_params()
            unseeded = [name for name, value in settings.items() if name.endswith("random_state") and value is None]
            estimator.set_params(**dict.fromkeys(unseeded, seed))
        return estimator

    def _targets(self, examples: Examples, first: int = 0) -> list[Target]:
        """One for each estimator, over the labels from position `first` on."""
        actions = Actions(examples.action_space)
        labels = examples.actions(slice(first, None))
        probabilities = examples.probabilities(slice(first, None))
        if regresses(self.estimator):
            values = _regression_targets(actions, labels, probabilities)
        else:
            values = actions.to_values(labels)
        entry_weights = mask_weights(examples, first)
        row_weights = None if entry_weights is None else entry_weights.mean(1)
        if self._fits_jointly(actions, values.shape[1]):
            return [Target(values, mask_weights=row_weights)]
        if regresses(self.estimator) or actions.in_box.any():
            return [Target(column, mask_weights=row_weights) for column in values.T]
        nothing = [None] * actions.width
        shares = nothing if probabilities is None else _by_entry(actions, probabilities)
        weights = nothing if entry_weights is None else entry_weights.T
        choices = [entry.choices for entry in entries_of(actions)]
        return list(map(Target, values.T, choices, shares, weights))

    def _fits_jointly(self, actions: Actions, outputs: int) -> bool:
        """Whether one estimator gets all the outputs, as a matrix."""
        model = final_step(self.estimator)
        if regresses(self.estimator):
            if not get_tags(model).target_tags.single_output:
                return True
            has_categories = is_changed(model, "categorical_features")  # which trees split for one output only
            takes_many = isinstance(model, MLPRegressor) or get_tags(self.estimator).target_tags.multi_output
            return outputs > 1 and takes_many and not has_categories
        return outputs > 1 and actions.binary and isinstance(model, MLPClassifier) and not self.online


def _regression_targets(actions: Actions, labels: Batch, probabilities: np.ndarray | None) -> np.ndarray:
    """The labels as scores, with the expert's probabilities in the place of the one-hot choices."""
    scores = actions.to_scores(labels)
    if probabilities is None:
        return scores
    blocks = []
    for part, hard, soft in zip(actions.parts, actions.split_scores(scores), actions.split_scores(probabilities)):
        if part.continuous:
            blocks.append(hard)
        else:
            blocks.append(2 * soft - 1 if part.binary else soft)
    return np.hstack(blocks)


def _by_entry(actions: Actions, probabilities: np.ndarray) -> list[np.ndarray]:
    """For each entry of a discrete action, a probability for each row and choice."""
    entries: list[np.ndarray] = []
    for part, block in zip(actions.parts, actions.split_scores(probabilities)):
        entries += [np.column_stack([1 - on, on]) for on in block.T] if part.binary else part.groups(block)
    return entries
