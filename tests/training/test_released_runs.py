"""Whatever an earlier release stored opens whole and goes on, and the stored files stay as they were."""

import dataclasses
import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import released_runs
from imitation_envs import Dataset, load_policy, wrappers
from imitation_envs.experts import make_expert
from imitation_envs.learning import SklearnLearner
from imitation_envs.training.checkpoint.identity import DifferentRun
from released_runs import FOLDER, KART, SAMPLES, cartpole, kart, meter, steer

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
COLUMNS = ("observations", "expert_actions", "executed_actions", "expert_acted", "rounds")
# The calls are those of the release, when LogisticRegression still took C.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:no episode ended")


@pytest.fixture
def folder(name, tmp_path):
    if name == "sb3":
        pytest.importorskip("stable_baselines3", reason="this sample's learner needs the sb3 extra")
    return shutil.copytree(FOLDER / name, tmp_path / name)


def assert_begins_as_stored(dataset, name):
    for column in COLUMNS:
        values = getattr(dataset, column)
        assert_array_equal(values[: len(EXPECTED[name][column])], np.array(EXPECTED[name][column], values.dtype))


def assert_untouched(folder, name):
    for original in (FOLDER / name).iterdir():
        assert (folder / original.name).read_bytes() == original.read_bytes()


@pytest.mark.parametrize("name", SAMPLES)
def test_it_opens_whole(name):
    dataset = Dataset.load(FOLDER / name)
    assert_begins_as_stored(dataset, name)
    assert len(dataset) == len(EXPECTED[name]["rounds"])
    assert [len(episode) for episode in dataset.episodes] == EXPECTED[name]["episode_lengths"]


@pytest.mark.parametrize("name", [name for name, sample in SAMPLES.items() if sample.finished])
def test_a_finished_run_gives_its_result_again_and_asks_nothing(name, folder):
    calls, expected = meter.calls, EXPECTED[name]
    env, run = SAMPLES[name].call(folder)
    assert meter.calls == calls and len(env.dataset) == len(expected["rounds"])
    assert_allclose(run.policy.predict(env.dataset.observations)[0], expected["policy_actions"], atol=1e-5)
    for record, stored in zip(run.history, expected["history"], strict=True):
        assert {key: record[key] for key in stored} == pytest.approx(stored, nan_ok=True)


def further(name):
    """Keywords that take the run past what is stored."""
    if name.startswith("default-sizes"):
        return {"max_labels": 50}
    return {} if name in ("backplay", "forward_training") else {"rounds": 4}  # those two plan by their rounds


@pytest.mark.parametrize("name", SAMPLES)
def test_it_goes_on_and_asks_for_no_label_again(name, folder):
    calls, stored = meter.calls, len(EXPECTED[name]["rounds"])
    env, run = SAMPLES[name].call(folder, **further(name))
    assert_begins_as_stored(env.dataset, name)
    assert len(env.dataset) == run.history[-1]["labels"] > stored
    assert [record["round"] for record in run.history] == list(range(len(run.history)))
    if meter.calls > calls and name != "aggrevate":  # whose roll-outs call the expert too
        assert meter.calls - calls == len(env.dataset) - stored
    assert_untouched(folder, name)

    calls = meter.calls
    again, same = SAMPLES[name].call(folder, **further(name))
    assert meter.calls == calls and len(same.history) == len(run.history)
    assert_array_equal(again.dataset.observations, env.dataset.observations)
    assert_array_equal(Dataset.load(folder).expert_actions, env.dataset.expert_actions)


@pytest.mark.parametrize("name", ["exponential", "within-a-step", "smile", "dart", "aggrevate"])
def test_a_stopped_round_ends_as_in_an_unbroken_run(name, folder):
    resumed, _ = SAMPLES[name].call(folder)
    as_released = dataclasses.replace(SAMPLES[name], learner=lambda env: SklearnLearner(Ridge(), rescale=False))
    unbroken, _ = as_released.call(None)
    assert_allclose(resumed.dataset.observations, unbroken.dataset.observations, atol=1e-4)


def flawed_oracle():
    return kart(make_expert(gym.make(KART), skill=0.5))


def pipeline(*steps):
    return lambda env: make_pipeline(*steps)


@pytest.mark.parametrize(
    "name, changes, difference",
    [
        ("workers", {"learner": lambda env: Ridge(2.0)}, "alpha is 1.0, not 2.0"),
        ("workers", {"learner": pipeline(Ridge())}, "no Pipeline"),
        ("behavior_cloning", {"learner": pipeline(StandardScaler(), LogisticRegression())}, "C is 10.0"),
        ("behavior_cloning", {"learner": pipeline(LogisticRegression(C=10.0))}, "has a StandardScaler"),
        ("behavior_cloning", {"wrap": lambda: cartpole(lambda obs: int(obs[2] < 0))}, "stored answers"),
        ("default-sizes", {"wrap": flawed_oracle}, r"KartOracle\(skill=1.0\)"),
        ("dart", {"wrap": lambda: wrappers.DAggerWrapper(gym.make(KART, max_episode_steps=17), steer)}, "track"),
        ("dart", {"wrap": lambda: wrappers.DAggerWrapper(gym.make(KART, track="random", max_episode_steps=9))}, "17"),
        ("table", {"wrap": lambda: wrappers.DAggerWrapper(gym.make("FrozenLake-v1"), np.zeros(16, int))}, "answers"),
        ("uncertainty", {"wrap": lambda: kart(steer, query=wrappers.Uncertainty(0.2))}, "rate is 0.5, not 0.2"),
        ("exponential", {"keywords": released_runs.SMALL | {"beta": wrappers.exponential(0.9)}}, "0.5, not 0.9"),
        ("smile", {"keywords": released_runs.SMALL}, "alpha is 0.3"),
        ("lols", {"keywords": released_runs.ROLLOUTS}, "expert_share is 0.25"),
        ("searn", {"keywords": released_runs.ROLLOUTS}, "its algorithm is another"),
    ],
)
def test_another_call_is_refused(name, changes, difference, folder):
    with pytest.raises(DifferentRun, match=difference):
        dataclasses.replace(SAMPLES[name], **changes).call(folder)
    assert_untouched(folder, name)
    assert len(list(folder.iterdir())) == len(list((FOLDER / name).iterdir()))


def test_an_own_policy_that_holds_our_features_and_actions():
    old_names = ["imitation_envs.common.observations.Features", "imitation_envs.common.actions.Actions"]
    policy = load_policy(FOLDER / "own.policy", trusted=[released_runs.LinearPolicy, *old_names])
    observations = {key: np.array(values) for key, values in EXPECTED["own.policy"]["observations"].items()}
    assert policy.predict(observations)[0].tolist() == EXPECTED["own.policy"]["policy_actions"]


def test_an_export_to_minari(tmp_path, monkeypatch):
    pytest.importorskip("minari", reason="it comes with the minari extra, where that has a build")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(shutil.copytree(FOLDER / "minari", tmp_path / "minari")))
    dataset = Dataset.from_minari("recordings-v0")
    assert_begins_as_stored(dataset, "recordings")
    assert [len(episode) for episode in dataset.episodes] == EXPECTED["recordings"]["episode_lengths"]


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.with_name("runs-v2").glob("*/")))
def test_a_run_in_format_2_goes_on_and_its_expert_is_known_on_any_python(name, tmp_path):
    stored = json.loads((FOLDER.with_name("runs-v2") / "expected.json").read_text())[name]["expert_actions"]
    folder, calls = shutil.copytree(FOLDER.with_name("runs-v2") / name, tmp_path / name), meter.calls
    env, run = SAMPLES[name].call(folder, rounds=3)
    assert_allclose(env.dataset.expert_actions[: len(stored)], stored)
    new_calls = 0 if name == "table" else len(env.dataset) - len(stored)
    assert (len(run.history), meter.calls - calls) == (3, new_calls)
