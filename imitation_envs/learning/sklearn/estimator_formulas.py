"""The formula of each of scikit-learn's common estimators. A subclass has none, since it may predict otherwise."""

import itertools
from collections.abc import Callable

import numpy as np
from sklearn import (
    decomposition,
    discriminant_analysis,
    feature_selection,
    impute,
    linear_model,
    multiclass,
    multioutput,
    neighbors,
    neural_network,
    preprocessing,
    svm,
)
from sklearn.pipeline import Pipeline

from imitation_envs.learning.sklearn import internals, tree_formulas
from imitation_envs.learning.sklearn.estimators import Estimator, classifies, final_step, is_search, steps_of
from imitation_envs.learning.sklearn.formulas import Formula, Stages, for_raw_inputs, linear, side_by_side
from imitation_envs.learning.sklearn.settings import NoFormula, require_setting, unknown_settings

_LINEAR_MODELS = (
    "ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso LassoCV LassoLars "
    "LassoLarsCV LassoLarsIC LinearRegression LogisticRegression LogisticRegressionCV MultiTaskElasticNet "
    "MultiTaskElasticNetCV MultiTaskLasso MultiTaskLassoCV OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV "
    "Perceptron QuantileRegressor Ridge RidgeCV RidgeClassifier RidgeClassifierCV SGDClassifier SGDRegressor "
    "TheilSenRegressor GammaRegressor PoissonRegressor TweedieRegressor"
)
# By name, so that one which a later release drops is no loss to the others.
LINEAR = (
    *(vars(linear_model)[name] for name in _LINEAR_MODELS.split() if name in vars(linear_model)),
    *(svm.LinearSVC, svm.LinearSVR),
)
NETWORKS = (neural_network.MLPClassifier, neural_network.MLPRegressor)
_MOST_PAIR_WEIGHTS = 20_000_000  # an SVM's formula has one for each support vector and each pair of classes


def stages_of(estimator: Estimator) -> Stages:
    """The formula for a fitted estimator's `predict`. Check it against that before use.

    Raises:
        NoFormula: naming the kind of estimator or the setting for which there is none.
    """
    if isinstance(estimator, Formula):
        return estimator.stages
    stages = _outputs(estimator)
    if not classifies(estimator):
        return stages
    last = final_step(estimator)
    if type(last) in NETWORKS and last.out_activation_ == "logistic" and last.n_outputs_ > 1:  # one for each button
        return [*stages, ["signs", np.arange(2)]]
    return [*stages, ["largest", estimator.classes_]]


def _outputs(estimator: Estimator) -> Stages:
    """The stages up to a transformer's features, a regressor's values or a classifier's scores."""
    name = type(estimator).__name__
    if is_search(estimator) and type(estimator).__module__.startswith("sklearn."):
        return _outputs(estimator.best_estimator_)
    if type(estimator) not in _FORMULAS:
        raise NoFormula(name)
    unknown = unknown_settings(estimator)
    if unknown:
        raise NoFormula(f"{name} with {' and '.join(unknown)}")
    try:
        return _FORMULAS[type(estimator)](estimator)
    except AttributeError as error:
        raise NoFormula(f"{name} under this release of scikit-learn ({error})") from error


def _pipeline(pipeline: Pipeline) -> Stages:
    stages: Stages = []
    steps = steps_of(pipeline)
    for step in steps:
        if step is not steps[-1] and hasattr(step, "predict"):  # its formula is for that, and not for `transform`
            raise NoFormula(f"{type(step).__name__} as a transformer")
        for stage in _outputs(step):
            if stage[0] == "layers" and stages and stages[-1][0] == "standardize":  # the first layer can do both
                _, centre, spread = stages.pop()
                (weights, bias, activation), *later = stage[1]
                stage = ["layers", [(*for_raw_inputs(weights, bias, centre, spread), activation), *later]]
            stages.append(stage)
    return stages


def _standardize(scaler: Estimator, centre: np.ndarray | None, spread: np.ndarray | None) -> Stages:
    centre = np.zeros(scaler.n_features_in_) if centre is None else centre
    spread = np.ones(scaler.n_features_in_) if spread is None else spread
    return [["standardize", centre, spread]]


def _min_max_scaler(scaler: preprocessing.MinMaxScaler) -> Stages:
    stages = [["scale", scaler.scale_, scaler.min_]]
    return [*stages, ["clip", *map(float, scaler.feature_range)]] if scaler.clip else stages


def _max_abs_scaler(scaler: preprocessing.MaxAbsScaler) -> Stages:
    stages = _standardize(scaler, None, scaler.scale_)
    return [*stages, ["clip", -1.0, 1.0]] if scaler.clip else stages


def _imputer(imputer: impute.SimpleImputer) -> Stages:
    kept = np.flatnonzero(~np.isnan(imputer.statistics_))  # it drops a column that was always missing
    return [["columns", kept], ["fill", imputer.statistics_[kept]]]


def _principal_components(pca: decomposition.PCA) -> Stages:
    weights = pca.components_.T
    if pca.whiten:
        weights = weights / np.maximum(np.sqrt(pca.explained_variance_), np.finfo(weights.dtype).eps)
    return [linear(weights, -pca.mean_ @ weights)]


def _linear(model: Estimator) -> Stages:
    weights = np.atleast_2d(model.coef_).T
    stages = [linear(weights, np.broadcast_to(model.intercept_, weights.shape[1]))]
    has_log_link = isinstance(model, linear_model.PoissonRegressor | linear_model.GammaRegressor)
    if isinstance(model, linear_model.TweedieRegressor):
        has_log_link = model.link == "log" or (model.link == "auto" and model.power > 0)
    return [*stages, ["exp"]] if has_log_link else stages


def _network(network: Estimator) -> Stages:
    require_setting(network, "activation", "identity", "logistic", "tanh", "relu")
    require_setting(network, "out_activation_", "identity", "logistic", "softmax", "exp")
    activations = [network.activation] * (len(network.coefs_) - 1) + ["identity"]
    stages = [["layers", list(zip(network.coefs_, network.intercepts_, activations))]]
    return [*stages, ["exp"]] if network.out_activation_ == "exp" else stages


def _neighbours(model: Estimator) -> Stages:
    require_setting(model, "effective_metric_", "euclidean")
    require_setting(model, "weights", "uniform", "distance")
    points, targets = internals.stored_rows(model)
    if not isinstance(points, np.ndarray):  # they would take too much room as an array
        raise NoFormula(f"{type(model).__name__} on sparse input")
    if classifies(model):
        targets = np.eye(len(model.classes_), dtype=bool)[targets]
    stages = [["neighbours", points, targets, model.n_neighbors, model.weights == "distance"]]
    return [*stages, ["log"]] if classifies(model) else stages


def _support_vectors(model: Estimator) -> Stages:
    require_setting(model, "kernel", "linear", "poly", "rbf", "sigmoid")
    if not isinstance(model.support_vectors_, np.ndarray):
        raise NoFormula(f"{type(model).__name__} on sparse input")
    kernel = ["kernel", model.support_vectors_, model.kernel, internals.kernel_gamma(model), model.coef0, model.degree]
    dual = model.dual_coef_
    if len(dual) == 1:
        return [kernel, linear(dual.T, model.intercept_)]
    classes = len(model.classes_)
    if dual.size * classes // 2 > _MOST_PAIR_WEIGHTS:
        raise NoFormula(f"{type(model).__name__} with so many classes and support vectors")
    owner = np.repeat(np.arange(classes), model.n_support_)  # each vector's class
    pairs = itertools.combinations(range(classes), 2)
    weights = np.stack([dual[j - 1] * (owner == i) + dual[i] * (owner == j) for i, j in pairs], axis=1)
    return [kernel, linear(-weights, -model.intercept_), ["votes", classes, model.break_ties]]


def _one_for_each(model: Estimator) -> Stages:
    """A member for each class, each pair of classes or each output."""
    first = model.estimators_[0]
    gives_margins = classifies(first) and hasattr(first, "decision_function")
    if classifies(model) and not gives_margins:
        raise NoFormula(f"{type(model).__name__} of {type(first).__name__}")
    stages = side_by_side([_outputs(member) for member in model.estimators_])
    if isinstance(model, multiclass.OneVsOneClassifier) and len(model.classes_) > 2:
        return [*stages, ["votes", len(model.classes_), True]]
    return stages


def _selection(selector: Estimator) -> Stages:
    return [["columns", selector.get_support(indices=True)]]


_FORMULAS: dict[type, Callable[[Estimator], Stages]] = {
    Pipeline: _pipeline,
    preprocessing.StandardScaler: lambda one: _standardize(one, one.mean_ if one.with_mean else None, one.scale_),
    preprocessing.RobustScaler: lambda one: _standardize(one, one.center_, one.scale_),
    preprocessing.MinMaxScaler: _min_max_scaler,
    preprocessing.MaxAbsScaler: _max_abs_scaler,
    preprocessing.PolynomialFeatures: lambda one: [["powers", one.powers_]],
    impute.SimpleImputer: _imputer,
    decomposition.PCA: _principal_components,
    decomposition.TruncatedSVD: lambda one: [linear(one.components_.T, np.zeros(len(one.components_), np.float32))],
    feature_selection.SelectKBest: _selection,
    feature_selection.SelectPercentile: _selection,
    feature_selection.VarianceThreshold: _selection,
    multiclass.OneVsOneClassifier: _one_for_each,
    multiclass.OneVsRestClassifier: _one_for_each,
    multioutput.MultiOutputRegressor: _one_for_each,
    discriminant_analysis.LinearDiscriminantAnalysis: _linear,
    linear_model.RANSACRegressor: lambda one: _outputs(one.estimator_),
    **dict.fromkeys(LINEAR, _linear),
    **dict.fromkeys(NETWORKS, _network),
    **dict.fromkeys([neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor], _neighbours),
    **dict.fromkeys([svm.SVC, svm.NuSVC, svm.SVR, svm.NuSVR], _support_vectors),
    **tree_formulas.FORMULAS,
}
