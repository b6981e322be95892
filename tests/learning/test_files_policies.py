"""Every kind of policy comes back from its file and acts as it did."""

import collections
import dataclasses
import json
import threading

import gymnasium as gym
import numpy as np
import pytest
import scipy.special
import scipy.stats
import torch
from gymnasium import spaces
from sklearn import calibration, compose, ensemble, gaussian_process, linear_model, naive_bayes, preprocessing, svm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cluster import FeatureAgglomeration
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from classic import cartpole
from file_samples import (
    CHOICE,
    STATE,
    TORQUES,
    Threshold,
    behaviour,
    composites,
    draw,
    estimators,
    fit,
    in_new_process,
    sb3_policy,
)
from imitation_envs import Policy, evaluate, load_policy
from imitation_envs.learning.composites import MixturePolicy
from imitation_envs.wrappers import DAggerWrapper

FAMILIES, NETWORKS = ["PPO", "A2C", "DQN", "SAC", "TD3", "DDPG"], ["Mlp", "Cnn", "MultiInput"]

# It loads the folders in order, and notes after each which of the large libraries have been imported.
REPLAY = """
import json, pathlib, sys
from file_samples import behaviour
from imitation_envs import load_policy
found = {}
for folder in map(pathlib.Path, sys.argv[1:]):
    found |= {path.name: behaviour(load_policy(path)) for path in folder.iterdir()}
    found[folder.name] = [name for name in ("sklearn", "torch") if name in sys.modules]
print(json.dumps(found))
"""


def other_estimators():
    logistic = linear_model.LogisticRegression()
    columns = compose.ColumnTransformer(
        [("bent", preprocessing.SplineTransformer(), slice(2))], remainder="passthrough"
    )
    search = RandomizedSearchCV(svm.SVC(), {"C": [1, 2]}, n_iter=2, cv=2, scoring="accuracy")
    drawn_search = RandomizedSearchCV(logistic, {"alpha": scipy.stats.loguniform(0.01, 1)}, n_iter=2, cv=2)
    return {
        "bare-search": search,
        "scored-search": make_pipeline(preprocessing.FunctionTransformer(np.tanh), search),
        "drawn-search": make_pipeline(preprocessing.FunctionTransformer(scipy.special.expit), drawn_search),
        "columns": make_pipeline(columns, SelectKBest(k=8), logistic),
        "pooled": make_pipeline(FeatureAgglomeration(3), linear_model.TweedieRegressor()),
        "calibrated": calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        "stacking": ensemble.StackingClassifier([("bayes", naive_bayes.GaussianNB())], logistic, cv=2),
        "bagging": ensemble.BaggingClassifier(n_estimators=2),
        "adaboost": ensemble.AdaBoostClassifier(n_estimators=2),
        "gaussian": gaussian_process.GaussianProcessClassifier(optimizer=None),
    }


def test_every_kind_acts_the_same_in_a_new_process_with_no_flag(tmp_path):
    sb3 = {f"{family}-{net}": sb3_policy(family, net, net != "Cnn") for family in FAMILIES for net in NETWORKS}
    sb3["elu"] = sb3_policy("SAC", "Mlp", activation_fn=torch.nn.ELU, use_sde=True, optimizer_class=torch.optim.SGD)
    fitted = {name: fit(estimator, STATE, actions) for name, (estimator, actions) in estimators().items()}
    fitted |= {name: fit(estimator) for name, estimator in other_estimators().items()} | composites()
    groups = {
        "dense": {name: sb3.pop(name) for name in list(sb3) if name.endswith("Mlp")},
        "fitted": fitted,
        "sb3": sb3,
    }
    expected = {"dense": [], "fitted": ["sklearn"], "sb3": ["sklearn", "torch"]}
    for group, policies in groups.items():
        for name, policy in policies.items():
            policy.save(tmp_path / group / name)
            expected[name] = behaviour(policy)
    assert all(len(np.unique(expected[name])) > 1 for name in [*fitted, "PPO-Cnn", "TD3-MultiInput"])
    assert in_new_process(REPLAY, *(tmp_path / group for group in groups)) == expected


def again(policy, tmp_path, **keywords):
    policy.save(tmp_path / "policy")
    return load_policy(tmp_path / "policy", **keywords)


def test_estimators_come_back_whole(tmp_path):
    policy = fit(make_pipeline(preprocessing.StandardScaler(), other_estimators()["bare-search"]))
    ours, theirs = policy.estimators[0][1], again(policy, tmp_path).estimators[0][1]
    assert repr(theirs) == repr(ours) and theirs.best_params_ == ours.best_params_
    np.testing.assert_equal(theirs.cv_results_, ours.cv_results_)


def test_a_loaded_network_trains_on_as_the_saved_one_does(tmp_path):
    policy = fit(estimators()["mlp"][0])
    pair = [one.estimators[0] for one in (policy, again(policy, tmp_path))]
    for network in pair:
        network.partial_fit(draw(STATE, 9), np.arange(9) % 3)
    np.testing.assert_array_equal(pair[0].coefs_[0], pair[1].coefs_[0])


@pytest.mark.parametrize("estimator", [svm.SVC(), KNeighborsClassifier(), linear_model.LogisticRegression()])
def test_estimators_of_sparse_input(estimator, tmp_path):
    policy = fit(estimator, space := spaces.MultiDiscrete([400] * 3))
    assert policy.sparse
    np.testing.assert_array_equal(again(policy, tmp_path).act(draw(space, 20)), policy.act(draw(space, 20)))


def test_a_label_that_never_varied(tmp_path):
    assert set(behaviour(again(fit(svm.SVC(), STATE, spaces.Discrete(1, start=4)), tmp_path))) == {4}


def test_saving_and_loading_leave_random_generators_alone(tmp_path):
    policy = sb3_policy("PPO", "Cnn")
    generators = policy.observation_space.np_random.bit_generator, np.random.get_bit_generator()
    before = repr([one.state for one in generators]), torch.get_rng_state()
    again(MixturePolicy([policy, fit(linear_model.Ridge(), policy.observation_space, TORQUES)], [0.5, 0.5]), tmp_path)
    assert repr([one.state for one in generators]) == before[0] and torch.equal(torch.get_rng_state(), before[1])


def test_a_policy_for_other_spaces_is_refused(tmp_path):
    env = DAggerWrapper(gym.make("CartPole-v1"), cartpole)
    policy = again(env.learn(linear_model.Ridge(), rounds=1, steps_per_round=50, eval_episodes=0).policy, tmp_path)
    with pytest.raises(ValueError, match=r"(?s)policy is for observations in .*\(4,\).* env gives .*\(6,\)"):
        evaluate(policy, gym.make("Acrobot-v1"), episodes=1)
    with pytest.raises(ValueError, match=r"policy is for actions in Discrete\(3\), but the env takes Discrete\(2\)"):
        evaluate(again(fit(linear_model.Ridge()), tmp_path), gym.make("CartPole-v1"), episodes=1)
    with pytest.raises(ValueError, match=r"shape \(6,\) do not fit"):
        policy(np.zeros(6))


class Mean(RegressorMixin, BaseEstimator):
    def fit(self, inputs, targets):
        self.mean_ = targets.mean()
        return self

    def predict(self, inputs):
        return inputs[:, 0] + self.mean_


class Extractor(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 5)
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.BatchNorm1d(5))

    def forward(self, observations):
        return self.layers(observations)


@dataclasses.dataclass(slots=True)
class Gain:
    value: float


class Assembly(Policy):
    """It holds a torch network, a trained policy and a class of its own."""

    def __init__(self, held=None):
        super().__init__(STATE, CHOICE)
        self.network = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.LayerNorm(3))
        self.inner, self.gain, self.held = fit(linear_model.Ridge()), Gain(0.5), held

    def act(self, observations):
        own = self.network(torch.tensor(observations)).numpy(force=True)
        return (self.gain.value * own + self.inner.scores(observations)).argmax(1)


def halve(inputs):
    return inputs / 2


OWN = {
    "policy": (lambda: Threshold([-1, 1]), [Threshold]),
    "estimator": (lambda: fit(Mean(), STATE, TORQUES), [Mean]),
    "function": (lambda: fit(make_pipeline(preprocessing.FunctionTransformer(halve), svm.SVC())), [halve]),
    "extractor": (lambda: sb3_policy("PPO", "Mlp", features_extractor_class=Extractor), [Extractor]),
    "assembly": (Assembly, [Assembly, Gain]),
}


@pytest.mark.parametrize("make, own", OWN.values(), ids=OWN)
def test_a_users_own_code_needs_trust(make, own, tmp_path):
    policy, names = make(), [f"{one.__module__}.{one.__name__}" for one in own]
    with pytest.raises(ValueError, match="not trusted") as refusal:
        again(policy, tmp_path, trusted=own[1:])
    assert str(refusal.value).endswith(f"pass trusted={names}")
    for trusted in (own, names):
        assert behaviour(again(policy, tmp_path, trusted=trusted)) == behaviour(policy)


def test_a_users_own_class_in_a_new_process(tmp_path):
    (policy := Threshold(np.array([-1.0, 0.5]))).save(tmp_path / "own")
    code = "import sys, imitation_envs as ie; p = ie.load_policy(sys.argv[1], trusted=['file_samples.Threshold'])\n"
    code += "import file_samples; print(file_samples.behaviour(p))"
    assert in_new_process(code, tmp_path / "own") == behaviour(policy)


def test_trust_cannot_be_given_wholesale(tmp_path):
    with pytest.raises(TypeError, match="trusted must be a list of classes"):
        again(Threshold([0]), tmp_path, trusted=True)


def test_plain_values_keep_their_types(tmp_path):
    values = [
        {1: (2.5, None), (3,): "é"},
        {4},
        b"\0",
        bytearray(2),
        1j,
        np.float32(0.1),
        np.str_("a"),
        np.dtype("i2"),
        float("inf"),
    ]
    values += [collections.deque([1], 3), collections.defaultdict(list, a=[2]), np.array([[None], ["a"]]), np.array(2)]
    rng = np.random.default_rng(5)
    held, *generators = again(Assembly([values, rng, rng]), tmp_path, trusted=[Assembly, Gain]).held
    assert repr(held) == repr(values)
    assert generators[0] is generators[1] and generators[0].random() == rng.random()


@pytest.mark.parametrize("held", [lambda: 0, threading.Lock(), json])
def test_what_cannot_be_saved_is_refused_at_once(held, tmp_path):
    with pytest.raises(TypeError, match=r"cannot save the policy: .*(lambda.*no name|lock|module)"):
        Threshold(held).save(tmp_path / "policy")
    assert not list(tmp_path.iterdir())
