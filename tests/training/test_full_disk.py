"""Whenever the disk fills up, no label is lost or paid for twice."""

import errno
import itertools
import time

import pytest
from sklearn.linear_model import Ridge

from imitation_envs import Dataset
from imitation_envs.data import parts
from imitation_envs.experts import remote
from imitation_envs.training import collector
from imitation_envs.wrappers import DAggerWrapper
from toys import Clock, Counting, uneven, wrap

SIZES = {"steps_per_round": 12, "max_labels": 30, "eval_episodes": 0, "seed": 0}


def fail_on_a_full_disk(env, room, monkeypatch, **keywords):
    """Run until `room` parts have been written."""
    written, write = itertools.count(), parts.write_archive

    def write_if_room(*arguments):
        if next(written) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(*arguments)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(parts, "write_archive", write_if_room)
        env.learn(Ridge(), **SIZES | keywords)


@pytest.mark.parametrize("room", range(2, 6))
def test_the_last_part_may_be_from_within_a_slow_step(room, tmp_path, monkeypatch):
    env = wrap("same_step", uneven(), expert := Counting())
    with monkeypatch.context() as patch:
        patch.setattr(collector, "PAUSE_SECONDS", 0)
        fail_on_a_full_disk(env, room, monkeypatch, checkpoint=tmp_path)
    env.learn(Ridge(), checkpoint=tmp_path, **SIZES)
    assert expert.calls == len(Dataset.load(tmp_path)) == 30


@pytest.mark.parametrize("from_a_file", [False, True])
def test_a_new_wrapper_with_the_rescued_labels_keeps_the_budget(from_a_file, tmp_path, monkeypatch):
    env = DAggerWrapper(Clock(), expert := Counting())
    fail_on_a_full_disk(env, 3, monkeypatch, checkpoint=tmp_path / "run")
    assert (len(Dataset.load(tmp_path / "run")), len(env.dataset)) == (12, 24)
    env.dataset.save(tmp_path / "rescued")
    env = DAggerWrapper(Clock(), expert, dataset=Dataset.load(tmp_path / "rescued") if from_a_file else env.dataset)
    run = env.learn(Ridge(), checkpoint=tmp_path / "run", **SIZES)
    assert expert.calls == run.history[-1]["queries"] == len(Dataset.load(tmp_path / "run")) == 30


def test_answers_that_are_on_their_way_are_waited_for(tmp_path, monkeypatch):
    answered = []

    def slow(obs):
        time.sleep(0.05)
        answered.append(obs)
        return 0

    env = DAggerWrapper(Clock(), remote(slow))
    with monkeypatch.context() as patch:
        patch.setattr(collector, "PAUSE_SECONDS", 0)
        fail_on_a_full_disk(env, 3, monkeypatch, checkpoint=tmp_path, beta=0)
    assert len(env.dataset) == len(answered) > 0
    env.learn(Ridge(), checkpoint=tmp_path, beta=0, **SIZES)
    assert len(Dataset.load(tmp_path)) == len(answered) == 30


def test_rows_that_workers_have_reported_stay_in_the_dataset(tmp_path, monkeypatch):
    env = DAggerWrapper(Clock(), lambda obs: 0)
    monkeypatch.setattr(collector, "PAUSE_SECONDS", 0)  # so each reports after a step, in the middle of its job
    fail_on_a_full_disk(env, 1, monkeypatch, checkpoint=tmp_path, workers=2)
    assert len(env.dataset) == 2
