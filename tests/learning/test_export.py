"""An ONNX file plays as its policy does, and what cannot be exported leaves no file."""

import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import classic
import file_samples as samples
from exported import Exported, assert_plays_alike
from file_samples import CHOICE, GRADES, STATE, TORQUES, draw, fit, fit_to, graded, labels_for
from imitation_envs import load_policy
from imitation_envs.learning import History
from imitation_envs.learning.composites import MixturePolicy, StepwisePolicy
from imitation_envs.learning.export import stages
from imitation_envs.learning.network import NetworkPolicy
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.normalizer import Normalizer
from imitation_envs.wrappers import DAggerWrapper
from toys import Draws

QUICK = {"rounds": 1, "steps_per_round": 200, "eval_episodes": 0, "seed": 0, "progress": False}
SPOT = spaces.Box(0, 255, (2, 3, 1), np.uint8)
OBSERVATIONS = [
    spaces.Box(-2, 2, (2, 3), np.float64),
    spaces.Box(-9, 9, (), np.int16),
    spaces.Discrete(6, start=-2),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-1, 0]]),
    spaces.MultiBinary([2, 3]),
    spaces.Dict(camera=SPOT, arm=spaces.Dict(joints=STATE, gear=CHOICE)),
    spaces.Tuple([spaces.Box(-1, 1, (2,), np.float16), spaces.MultiBinary(2)]),
]
ACTIONS = [
    spaces.Box(np.float32([[-1, 0], [0, -np.inf]]), np.float32([[1, 0.5], [np.inf, 0]])),
    spaces.Box(-3, 3, (2,), np.int8),
    spaces.Box(-2, 2, (), np.float64),
    spaces.Discrete(4, start=-1),
    spaces.MultiDiscrete([2, 3], np.int32, start=[5, 0]),
    spaces.MultiBinary([2, 2]),
    spaces.Dict(arm=TORQUES, hand=spaces.Tuple([CHOICE, spaces.MultiBinary(2)])),
]


def drawn(space, steps=12):
    return lambda rows: [draw(space, rows, seed=step) for step in range(steps)]


def played(name, policy):
    """One whole episode of the first of some real envs, which the policy drives."""

    def episode(rows):
        env, state, ended = gym.make_vec(name, rows, "sync"), None, [False]
        observations, _ = env.reset(seed=3)
        while not ended[0]:
            yield observations
            actions, state = policy.predict(observations, state)
            observations, _, terminated, truncated, _ = env.step(actions)
            ended = terminated | truncated

    return episode


def network(observation_space, action_space, **keywords):
    rng, sizes = np.random.default_rng(0), [spaces.flatdim(observation_space), 8, 8, Actions(action_space).score_width]
    shapes = zip(sizes, sizes[1:], ["tanh", "relu", "tanh" if keywords.get("squashed") else "identity"])
    layers = [(rng.normal(size=(a, b)).astype("f") / 2, rng.normal(size=b).astype("f") / 9, f) for a, b, f in shapes]
    return NetworkPolicy(observation_space, action_space, layers, **{"squashed": False} | keywords)


def check(policy, episode, tmp_path):
    policy.export(tmp_path / "policy.onnx")
    return assert_plays_alike(policy, tmp_path / "policy.onnx", episode)


@pytest.mark.parametrize("space", OBSERVATIONS, ids=str)
def test_every_kind_of_observation(space, tmp_path):
    check(network(space, TORQUES), drawn(space), tmp_path)


@pytest.mark.parametrize("space", ACTIONS, ids=str)
def test_every_kind_of_action(space, tmp_path):
    check(network(STATE, space), drawn(STATE), tmp_path)


def test_the_file_is_one_valid_model_with_the_usual_names(tmp_path):
    import onnx

    exported = check(network(STATE, TORQUES), drawn(STATE), tmp_path)
    assert (exported.inputs, exported.outputs) == (["obs"], ["actions"])
    assert [path.name for path in tmp_path.iterdir()] == ["policy.onnx"]
    onnx.checker.check_model(tmp_path / "policy.onnx", full_check=True)
    model = onnx.load(tmp_path / "policy.onnx")
    assert [(one.domain, one.version) for one in model.opset_import] == [("", 18)] and model.ir_version == 8


def test_an_observation_called_actions_does_not_clash_with_the_output(tmp_path):
    network(spaces.Dict(actions=TORQUES, joints=STATE), TORQUES).export(tmp_path / "policy.onnx")
    assert Exported(tmp_path / "policy.onnx", 1).inputs == ["obs.actions", "joints"]


def test_a_normalizer_a_stacks_padding_and_squashing_are_inside(tmp_path):
    normalizer = Normalizer(STATE, [(np.array([0.5, -1]), np.array([0.1, 2]))], clip=5.0)  # of two stacked frames
    policy = network(STATE, spaces.Box(1, 4, (2,)), squashed=True, normalizer=normalizer)
    check(policy, lambda rows: [draw(STATE, rows) * np.float32([0, 0, 1, 1]), *drawn(STATE)(rows)], tmp_path)


def test_numbers_that_are_not_finite_count_as_zero_unless_the_model_knows_nan(tmp_path):
    bad, path = np.float32([[np.nan, np.inf, 1, 1]]), tmp_path / "policy.onnx"
    policy = network(STATE, TORQUES)
    policy.export(path)
    np.testing.assert_allclose(Exported(path, 1).step(obs=bad)["actions"][0], policy([0, 0, 1, 1]), atol=1e-6)
    observations = np.where(draw(STATE, 50) > 1, np.nan, draw(STATE, 50))
    fit_to(DecisionTreeClassifier(), STATE, CHOICE, observations, 2 * np.isnan(observations[:, 0])).export(path)
    assert Exported(path, 2).step(obs=np.vstack([bad, np.nan_to_num(bad)]))["actions"].tolist() == [2, 0]


@pytest.mark.parametrize("name", [name for name in samples.estimators() if name not in ("neighbours", "ball-tree")])
def test_the_common_estimators(name, tmp_path):
    estimator, actions = samples.estimators()[name]
    check(fit(estimator, STATE, actions), drawn(STATE, 5), tmp_path)


@pytest.mark.parametrize("name", samples.more_estimators())
def test_estimators_with_other_settings(name, tmp_path):
    (estimator, actions), seen = samples.more_estimators()[name], graded(80, seed=0)
    policy = fit_to(estimator, GRADES, actions, seen, labels_for(actions, seen))
    check(policy, lambda rows: [graded(rows, seed) for seed in range(1, 6)], tmp_path)


@pytest.mark.filterwarnings("ignore:scikit-learn .* cannot use the estimators")
def test_a_forest_that_an_older_scikit_learn_fitted(tmp_path):
    check(load_policy(samples.STORED / "files-v1" / "forest.policy"), drawn(STATE), tmp_path)


@pytest.mark.parametrize("space", ACTIONS[3:], ids=str)
def test_a_mask_is_an_input_if_asked_for(space, tmp_path):
    policy, observations = network(STATE, space), draw(STATE, 200)
    policy.export(tmp_path / "policy.onnx", masked=True)
    masks = np.random.default_rng(0).random((200, policy.actions.mask_width)) < 0.7
    masks[~policy.actions.allows_any(masks)] = True
    found = Exported(tmp_path / "policy.onnx", 200).step(obs=observations, action_mask=masks)
    expected = policy.predict(observations, action_masks=masks)[0]
    for array, wanted in zip(found.values(), policy.actions.split(expected), strict=True):
        np.testing.assert_allclose(array, wanted, atol=1e-5)


@pytest.mark.parametrize(
    "name, learner, inputs",
    [
        ("Pendulum-v1", None, ["obs"]),
        ("Pendulum-v1", History(), ["obs", "begun_in", "past_obs_in"]),
        ("Acrobot-v1", History(RandomForestClassifier(3), steps=3), ["obs", "begun_in", "past_obs_in"]),
    ],
    ids=["default", "history", "history-of-a-forest"],
)
def test_a_whole_episode(name, learner, inputs, tmp_path):
    policy = DAggerWrapper(gym.make(name, max_episode_steps=100), classic.EXPERTS[name]).learn(learner, **QUICK).policy
    assert check(policy, played(name, policy), tmp_path).inputs == inputs


@pytest.mark.parametrize("space", OBSERVATIONS, ids=str)
def test_a_history_of_every_kind_of_observation(space, tmp_path):
    rng = np.random.default_rng(0)
    env = DAggerWrapper(Draws(space, TORQUES, lambda obs: 0), lambda obs: rng.uniform(-1, 1, 2))
    check(env.learn(History(Ridge(), steps=3), **QUICK | {"steps_per_round": 40}).policy, drawn(space), tmp_path)


@pytest.mark.parametrize(
    "space, learner",
    [
        (spaces.Dict(camera=spaces.Box(0, 255, (45, 83, 3), np.uint8), gear=CHOICE), None),
        (spaces.Box(0, 255, (2, 17, 20), np.uint8), History(steps=2)),
    ],
)
def test_the_default_policy_for_images(space, learner, tmp_path):
    rng = np.random.default_rng(0)
    env = DAggerWrapper(Draws(space, TORQUES, lambda obs: 0), lambda obs: rng.uniform(-1, 1, 2))
    policy = env.learn(learner, **QUICK | {"steps_per_round": 10}).policy
    assert type(getattr(policy, "inner", policy)).__name__ == "ImagePolicy"
    check(policy, drawn(space, 3), tmp_path)


def test_a_policy_for_each_block_of_steps_counts_them_in_its_memory(tmp_path):
    members = [fit(Ridge()), network(STATE, CHOICE), fit(DecisionTreeClassifier(max_depth=1))]
    assert check(StepwisePolicy(members, 3), drawn(STATE), tmp_path).inputs == ["obs", "step_in"]


@pytest.mark.parametrize(
    "make, named",
    [
        (lambda: samples.Threshold([0]), "Threshold"),
        (lambda: fit(GaussianNB()), "GaussianNB"),
        (lambda: fit(KNeighborsClassifier()), "KNeighborsClassifier"),
        (lambda: fit(RandomForestClassifier(2, categorical_features=[0]), STATE, spaces.Discrete(2)), "categorical_f"),
        (lambda: MixturePolicy([network(STATE, CHOICE)] * 2, [0.5, 0.5]), "MixturePolicy"),
        (lambda: StepwisePolicy([network(STATE, CHOICE), samples.Threshold([0])], 2), "Threshold"),
    ],
)
def test_what_cannot_be_exported_is_named_and_the_old_file_stays(make, named, tmp_path):
    (path := tmp_path / "policy.onnx").write_text("old")
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match=f"cannot export .*{named}"):
        make().export(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_graph_that_acts_otherwise_is_never_written(monkeypatch, tmp_path):
    monkeypatch.setitem(stages._ACTIVATIONS, "tanh", "Sigmoid")
    with pytest.raises(ValueError, match="the exported model differs"):
        network(STATE, TORQUES).export(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_a_network_is_exported_with_no_framework_and_no_onnxruntime(tmp_path):
    network(STATE, TORQUES).save(tmp_path / "policy")
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['onnxruntime', 'onnxscript', 'sklearn', 'torch']))\n"
        "import imitation_envs; imitation_envs.load_policy('policy').export('policy.onnx')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert_plays_alike(network(STATE, TORQUES), tmp_path / "policy.onnx", drawn(STATE))
