"""Learning from a remote expert: the env does not wait, yet each label lands on its own step and none is lost."""

import os
import random
import subprocess
import sys
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
from sklearn.linear_model import Ridge

from imitation_envs import Dataset
from imitation_envs.experts import Answer, named, remote, services
from imitation_envs.training import collector
from imitation_envs.wrappers import DAggerWrapper
from toys import Clock, same_data, wrap

NEVER = 60  # seconds; only a broken test waits so long
EVEN = {"rounds": 3, "steps_per_round": 60, "seed": 0, "eval_episodes": 0}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(services, "_FIRST_PAUSE", 0.001)


def pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=25)


def swing(obs):
    return Answer([obs[2]], weight=1 + (obs[0] > 0))  # often beyond the bounds


def unreliable(obs):
    time.sleep(random.uniform(0, 0.003))
    if random.random() < 0.1:
        raise ConnectionError
    return swing(obs)


def is_right(dataset):
    return np.array_equal(dataset.expert_actions[:, 0], dataset.observations[:, 2].clip(-2, 2))


@pytest.mark.filterwarnings("ignore:.*clipped")
@pytest.mark.parametrize(
    "kind, options",
    [
        ("single", EVEN),
        ("next_step", EVEN | {"beta": 0.5, "max_labels": 131}),
        ("same_step", {"max_labels": 333, "seed": 0, "eval_episodes": 0}),
        ("single", EVEN | {"workers": 2, "max_labels": 151}),
    ],
)
def test_a_seeded_run_is_the_same_whatever_the_timing(kind, options):
    plain, late = (wrap(kind, [pendulum] * 3, expert) for expert in (swing, remote(unreliable, 8, retries=20)))
    histories = [env.learn(Ridge(), **options).history for env in (plain, late)]
    assert same_data(late.dataset, plain.dataset) and is_right(late.dataset)
    assert len(late.dataset) == options.get("max_labels", 180)
    for name in ("labels", "queries", "clipped", "loss"):
        assert [record[name] for record in histories[0]] == [record[name] for record in histories[1]]
    assert histories[1][-1]["clipped"] == np.count_nonzero(abs(late.dataset.observations[:, 2]) > 2.0002) > 0


def test_the_env_does_not_wait_while_the_learner_drives():
    meeting = threading.Barrier(20, timeout=NEVER)

    def expert(obs):
        meeting.wait()  # so 20 steps must be open at once
        return int(obs[0]) % 2

    env = DAggerWrapper(Clock(), remote(expert, concurrency=20, retries=0))
    env.learn(Ridge(), **EVEN | {"beta": 0})
    assert env.dataset.expert_actions.tolist() == [0, 1, 0, 1, 0] * 36


class Simulator:
    time = 0


class SimulatedClock(Clock):
    """Keeps its time in another object."""

    time = property(lambda self: self.simulator.time, lambda self, time: setattr(self.simulator, "time", time))

    def __init__(self):
        super().__init__()
        self.simulator = Simulator()


GLOBAL_CLOCK = Clock()


def read_global_clock():
    return GLOBAL_CLOCK.time


@pytest.mark.parametrize("way", ["closure", "global", "sub-env", "simulator"])
def test_the_env_waits_for_a_function_that_reads_it(way):
    clock, lock = SimulatedClock(), threading.Lock()  # a lock cannot be pickled
    simulator = clock.simulator
    kind, inner, read_time = {
        "closure": ("single", clock, lambda: clock.time),
        "global": ("single", GLOBAL_CLOCK, read_global_clock),
        "sub-env": ("same_step", clock, lambda: clock.time),
        "simulator": ("single", clock, lambda: simulator.time),
    }[way]

    def expert(obs):
        time.sleep(0.001)
        with lock:
            return read_time() % 2

    env = wrap(kind, [lambda: inner], remote(expert))
    with pytest.warns(UserWarning, match="so the env waits for each answer"):
        env.learn(Ridge(), **EVEN | {"beta": 0, "rounds": 1})
    assert env.dataset.expert_actions.tolist() == [0, 1, 0, 1, 0] * 12


@pytest.mark.filterwarnings("ignore:.*(NaN|nan|finite)")
def test_a_failure_on_an_observation_with_nan_does_not_end_the_run():
    env = gym.wrappers.TransformObservation(Clock(), lambda obs: obs * (np.nan if obs[0] == 3 else 1), None)
    env = DAggerWrapper(env, remote(lambda obs: int(obs[0]) % 2, retries=0))
    env.learn(Ridge(), **EVEN | {"beta": 0, "rounds": 1})
    assert env.dataset.expert_actions.tolist() == [0, 1, 0, 0] * 12


class Service:
    """Goes down after some answers."""

    def __init__(self):
        self.answers, self.most = [], np.inf

    def ask(self, obs):
        if len(self.answers) >= self.most:
            raise ConnectionError("down")
        self.answers.append(obs)
        return [obs[2].clip(-2, 2)]


def test_after_an_outage_every_paid_label_is_kept_and_none_is_paid_twice(tmp_path):
    service = Service()
    service.most = 85
    env = DAggerWrapper(pendulum(), named(remote(service.ask, 4), "service"))
    with pytest.raises(RuntimeError, match=r"failed all 4 tries at step \d+ of an episode in env 0, in round 1.*down"):
        env.learn(Ridge(), checkpoint=tmp_path, **EVEN)
    assert len(env.dataset) == len(Dataset.load(tmp_path)) == len(service.answers) >= 85
    service.most = np.inf
    env = DAggerWrapper(pendulum(), named(remote(service.ask, 4), "service"))
    env.learn(Ridge(), checkpoint=tmp_path, **EVEN)
    assert len(env.dataset) == len(service.answers) == 180 and is_right(env.dataset)


def run_until_killed(folder, stall):
    """With `stall`, one answer of round 1 never comes, and the process reports once a checkpoint has all the others."""
    calls = []

    def expert(obs):
        calls.append(obs)
        if stall and len(calls) == 70:
            while len(Dataset.load(folder)) < 119:
                time.sleep(0.05)
            print("stalled", flush=True)
            threading.Event().wait()
        return [obs[2].clip(-2, 2)]

    env = DAggerWrapper(pendulum(), named(remote(expert, 4, retries=0), "service"))
    env.learn(Ridge(), checkpoint=folder, **EVEN)
    return env.dataset, len(calls)


def test_a_run_that_is_killed_in_mid_round_goes_on(tmp_path):
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, __file__, tmp_path], stdout=subprocess.PIPE, env=variables) as process:
        assert process.stdout.readline().strip() == b"stalled"
        process.kill()
    dataset, calls = run_until_killed(tmp_path, stall=False)
    assert np.bincount(dataset.rounds).tolist() == [60] * 3 and is_right(dataset) and calls == 61


if __name__ == "__main__":
    collector.PAUSE_SECONDS = 0.05
    run_until_killed(sys.argv[1], stall=True)
