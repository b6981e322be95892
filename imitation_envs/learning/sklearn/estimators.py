"""What kind a scikit-learn estimator is, and the dense layers that a linear model or an MLP amounts to."""

from typing import Any

import numpy as np
from sklearn import linear_model, svm
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from imitation_envs.learning.network import Layer

_LINEAR = (
    *(linear_model.LinearRegression, linear_model.Ridge, linear_model.RidgeCV, linear_model.Lasso),
    *(linear_model.ElasticNet, linear_model.HuberRegressor, linear_model.SGDRegressor, svm.LinearSVR),
    *(linear_model.LogisticRegression, linear_model.LogisticRegressionCV, linear_model.RidgeClassifier),
    *(linear_model.RidgeClassifierCV, linear_model.SGDClassifier, linear_model.Perceptron, svm.LinearSVC),
)


def regresses(estimator: Any) -> bool:
    return isinstance(estimator, BaseEstimator) and is_regressor(estimator)


def classifies(estimator: Any) -> bool:
    return isinstance(estimator, BaseEstimator) and is_classifier(estimator)


def final_step(estimator: Any) -> Any:
    return final_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def layers_of(estimator: Any, inputs: int) -> list[Layer] | None:
    if np.isscalar(estimator):
        return [(np.zeros((inputs, 1), np.float32), np.full(1, estimator, np.float32), "identity")]
    if type(estimator) in _LINEAR:
        weights = np.atleast_2d(estimator.coef_).T
        return [(weights, np.broadcast_to(estimator.intercept_, weights.shape[1]), "identity")]
    if type(estimator) in (MLPClassifier, MLPRegressor) and estimator.out_activation_ != "exp":
        activations = [estimator.activation] * (len(estimator.coefs_) - 1) + ["identity"]
        return list(zip(estimator.coefs_, estimator.intercepts_, activations))
    if type(estimator) is Pipeline and len(estimator) == 2 and type(scaler := estimator[0]) is StandardScaler:
        layers = layers_of(estimator[1], inputs)
        if layers:
            weights, bias, activation = layers[0]
            weights = weights / scaler.scale_[:, None] if scaler.with_std else weights
            return [
                (weights, bias - scaler.mean_ @ weights if scaler.with_mean else bias, activation),
                *layers[1:],
            ]
    return None
