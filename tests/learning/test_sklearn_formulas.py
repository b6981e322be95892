"""A policy of estimators acts as their own `predict` does, whether it has a formula for them or not."""

import numpy as np
import pytest
from gymnasium import spaces
from sklearn import ensemble, linear_model, model_selection, multiclass, neighbors, preprocessing, svm, tree
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline

from file_samples import GRADES, fit_to, graded, labels_for, more_estimators
from imitation_envs import load_policy
from imitation_envs.learning.sklearn import estimator_formulas, settings
from imitation_envs.learning.sklearn.formulas import linear

SEEN, UNSEEN = graded(80, seed=0), graded(40, seed=1)
GAPS, TORQUES = spaces.Discrete(5, start=-1), spaces.Box(0, 3, (2,))
CATEGORICAL = {"categorical_features": [0]}

# Each with its actions, and the cause that it has no formula.
WITHOUT = [
    (ensemble.ExtraTreesClassifier(3, **CATEGORICAL), GAPS, "ExtraTreesClassifier with categorical_features"),
    (tree.DecisionTreeRegressor(**CATEGORICAL), TORQUES, "DecisionTreeRegressor with categorical_features"),
    (
        ensemble.HistGradientBoostingClassifier(max_iter=2, early_stopping=True, scoring="accuracy", **CATEGORICAL),
        GAPS,
        "HistGradientBoostingClassifier with categorical_features",
    ),
    (ensemble.GradientBoostingRegressor(n_estimators=2, init=linear_model.Ridge()), TORQUES, "with init=Ridge"),
    (ensemble.BaggingClassifier(svm.SVC(decision_function_shape="ovo"), 2), GAPS, "BaggingClassifier of SVC"),
    (multiclass.OneVsOneClassifier(tree.DecisionTreeClassifier()), GAPS, "OneVsOneClassifier of DecisionTree"),
    (neighbors.KNeighborsClassifier(metric="manhattan"), GAPS, "KNeighborsClassifier with effective_metric"),
    (make_pipeline(preprocessing.SplineTransformer(), linear_model.Ridge()), TORQUES, "SplineTransformer"),
    (
        model_selection.FixedThresholdClassifier(linear_model.LogisticRegression(), threshold=0.7),
        spaces.MultiBinary(2),
        "FixedThresholdClassifier",
    ),
]


def fitted(estimator, actions):
    return fit_to(estimator, GRADES, actions, SEEN, labels_for(actions, SEEN))


def assert_acts_as_predict(policy):
    columns = [np.full(len(UNSEEN), one) if np.isscalar(one) else one.predict(UNSEEN) for one in policy.estimators]
    predicted = policy.actions.from_values(np.column_stack(columns))
    assert len(np.unique(predicted)) > 1
    np.testing.assert_allclose(policy.act(UNSEEN), predicted, atol=1e-5)
    np.testing.assert_allclose([policy(obs) for obs in UNSEEN[:10]], predicted[:10], atol=1e-5)
    for rows in (slice(4), slice(None)):
        np.testing.assert_allclose(policy.actions.from_scores(policy.scores(UNSEEN[rows])), predicted[rows], atol=1e-5)


@pytest.mark.parametrize("name", more_estimators())
def test_a_formula_gives_what_predict_gives(name):
    policy = fitted(*more_estimators()[name])
    assert policy.formulas is not None
    assert_acts_as_predict(policy)


@pytest.mark.parametrize("estimator, actions, cause", WITHOUT, ids=[cause for *_, cause in WITHOUT])
def test_other_settings_fall_back_on_predict_and_load_without_trust(estimator, actions, cause, tmp_path):
    policy = fitted(estimator, actions)
    assert policy.formulas is None and cause in policy.why_no_formula()
    policy.save(tmp_path / "policy")
    assert_acts_as_predict(load_policy(tmp_path / "policy"))


def test_a_setting_that_a_later_release_adds_is_not_assumed_harmless(monkeypatch):
    monkeypatch.setattr(settings, "_KNOWN", settings._KNOWN - {"positive"})
    assert fitted(linear_model.Ridge(), TORQUES).formulas is not None
    assert fitted(linear_model.Ridge(positive=True), TORQUES).formulas is None


@pytest.mark.parametrize("estimator, actions", [(linear_model.Ridge(), TORQUES), (svm.LinearSVC(), GAPS)])
def test_a_formula_that_disagrees_is_not_used_nor_after_loading(estimator, actions, monkeypatch, tmp_path):
    def wrong_bias(model):
        return [linear(model.coef_.T, 0 * model.intercept_ + np.arange(len(model.coef_)))]

    monkeypatch.setitem(estimator_formulas._FORMULAS, type(estimator), wrong_bias)
    policy = fitted(estimator, actions)
    policy.save(tmp_path / "policy")
    for one in (policy, load_policy(tmp_path / "policy")):
        assert "not found to agree" in one.why_no_formula()
        assert_acts_as_predict(one)


def test_the_papers_all_pairs_svm_is_one_product_and_a_vote(monkeypatch):
    policy = fitted(multiclass.OneVsOneClassifier(svm.LinearSVC()), GAPS)
    expected = policy.estimators[0].predict(UNSEEN)
    monkeypatch.setattr(multiclass.OneVsOneClassifier, "predict", None)
    assert [policy(obs) for obs in UNSEEN] == expected.tolist()
    assert [stage[0] for stage in policy.score_formula] == ["layers", "votes", "layers"]


@pytest.mark.parametrize("classes", [3, 4])
@pytest.mark.parametrize("kernel", ["rbf", lambda left, right: left @ right.T])
def test_an_svm_that_scores_pairs_gives_a_score_for_each_class(classes, kernel):
    labels = (SEEN[:, 1] * classes).astype(int)
    estimator = svm.SVC(C=100, kernel=kernel, decision_function_shape="ovo")
    policy = fit_to(estimator, GRADES, spaces.Discrete(classes), SEEN, labels)
    scores = policy.scores(UNSEEN)
    np.testing.assert_array_equal(scores.argmax(1), policy.estimators[0].predict(UNSEEN))
    assert (abs(scores.argsort(1)[:, -2] - scores.argmax(1)) == 1).mean() > 0.9  # the runner-up is a neighbour


def test_a_network_with_a_link_keeps_it():
    policy = fitted(make_pipeline(PCA(3), MLPRegressor(loss="poisson", hidden_layer_sizes=[4], max_iter=50)), TORQUES)
    assert policy.score_formula[-1] == ["exp"]
    assert_acts_as_predict(policy)
