"""What kind a scikit-learn estimator is, and what it can take."""

from typing import Any

import numpy as np
import sklearn
from sklearn import multiclass, multioutput
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

type Estimator = Any
"""Anything with `fit` and `predict`, or a step of a pipeline. Which other members it has depends on its kind."""

type Matrix = Any
"""Features with a row for each observation: a NumPy array or a SciPy sparse matrix."""

_ONE_FOR_EACH = (
    *(multiclass.OneVsOneClassifier, multiclass.OneVsRestClassifier),
    *(multioutput.MultiOutputClassifier, multioutput.MultiOutputRegressor),
)


def regresses(estimator: Estimator) -> bool:
    """Whether it says that it is a regressor."""
    return isinstance(estimator, BaseEstimator) and is_regressor(estimator)


def classifies(estimator: Estimator) -> bool:
    """Whether it says that it is a classifier."""
    return isinstance(estimator, BaseEstimator) and is_classifier(estimator)


def is_search(estimator: Estimator) -> bool:
    """Whether it tries settings of an inner `estimator`, as `GridSearchCV` does."""
    return hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions")


def steps_of(pipeline: Pipeline) -> list[Estimator]:
    """A pipeline's steps, without those that do nothing."""
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def final_step(estimator: Estimator) -> Estimator:
    """The model at the end of a pipeline, or else the estimator itself."""
    return final_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def inner_model(estimator: Estimator) -> Estimator:
    """The model of which a search, or a one-against-one and its like, fits copies. Else the estimator itself."""
    if is_search(estimator) or isinstance(estimator, (*_ONE_FOR_EACH, Renumbered)):
        return inner_model(estimator.estimator)
    return estimator


def takes_nan(estimator: Estimator) -> bool:
    """Whether its tags allow NaN in the input. Those of pipelines and searches say nothing, so we look inside."""
    if not isinstance(estimator, Pipeline):
        model = inner_model(estimator)
        if model is not estimator:
            return takes_nan(model)
        return isinstance(model, BaseEstimator) and get_tags(model).input_tags.allow_nan
    for step in steps_of(estimator):
        if not takes_nan(step):
            return False
        if type(step).__module__.startswith("sklearn.impute"):  # no NaN gets past it
            break
    return True


def weight_keyword(estimator: Estimator) -> str | None:
    """The keyword under which its `fit` takes a weight for each row, if it does."""
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if sklearn.get_config()["enable_metadata_routing"]:  # then only the user can say where weights go
        return None
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = weight_keyword(last)
        return keyword and f"{name}__{keyword}"
    return weight_keyword(estimator.estimator) if is_search(estimator) else None


class Renumbered(ClassifierMixin, BaseEstimator):
    """A classifier that insists on the classes 0, 1, 2 and so on, as XGBoost's does, fitted to any others."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, inputs: Matrix, labels: np.ndarray, **keywords: np.ndarray) -> Renumbered:
        """Fit the estimator itself to each label's rank among the classes."""
        self.classes_, ranks = np.unique(labels, return_inverse=True)
        self.estimator.fit(inputs, ranks, **keywords)
        return self

    def predict(self, inputs: Matrix) -> np.ndarray:
        """A class for each row."""
        return self.classes_[np.ravel(self.estimator.predict(inputs)).astype(int)]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, inputs: Matrix) -> np.ndarray:
        """A probability for each of `classes_`."""
        return self.estimator.predict_proba(inputs)
