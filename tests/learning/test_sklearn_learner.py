"""Estimators as learners: badly scaled inputs, gaps between classes, masks, fuller answers and nested actions."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from file_samples import fit_to
from imitation_envs import evaluate, load_policy
from imitation_envs.experts import Answer
from imitation_envs.learning import SklearnLearner
from imitation_envs.wrappers import DAggerWrapper
from toys import Draws

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
PLANE, LINE = spaces.Box(-1, 1, (2,)), spaces.Box(0, 1, (1,))
QUICK = {"rounds": 1, "steps_per_round": 300, "eval_episodes": 0, "seed": 0, "progress": False}
POINTS = np.random.default_rng(0).uniform(-1, 1, (300, 2)).astype(np.float32)
SQUASHED = POINTS * np.float32([1, 0.001]) + np.float32([0, 0.5])  # the second entry decides, but hardly varies
SIDES = (POINTS[:, 1] > 0).astype(int)


def learnt(learner, observation_space, action_space, expert, **settings):
    env = DAggerWrapper(Draws(observation_space, action_space, lambda obs: 0), expert)
    return env.learn(learner, **QUICK | settings).policy


def on_squashed(learner):
    return fit_to(learner, PLANE, spaces.Discrete(2), SQUASHED, SIDES)


def test_a_bare_linear_model_climbs_the_mountain():
    env = DAggerWrapper(gym.make("MountainCar-v0"), lambda obs: 2 * int(obs[1] >= 0))
    policy = env.learn(LogisticRegression(), **QUICK | {"rounds": 3}).policy
    assert evaluate(policy, env, episodes=3, seed=9).mean_return > -140


@pytest.mark.parametrize(
    "estimator, kind",
    [
        (LogisticRegression(), LogisticRegression),
        (Ridge(), Ridge),
        (MLPClassifier(8, learning_rate_init=0.05, max_iter=30), MLPClassifier),
        (SVC(), Pipeline),
        (KNeighborsClassifier(), Pipeline),
    ],
)
def test_an_estimator_that_fails_for_its_inputs_scales_gets_standard_units(estimator, kind):
    policy = on_squashed(estimator)
    assert (policy.act(SQUASHED) == SIDES).mean() > 0.95
    (fitted,) = policy.estimators
    predicted = fitted.predict(SQUASHED)  # it takes raw inputs all the same
    assert type(fitted) is kind and ((predicted.argmax(1) if kind is Ridge else predicted) == SIDES).mean() > 0.95


def test_an_estimator_that_does_well_or_is_told_so_is_fitted_to_the_numbers_as_they_are():
    well = fit_to(LogisticRegression(), PLANE, spaces.Discrete(2), 10 * POINTS, SIDES)
    np.testing.assert_array_equal(well.estimators[0].coef_, LogisticRegression().fit(10 * POINTS, SIDES).coef_)
    told = on_squashed(SklearnLearner(LogisticRegression(), rescale=False))
    np.testing.assert_array_equal(told.estimators[0].coef_, LogisticRegression().fit(SQUASHED, SIDES).coef_)


def test_a_penalty_that_the_user_set_keeps_its_meaning_and_they_are_told_once():
    env = DAggerWrapper(gym.make("MountainCar-v0"), lambda obs: 2 * int(obs[1] >= 0))
    with warnings.catch_warnings(record=True, action="always") as heard:
        policy = env.learn(LogisticRegression(alpha=2), **QUICK | {"rounds": 3}).last_policy
    assert sum("StandardScaler" in str(warning.message) for warning in heard) == 1
    theirs = LogisticRegression(alpha=2).fit(env.dataset.observations, env.dataset.expert_actions)
    np.testing.assert_allclose(policy.estimators[0].coef_, theirs.coef_)


def test_xgboost_learns_actions_with_gaps_and_its_run_goes_on(tmp_path):
    xgboost = pytest.importorskip("xgboost", reason="needs xgboost")
    space, checkpoint = spaces.Discrete(4, start=2), tmp_path / "run"
    for rounds in (1, 2):
        learner = make_pipeline(StandardScaler(), xgboost.XGBClassifier(n_estimators=3, n_jobs=1))
        policy = learnt(
            learner, PLANE, space, lambda obs: 3 + 2 * int(obs[1] > 0), rounds=rounds, checkpoint=checkpoint
        )
    assert (policy.act(POINTS) == 3 + 2 * SIDES).mean() > 0.97
    assert policy([0, 0.9], mask=[1, 1, 1, 0]) == 3
    policy.save(tmp_path / "policy")
    loaded = load_policy(tmp_path / "policy", trusted=[xgboost.XGBClassifier])
    np.testing.assert_array_equal(loaded.act(POINTS), policy.act(POINTS))


@pytest.mark.parametrize(
    "estimator, accepts",
    [
        (Ridge(), False),
        (RandomForestClassifier(), True),
        (GridSearchCV(HistGradientBoostingRegressor(), {}), True),
        (make_pipeline(StandardScaler(), Ridge()), False),
        (make_pipeline(StandardScaler(), SimpleImputer(), Ridge()), True),
    ],
)
def test_whether_it_accepts_nan_follows_the_tags(estimator, accepts):
    assert SklearnLearner(estimator).accepts_nan is accepts


def test_a_tree_learns_what_a_missing_reading_means():
    observations = np.where(POINTS > 0.5, np.nan, POINTS)
    labels = np.column_stack([np.isnan(observations[:, 0]), np.ones(len(POINTS))]).astype(np.int8)
    policy = fit_to(DecisionTreeClassifier(), PLANE, spaces.MultiBinary(2), observations, labels)
    assert policy.accepts_nan
    assert [policy(obs).tolist() for obs in ([np.nan, 0], [0, np.nan])] == [[1, 1], [0, 1]]


def quarter(obs):
    return min(int(obs[0] * 4), 3)


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(alpha=0.01), SVC(), GaussianNB()], ids=lambda one: type(one).__name__
)
def test_behind_a_mask_it_plays_the_best_that_is_allowed(estimator):
    policy = learnt(estimator, LINE, spaces.Discrete(5), quarter)
    assert policy([0.9], mask=[1, 1, 1, 1, 1]) == 3
    assert policy([0.8], mask=[1, 1, 1, 0, 1]) == 2
    assert policy([0.9], mask=[0, 0, 0, 0, 1]) == 4  # which was in no label


def test_an_estimator_with_no_scores_obeys_a_mask_too():
    policy = learnt(VotingClassifier([("bayes", GaussianNB())]), LINE, spaces.Discrete(4), quarter)
    assert [policy([0.9], mask=mask) for mask in ([1, 1, 1, 1], [0, 1, 0, 0])] == [3, 1]


@pytest.mark.parametrize("online", [False, True])
def test_a_classifier_fits_the_experts_probabilities(online):
    shares = [0.5, 0.0, 0.3, 0.2]
    estimator = SGDClassifier("log_loss", learning_rate="constant", eta0=0.05) if online else LogisticRegression()
    learner = SklearnLearner(estimator if online else make_pipeline(StandardScaler(), estimator), online=online)
    policy = learnt(learner, PLANE, spaces.Discrete(4), lambda obs: Answer(0, shares))
    fitted = policy.estimators[0]
    found = fitted.predict_proba(POINTS).mean(0)
    np.testing.assert_allclose(found, np.take(shares, fitted.classes_), atol=0.1 if online else 0.001)


def test_a_regressor_fits_the_probabilities_of_buttons():
    policy = learnt(Ridge(), PLANE, spaces.MultiBinary(2), lambda obs: Answer([1, 1], [0.75, 0.25]))
    np.testing.assert_allclose(policy.scores(POINTS[:1]), [[0.5, -0.5]], atol=1e-4)


@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(), make_pipeline(StandardScaler(), SVC()), KNeighborsClassifier(50)],
    ids=lambda one: type(one).__name__,
)
def test_weighty_labels_outweigh_many_light_ones(estimator):
    rng = np.random.default_rng(0)
    policy = learnt(estimator, PLANE, spaces.Discrete(2), lambda obs: Answer(1, weight=50) if rng.random() < 0.2 else 0)
    assert policy.act(POINTS).mean() > 0.95


def test_a_regressor_learns_an_arm_with_a_gripper(tmp_path):
    space = spaces.Dict(arm=PLANE, grip=spaces.Discrete(2, start=3))
    labels = {"arm": -POINTS, "grip": 3 + SIDES}
    fit_to(DecisionTreeRegressor(), PLANE, space, POINTS, labels).save(tmp_path / "policy")
    policy = load_policy(tmp_path / "policy")
    np.testing.assert_equal(policy.act(POINTS), labels)
    assert space.contains(policy(POINTS[0]))
    with pytest.raises(TypeError, match="use a regressor"):
        SklearnLearner(SVC()).check(PLANE, space)


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier(), KNeighborsClassifier(1)])
def test_a_classifier_learns_a_tuple_of_choices_and_buttons(estimator):
    space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)])
    labels = 2 * SIDES - 1, (POINTS > 0.3).astype(np.int8)
    policy = fit_to(estimator, PLANE, space, POINTS, labels)
    np.testing.assert_equal(policy.act(POINTS), labels)
    np.testing.assert_equal(policy.actions.from_scores(policy.scores(POINTS[:3])), (labels[0][:3], labels[1][:3]))


class Shelf(gym.Env):
    """The lower an item's number, the better it is, and the more rarely it is there. The observation does not tell."""

    observation_space, action_space = PLANE, spaces.Discrete(4, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        self.in_stock = self.np_random.random(4) < [0.1, 0.2, 0.4, 1]
        return np.zeros(2, np.float32), 0.0, False, False, {}

    def action_masks(self):
        return self.in_stock


@pytest.mark.parametrize(
    "learner", [Ridge(), LogisticRegression(), DecisionTreeClassifier(), make_pipeline(StandardScaler(), Ridge())]
)
def test_a_good_choice_that_is_rarely_allowed_is_not_taken_for_a_poor_one(learner):
    shelf = Shelf()
    env = DAggerWrapper(shelf, lambda obs: 1 + int(shelf.in_stock.argmax()))
    policy = env.learn(learner, **QUICK | {"steps_per_round": 1000}).policy
    masks = np.triu(np.ones((4, 4), bool))
    assert [policy(np.zeros(2, np.float32), mask) for mask in masks] == [1, 2, 3, 4]
