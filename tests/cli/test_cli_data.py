"""Demonstrations from other tools, relabelling and slow experts, on the command line."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import CART, SMALL, labels_of

from imitation_envs.experts import named

VERSIONS = """
import os
from imitation_envs import Dataset
from imitation_envs.experts import named

on_disk = []

def act(obs):
    on_disk.append(len(Dataset.load("run/relabelled.zip")) if os.path.exists("run/relabelled.zip") else 0)
    return 0 // (10 - len(on_disk))

expert = named(act, "first")
"""
SERVICE = """
import threading

gate, failed, lock = threading.Barrier(4), set(), threading.Lock()

def flaky(obs):
    with lock:
        is_first_try = obs.tobytes() not in failed and len(failed) < 3
        failed.add(obs.tobytes())
    if is_first_try:
        raise ConnectionError("busy")
    return int(obs[2] > 0)

def in_company(obs):
    gate.wait(20)
    return int(obs[2] > 0)
"""


@pytest.fixture
def logs():
    """Twenty steps whose action is always 1, in two files."""
    observations = np.random.default_rng(0).normal(0, 0.05, (20, 4)).astype(np.float32)
    rows = np.column_stack([observations, np.ones(20)])
    np.savetxt("first.csv", rows[:12], delimiter=",", header="x,v,angle,spin,action", comments="")
    np.savez("second.npz", observations=observations[12:], actions=np.ones(8, int))
    np.savetxt("odd.csv", rows, delimiter=",", header="x,v,angle,spin,push", comments="")
    return observations


def test_several_files_are_joined_and_need_no_expert(run, logs):
    result = run("train CartPole-v1 --demonstrations first.csv --demonstrations second.npz --test-episodes 0")
    assert np.array_equal(labels_of(result).observations, logs)
    assert result["history"][-1]["labels"] == 20


def test_keywords_say_how_a_file_is_read(run, refusal, logs):
    command = "train CartPole-v1 --learner linear --demonstrations odd.csv --test-episodes 0"
    assert "odd.csv" in refusal(command)
    assert labels_of(run(f"{command} --read actions=push")).expert_actions.tolist() == [1] * 20


def test_old_logs_are_relabelled_once(run, logs):
    command = f"train {CART} --demonstrations first.csv --relabel --rounds 0 --eval-episodes 0 --test-episodes 0"
    result = run(command)
    mine = sys.modules["mine"]
    assert run(command)["folder"] == result["folder"] and mine.calls == 12
    assert labels_of(result).expert_actions.tolist() == list(map(mine.balance, logs[:12]))


def test_relabelling_keeps_the_answers_that_came_before_an_error(run, refusal, logs):
    mine = importlib.import_module("mine")
    mine.stop_at, mine.stop = 8, lambda: 1 / 0
    command = f"train {CART} --demonstrations first.csv --relabel --rounds 0 --test-episodes 0 --out run"
    assert "7 labels are saved in run" in refusal(command)
    calls = mine.calls
    labels = labels_of(run(command)).expert_actions
    assert mine.calls - calls == 12 - 7 and labels.tolist() == list(map(mine.balance, logs[:12]))


def test_labels_from_relabelling_do_not_outlive_the_experts_weights(run, refusal, logs):
    Path("signed.py").write_text("signs = [1]\n\ndef act(obs):\n    return int(signs[0] * obs[2] > 0)\n")
    command = "train CartPole-v1 --expert signed:act --demonstrations first.csv --relabel --rounds 0 --test-episodes 0"
    first = run(command)
    sys.modules["signed"].signs[0] = -1
    assert "its expert is another" in refusal(f"{command} --out {first['folder']}")
    assert np.array_equal(labels_of(run(command)).expert_actions, 1 - labels_of(first).expert_actions)


def test_relabelling_saves_as_it_goes_and_knows_an_expert_by_its_name(refusal, logs, monkeypatch):
    monkeypatch.setattr("imitation_envs.cli.relabelling._SAVE_EVERY", -1)
    Path("versions.py").write_text(VERSIONS)
    command = "train CartPole-v1 --expert versions:expert --demonstrations first.csv --relabel --rounds 0 --out run"
    assert "ZeroDivisionError" in refusal(command)
    versions = sys.modules["versions"]
    assert versions.on_disk == [0] * 8 + [8] * 2
    versions.expert = named(versions.act, "second")
    assert "its expert is another" in refusal(command)


def test_a_runs_labels_serve_other_views(run):
    first = run(f"train {CART} {SMALL} --learner-obs 0,1 --out first")
    whole = labels_of(first).expert_observations
    second = run(f"train {CART} --demonstrations first --rounds 0 --test-episodes 0 --learner-obs 2,3")
    assert np.array_equal(labels_of(second).observations, whole[:, 2:])


def test_whole_recorded_observations_serve_a_learner_that_sees_a_part(run, logs):
    result = run("train CartPole-v1 --learner linear --learner-obs 2:4 --demonstrations first.csv --test-episodes 0")
    assert np.array_equal(labels_of(result).observations, logs[:12, 2:])


def test_a_remote_expert_is_asked_again_and_several_times_at_once(run, refusal):
    Path("service.py").write_text(SERVICE)
    command = f"train CartPole-v1 --learner linear {SMALL}"
    assert "busy" in refusal(f"{command} --expert service:flaky --retries 0")
    for options in ("--expert service:flaky --retries 1", "--expert service:in_company --concurrency 4 --num-envs 4"):
        dataset = labels_of(run(f"{command} {options}"))
        assert len(dataset) == 120 and np.array_equal(dataset.expert_actions, dataset.observations[:, 2] > 0)
