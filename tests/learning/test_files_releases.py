"""Stored files open under later releases, both of this package and of scikit-learn."""

import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest
import sklearn
from gymnasium import spaces
from sklearn.naive_bayes import GaussianNB

from file_samples import (
    STATE,
    Threshold,
    behaviour,
    draw,
    estimators,
    fit,
    in_new_process,
    rewrite,
    skip_without_its_framework,
)
from imitation_envs import Dataset, load_policy
from imitation_envs.learning.sklearn.formulas import Formula
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.nested import split
from imitation_envs.storage.archive import VERSION
from imitation_envs.storage.names import MOVED, name_of

DATA = Path(__file__).parents[1] / "samples"
POLICIES = sorted(DATA.glob("files-*/*.policy"))


def expected(path):
    return json.loads(path.with_name("expected.json").read_text())[path.stem]


def test_there_are_stored_files_of_every_version():
    for version in range(1, VERSION + 1):
        assert {path.suffix for path in DATA.glob(f"files-v{version}/*")} >= {".dataset", ".policy"}


@pytest.mark.filterwarnings("ignore:scikit-learn .* cannot use the estimators")
@pytest.mark.parametrize("path", POLICIES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_policy_acts_as_it_did(path):
    skip_without_its_framework(path)
    policy = load_policy(path, trusted=[Threshold] if path.stem == "own" else [])
    np.testing.assert_allclose(behaviour(policy), expected(path), atol=1e-4)


@pytest.mark.parametrize("path", sorted(DATA.glob("files-*/*.dataset")), ids=lambda path: path.stem)
def test_a_stored_dataset_has_all_that_it_had(path):
    dataset, content = Dataset.load(path), expected(path)
    assert [repr(dataset.observation_space), repr(dataset.action_space)] == content["spaces"]
    for name in ("expert_actions", "executed_actions", "expert_acted", "expert_queried", "rounds"):
        assert getattr(dataset, name).tolist() == content[name]
    assert dataset.weights.tolist() == np.compress(dataset.joined()["labelled"], content["weights"]).tolist()
    assert [part.tolist() for part in split(dataset.observation_space, dataset.observations)] == content["observations"]
    for episode, stored in zip(dataset.episodes, content["episodes"], strict=True):
        fields = vars(episode) | {"observations": split(dataset.observation_space, episode.observations)}
        fields = {name: fields[name] for name in stored}
        assert json.loads(json.dumps(fields, default=np.ndarray.tolist)) == stored


def from_another_release(policy, path, **parts):
    policy.save(path)
    rewrite(path, lambda manifest: manifest["content"]["policy"]["object"]["parts"].update(release="0.1", **parts))
    return path


GONE = [{"object": {"number": 1, "new": "sklearn.tree._gone.Tree", "arguments": []}}]


@pytest.mark.parametrize("name", estimators())
def test_a_formula_acts_when_scikit_learn_no_longer_can(name, tmp_path):
    estimator, actions = estimators()[name]
    policy, observations = fit(estimator, STATE, actions), draw(STATE, 200, seed=1)
    with pytest.warns(UserWarning, match=r"cannot use the estimators that 0.1 fitted \(it needs sklearn.tree._gone"):
        loaded = load_policy(from_another_release(policy, tmp_path / "policy", estimators=GONE))
    assert isinstance(loaded.estimators[0], Formula)
    np.testing.assert_allclose(loaded.act(observations), policy.act(observations), atol=1e-5)
    if (scores := loaded.scores(observations)) is not None:
        np.testing.assert_array_equal(loaded.actions.from_scores(scores), loaded.act(observations))
    loaded.save(tmp_path / "again")
    assert behaviour(load_policy(tmp_path / "again")) == behaviour(loaded)


@pytest.mark.filterwarnings("error")
def test_estimators_that_still_act_the_same_are_kept(tmp_path):
    policy = load_policy(from_another_release(fit(GaussianNB()), tmp_path / "policy"))
    assert type(policy.estimators[0]) is GaussianNB


def test_estimators_that_now_act_differently_are_never_used(tmp_path, monkeypatch):
    path = from_another_release(fit(GaussianNB()), tmp_path / "policy")
    monkeypatch.setattr(GaussianNB, "predict", lambda self, inputs: np.zeros(len(inputs)))
    with pytest.raises(ValueError, match=rf"{sklearn.__version__} cannot .*differently\): install scikit-learn==0.1"):
        load_policy(path)


def test_an_estimator_that_cannot_be_checked_is_refused(tmp_path):
    policy = fit(estimators()["svc"][0])
    vars(policy.estimators[0])["_renamed"] = vars(policy.estimators[0]).pop("_dual_coef_")
    policy.save(tmp_path / "svc")
    with pytest.raises(ValueError, match="its SVC cannot be checked"):
        load_policy(tmp_path / "svc")


def test_a_private_name_that_has_moved_fails_only_its_own_estimator(tmp_path):
    for name in ("logistic", "svc", "histogram-boosting"):
        fit(estimators()[name][0]).save(tmp_path / name)
    code = """
import json, sys, sklearn.ensemble._hist_gradient_boosting.predictor as predictor, sklearn.svm._base as base
del predictor.TreePredictor, base.BaseLibSVM
from imitation_envs import load_policy
for name in ("logistic", "svc"):
    load_policy(f"{sys.argv[1]}/{name}").save(f"{sys.argv[1]}/again")
try:
    load_policy(f"{sys.argv[1]}/histogram-boosting")
except ValueError as error:
    print(json.dumps(str(error)))
"""
    assert "TreePredictor, which the installed release of that library does not have" in in_new_process(code, tmp_path)


@pytest.mark.parametrize("ours", [[Features, Actions], [old for old in MOVED if old.endswith(("Features", "Actions"))]])
def test_an_own_policy_that_holds_our_objects_under_their_old_paths(ours):
    policy = load_policy(DATA / "runs-v1" / "own.policy", trusted=["released_runs.LinearPolicy", *ours])
    assert type(policy.features) is Features and policy.decoder.space == policy.action_space
    assert all(policy.action_space.contains(action) for action in policy.act(draw(policy.observation_space, 5)))


def test_every_old_path_leads_to_what_has_that_name_now():
    assert [name_of(pkgutil.resolve_name(new)) for new in MOVED.values()] == list(MOVED.values())


@pytest.mark.parametrize("space", [spaces.Box(-1e308, 1e308, (3,), float), spaces.Box(-np.inf, np.inf, (3,))])
def test_formulas_are_kept_whatever_the_bounds(space, tmp_path):
    policy = fit(estimators()["forest"][0], spaces.Box(-1, 1, (3,), space.dtype.type))
    policy.observation_space = space
    with pytest.warns(UserWarning, match="acts as before"):
        load_policy(from_another_release(policy, tmp_path / "policy", estimators=GONE))


@pytest.mark.parametrize("name, load", [("played.dataset", Dataset.load), ("ridge.policy", load_policy)])
def test_a_newer_version_is_refused_by_name(name, load, tmp_path):
    (path := tmp_path / name).write_bytes((DATA / "files-v1" / name).read_bytes())
    rewrite(path, lambda manifest: manifest.update(version=VERSION + 1, content=None))
    with pytest.raises(ValueError, match=rf"{name} .* newer format version {VERSION + 1}, .*upgrade imitation-envs"):
        load(path)
