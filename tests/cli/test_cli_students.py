"""Views, memories, the user's own learners, export and compare, on the command line."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import CART, SMALL, labels_of

from imitation_envs import load_policy

OWN = """
import gymnasium as gym
import numpy as np
from sklearn.tree import DecisionTreeClassifier

def stump():
    return DecisionTreeClassifier(max_depth=1)

def angles(obs):
    return obs[2:]

def two_groups():
    env = gym.make("CartPole-v1")
    space = gym.spaces.Dict({"policy": gym.spaces.Box(-9, 9, (2,)), "teacher": env.observation_space})
    return gym.wrappers.TransformObservation(env, lambda obs: {"policy": obs[2:], "teacher": obs}, space)

def normalised(gravity=9.8):
    env = gym.make("CartPole-v1")
    env.unwrapped.gravity = gravity
    return gym.wrappers.NormalizeObservation(env)

def arm():
    env = gym.make("Pendulum-v1", max_episode_steps=20)
    space = gym.spaces.Dict({"torque": env.action_space, "grip": gym.spaces.Discrete(2)})
    return gym.wrappers.TransformAction(env, lambda action: action["torque"], space)

def reach(obs):
    return {"torque": obs[1:2], "grip": int(obs[0] > 0)}
"""


@pytest.fixture(autouse=True)
def own(folder):
    Path("own.py").write_text(OWN)


def test_with_nothing_named_the_learner_and_the_schedule_are_those_of_learn(run, capfd):
    result = run("train CartPole-v1 --expert mine:balance --max-labels 400 --eval-episodes 1 --test-episodes 2")
    labels = [record["labels"] for record in result["history"]]
    assert result["learner"] == "default" and len(labels) > 2 and labels[0] <= 200 and labels[-1] == 400
    assert result["mean_return"] > 200 and result["history"][-1]["held_out_loss"] < 0.5


@pytest.mark.parametrize(
    ("env", "views"),
    [
        ("CartPole-v1", "--learner-obs 2:"),
        ("CartPole-v1", "--learner-obs 2,-1"),
        ("own:two_groups", "--learner-obs policy --expert-obs teacher"),
    ],
)
def test_a_run_remembers_what_its_learner_saw(run, env, views):
    trained = run(f"train {env} {views} --expert mine:balance --learner linear --history 2 {SMALL}")
    assert labels_of(trained).observations.shape == (120, 2)
    assert run(f"evaluate {env} --policy {trained['policy']} --episodes 1")["returns"] == trained["returns"]


def test_a_view_that_is_code_is_not_run_on_a_files_word(run, refusal):
    trained = run(f"train {CART} {SMALL} --learner own:stump --learner-obs own:angles --out run")
    assert "--learner-obs own:angles, or --trust" in refusal("evaluate CartPole-v1 --policy run")
    for way in ("--trust", "--learner-obs own:angles"):
        assert run(f"evaluate CartPole-v1 --policy run --episodes 1 {way}")["returns"] == trained["returns"]
    assert run("watch CartPole-v1 --policy run --trust --out a.mp4 --width 32")["returns"] == trained["returns"]


def test_a_policy_keeps_the_statistics_that_its_env_was_normalised_with(run):
    trained = run(f"train own:normalised --expert mine:balance --learner linear {SMALL} --out run")
    assert run("evaluate own:normalised --policy run --episodes 1")["returns"] == trained["returns"]
    with np.load("run/normalizer.npz") as statistics:
        assert len(statistics)


def test_a_run_brings_its_view_and_its_statistics_as_an_expert_or_as_demonstrations(run, refusal):
    def statistics(result):
        with np.load(f"{result['folder']}/normalizer.npz") as arrays:
            return arrays["0.var"].tolist()

    train = f"train own:normalised --learner linear {SMALL}"
    teacher = run(f"{train} --expert mine:balance --learner-obs 3,2,1,0 --out teacher")
    student = run(f"{train} gravity=30 --expert teacher")
    taught = labels_of(student)
    wanted, _ = load_policy(teacher["policy"]).predict(taught.observations[:, ::-1])
    assert np.array_equal(taught.expert_actions, wanted)
    follower = run(f"{train} gravity=30 --expert mine:balance --demonstrations teacher")
    stranger = run(f"{train} gravity=30 --expert mine:balance --out stranger")
    assert statistics(teacher) == statistics(student) == statistics(follower) != statistics(stranger)
    assert "different statistics" in refusal(f"{train} --expert teacher --demonstrations stranger")
    assert "other NormalizeObservation" in refusal("evaluate CartPole-v1 --policy teacher")


def test_nested_actions_are_learnt(run):
    trained = run(f"train own:arm --expert own:reach {SMALL}")
    action = load_policy(trained["policy"])(labels_of(trained).observations[0])
    wanted = sys.modules["own"].reach(labels_of(trained).observations[0])
    assert action["grip"] == wanted["grip"] and action["torque"] == pytest.approx(wanted["torque"], abs=0.2)


def test_export_writes_a_file_that_acts_as_the_policy(run, refusal):
    runtime = pytest.importorskip("onnxruntime", reason="it has no build for this Python")
    trained = run(f"train {CART} {SMALL} --out run")
    exported = run("export run")
    assert Path(exported["file"]) == Path("run/policy.onnx") and exported["inputs"][0]["shape"][1:] == [4]
    observations = labels_of(trained).observations
    (actions,) = runtime.InferenceSession("run/policy.onnx").run(None, {"obs": observations})
    assert np.array_equal(actions, load_policy("run/policy.zip").predict(observations)[0])
    assert "own file" in refusal("export run/policy.zip --out run/policy.zip")
    assert "no Policy" in refusal("export mine:balance")


def test_compare_gives_each_algorithm_equal_labels_and_goes_on(run):
    command = f"compare {CART} --algorithms behavior-cloning,dart --rounds 2 --steps-per-round 30 --episodes 1"
    first = run(f"{command} --seeds 2 --workers 1")
    labels = [row[:2] for row in first["table"]["rows"]]
    assert labels == [
        ["behavior_cloning", "60"],
        ["dart", "60"],
        ["the expert", ""],
    ]
    assert {"results.csv", "returns.png"} <= {path.name for path in Path(first["folder"]).iterdir()}
    calls = sys.modules["mine"].calls
    assert json.dumps(run(f"{command} --seeds 2")) == json.dumps(first) and sys.modules["mine"].calls == calls
