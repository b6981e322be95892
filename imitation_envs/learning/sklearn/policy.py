"""Fitted scikit-learn estimators as a policy. The common ones run as plain NumPy, by formulas that were checked."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from gymnasium import Space
from sklearn.ensemble import BaggingClassifier

from imitation_envs.learning.network import Layer, forward
from imitation_envs.learning.policy import Policy
from imitation_envs.learning.sklearn import formulas
from imitation_envs.learning.sklearn.estimator_formulas import stages_of
from imitation_envs.learning.sklearn.estimators import Estimator, Matrix, final_step, takes_nan
from imitation_envs.learning.sklearn.formulas import Formula, Stages
from imitation_envs.learning.sklearn.settings import NoFormula
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.types import Batch

_NEVER = -1e30  # the score of an action that was in no label
_FEW_ROWS = 8  # up to this many, a formula's trees and kernels are faster than scikit-learn's own
_TOLERANCE = 1e-4  # of a formula: a share of the outputs' size, or a difference in scores that counts as a tie


class Entry(NamedTuple):
    """One entry of a discrete action."""

    choices: np.ndarray
    is_button: bool  # then it has one score, which is positive for 1


def entries_of(actions: Actions) -> list[Entry]:
    """The entries of an action space that holds no `Box`."""
    entries = []
    for part in actions.parts:
        entries += [Entry(low + np.arange(size), part.binary) for low, size in zip(part.low, part.sizes)]
    return entries


class EstimatorPolicy(Policy):
    """What `SklearnLearner` fits.

    Attributes:
        estimators: one model for all targets, or one for each. A class that never varied is its own value.
        scored: whether the targets are `actions.to_scores`, which is how a regressor learns discrete actions.
            Otherwise they are the actions' entries.
        sparse: whether the models take sparse input.
        formulas: one for each of `estimators`, or None unless `use_formulas` has found them.
        score_formula: all of those as one, from features to `scores`.
    """

    def __init__(
        self, observation_space: Space, action_space: Space, estimators: list[Estimator], scored: bool, sparse: bool
    ) -> None:
        super().__init__(observation_space, action_space)
        self.estimators = estimators
        self.scored = scored
        self.sparse = sparse
        self.accepts_nan = not sparse and any(map(takes_nan, estimators))
        self.formulas: list[Stages | int] | None = None
        self.score_formula: Stages | None = None
        self._features = Features(observation_space)
        self._predicts_scores = scored or self.actions.continuous
        self._formula_rows = 0.0  # the most for which the formula is used
        self._layers: list[Layer] = []  # if they are the whole formula, which is so quick that any detour shows

    @property
    def models(self) -> list[Estimator]:
        """Those of `estimators` that are no constants."""
        return [one for one in self.estimators if not isinstance(one, int)]

    def act(self, observations: Batch) -> Batch:
        """The estimators' predictions, as actions in the space."""
        features = self._features(observations)
        if self._layers:
            return self.actions.from_scores(forward(self._layers, features))
        if self.score_formula and len(features) <= self._formula_rows:
            return self.actions.from_scores(formulas.run(features, self.score_formula))
        outputs = self._predict(features)
        if self._predicts_scores:
            return self.actions.from_scores(outputs)
        return self.actions.unpack(self.actions.from_values(outputs))

    def scores(self, observations: Batch) -> np.ndarray | None:
        """Scores whose best is what `act` gives. None if a model has neither margins nor probabilities."""
        features = self._features(observations)
        if self.score_formula and len(features) <= self._formula_rows:
            return formulas.run(features, self.score_formula)
        if self._predicts_scores:
            return self._predict(features)
        if self.actions.in_box.any() or len(self.estimators) != self.actions.width:
            return None
        inputs, columns = self._inputs(features), []
        for estimator, entry in zip(self.estimators, entries_of(self.actions)):
            by_class = _class_scores(estimator, inputs)
            if by_class is None:
                return None
            weights, bias = _to_entry_scores(estimator, by_class.shape[1], entry)
            columns.append(by_class @ weights + bias)
        return np.hstack(columns)

    def use_formulas(self, check_on: Batch | None) -> None:
        """Act by the estimators' formulas, if each has one and they agree with `predict` on these observations.

        None skips that check, for estimators that have passed it under this release of scikit-learn.
        """
        try:
            found: list[Stages | int] = [one if isinstance(one, int) else stages_of(one) for one in self.estimators]
        except NoFormula:
            return
        score_formula = self._as_one_formula(found)
        if check_on is not None and not self._agrees(score_formula, self._features(check_on)):
            return
        self.formulas, self.score_formula = found, score_formula
        if [stage[0] for stage in score_formula] == ["layers"]:
            self._layers = score_formula[0][1]
        names = formulas.stage_names(score_formula)
        if "neighbours" not in names:  # of which scikit-learn picks others when some are equally near
            self._formula_rows = _FEW_ROWS if names & {"trees", "kernel", "powers"} else np.inf

    def why_no_formula(self) -> str:
        """The cause, for an error, if `formulas` is None."""
        try:
            for model in self.models:
                stages_of(model)
        except NoFormula as error:
            return f"there is no formula for {error}"
        return f"its formula was not found to agree with the predictions of {self.models[0]!r}"

    def _inputs(self, features: np.ndarray) -> Matrix:
        return scipy.sparse.csr_matrix(features) if self.sparse else features

    def _predict(self, features: np.ndarray) -> np.ndarray:
        inputs, rows = self._inputs(features), len(features)
        columns = [np.full(rows, one) if isinstance(one, int) else one.predict(inputs) for one in self.estimators]
        return np.hstack([np.reshape(column, (rows, -1)) for column in columns])

    def _as_one_formula(self, found: list[Stages | int]) -> Stages:
        if self._predicts_scores:
            return formulas.side_by_side(found)  # type: ignore[arg-type]
        members = []
        for estimator, stages, entry in zip(self.estimators, found, entries_of(self.actions)):
            if not isinstance(stages, list):
                members.append(self._constant_formula(stages, entry))
            elif stages[-1][0] == "signs":  # one network for all the buttons
                members.append(stages[:-1])
            else:
                outputs = formulas.run(np.zeros((1, len(self._features.continuous))), stages[:-1]).shape[1]
                members.append(formulas.then_linear(stages[:-1], *_to_entry_scores(estimator, outputs, entry)))
        return formulas.side_by_side(members)

    def _constant_formula(self, value: int, entry: Entry) -> Stages:
        width = len(self._features.continuous)
        _, scores = _to_entry_scores(value, 1, entry)
        stage = formulas.linear(np.zeros((width, len(scores)), np.float32), scores)
        return [["fill", np.zeros(width)], stage] if self.accepts_nan else [stage]

    def _agrees(self, score_formula: Stages, features: np.ndarray) -> bool:
        with np.errstate(all="ignore"):
            scores, predicted = formulas.run(features, score_formula), self._predict(features.copy())
        if self._predicts_scores:
            error = _TOLERANCE * max(1, np.abs(predicted).max())
            return scores.shape == predicted.shape and np.allclose(scores, predicted, atol=error)
        favoured = scores + _TOLERANCE * self.actions.to_scores(self.actions.from_values(predicted))
        return np.array_equal(self.actions.to_values(self.actions.from_scores(favoured)), predicted)


def _class_scores(classifier: Estimator, inputs: Matrix) -> np.ndarray | None:
    """A score for each of a classifier's classes, the best being its prediction. A single one is the last class's."""
    rows = inputs.shape[0]
    if isinstance(classifier, int):
        return np.zeros((rows, 1))
    if not hasattr(classifier, "classes_"):
        return None
    classes = np.ravel(classifier.classes_)
    if hasattr(classifier, "decision_function"):
        scores = np.reshape(classifier.decision_function(inputs), (rows, -1))
        if len(classes) > 2 and _scores_pairs(classifier):
            scores = formulas.votes(-scores, len(classes), break_ties=True)
    elif hasattr(classifier, "predict_proba"):
        scores = np.log(classifier.predict_proba(inputs) + formulas.LEAST_PROBABILITY)[:, : len(classes)]
    else:
        return None
    if isinstance(classifier, Formula):
        return scores
    if scores.shape[1] == 1 and len(classes) == 2:
        scores = np.hstack([np.zeros_like(scores), scores])
    if scores.shape[1] != len(classes):
        return None
    # Its `predict` may have a threshold of its own, or another way to break ties.
    predicted = (np.reshape(classifier.predict(inputs), (rows, 1)) == classes).argmax(1)
    return formulas.put_first(np.nan_to_num(scores.astype(float), posinf=-_NEVER, neginf=_NEVER), predicted)


def _scores_pairs(classifier: Estimator) -> bool:
    """Whether its `decision_function` has a column for each pair of classes."""
    model = final_step(classifier)
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, BaggingClassifier):  # which averages its members' columns
        model = final_step(model.estimator_)
    return getattr(model, "decision_function_shape", None) == "ovo"


def _to_entry_scores(classifier: Estimator, outputs: int, entry: Entry) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the bias that turn a classifier's outputs, which follow its classes, into an entry's scores."""
    classes = np.ravel(classifier if isinstance(classifier, int) else classifier.classes_)
    columns = classes.astype(int) - entry.choices[0]
    weights = np.zeros((outputs, len(entry.choices)))
    weights[np.arange(outputs), columns[-outputs:]] = 1  # one output for two classes scores the second
    bias = np.full(len(entry.choices), _NEVER)
    bias[columns] = 0
    if entry.is_button:
        return np.diff(weights), np.diff(bias)
    return weights, bias
