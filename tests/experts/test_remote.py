"""A slow or unreliable expert: many calls at once, retries, a time limit, and each answer with its own step."""

import asyncio
import collections
import contextlib
import copy
import subprocess
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest

from asking import play
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.common import pickling
from imitation_envs.experts import batched, privileged, remote, services
from imitation_envs.experts.adapters.kinds import adapt_expert
from toys import Clock, uneven

NEVER = 60  # seconds; only a broken test waits so long


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(services, "_FIRST_PAUSE", 0.001)


def clocks(count):
    return gym.vector.SyncVectorEnv(uneven(count))


def adapted(expert, env):
    adapter = adapt_env(env)
    adapter.reset(0)
    return adapt_expert(expert, adapter)


def test_calls_run_at_once_but_no_more_than_the_concurrency():
    meeting, running, most = threading.Barrier(3, timeout=NEVER), set(), []

    def expert(obs):
        running.add(obs[1])
        most.append(len(running))
        meeting.wait()
        running.remove(obs[1])
        return int(obs[1]) % 2

    (step,) = play(remote(expert, concurrency=3), clocks(18), 1)
    assert step.labels.tolist() == [0, 1] * 9 and max(most) == 3


@pytest.mark.parametrize("mark", [remote, lambda fn: fn, lambda fn: remote(lambda obs: fn(obs))])
def test_async_answers_come_in_any_order_also_inside_a_running_loop(mark):
    done = collections.defaultdict(asyncio.Event)

    async def expert(obs):
        if obs[1] < 3:
            await done[obs[1] + 1].wait()
        done[obs[1]].set()
        return int(obs[1] == 1)

    async def notebook():
        return play(mark(expert), clocks(4), 1)[0].labels.tolist()

    assert asyncio.run(notebook()) == [0, 1, 0, 0]


def test_a_failed_call_is_retried_with_a_fresh_observation_after_growing_pauses(monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))

    def expert(obs):
        obs += 1
        if len(pauses) < 3:
            raise StopIteration
        return int(obs[0])

    assert remote(expert)(np.zeros(1)) == 1 and pauses == [0.001, 0.002, 0.004]


def test_after_the_last_retry_the_error_names_the_step_and_other_answers_are_kept():
    calls, failed = collections.Counter(), threading.Event()

    def expert(obs):
        calls[obs[1]] += 1
        if obs[1] != 1:
            return int(failed.wait(NEVER))
        if calls[1] == 3:
            failed.set()
        raise ConnectionError("no route")

    labels, answered = np.zeros(3, int), np.zeros(3, bool)
    with pytest.raises(RuntimeError, match=r"all 3 tries at step 0 of the episode in sub-env 1.*no route"):
        adapted(remote(expert, retries=2), clocks(3)).label(np.ones(3, bool), labels, answered)
    assert calls[1] == 3 and labels[0] == 1 and answered.tolist() == [True, False, calls[2] == 1]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_call_that_hangs_gives_up_its_place(is_async):
    calls, release = [], threading.Event()

    def plain(obs):
        calls.append(obs)
        return 1 if len(calls) > 2 else release.wait(NEVER)

    async def stubborn(obs):
        calls.append(obs)
        while len(calls) <= 2:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(0.01)
        return 1

    assert remote(stubborn if is_async else plain, concurrency=1, retries=20, timeout=0.05)(0) == 1
    assert len(calls) >= 3
    release.set()


def test_a_call_that_hangs_for_ever_is_an_error_and_lets_python_exit():
    program = """
import threading
from imitation_envs.experts import remote
remote(lambda obs: threading.Event().wait(), retries=0, timeout=0.01)(0)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=2 * NEVER)
    assert "no answer within timeout=0.01 seconds" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("is_async", [False, True])
def test_an_interruption_is_passed_on_and_not_retried(is_async):
    calls = []

    def plain(obs):
        calls.append(obs)
        raise KeyboardInterrupt

    async def asynchronous(obs):
        plain(obs)

    with pytest.raises(KeyboardInterrupt):
        play(remote(asynchronous if is_async else plain), Clock(), 1)
    assert len(calls) == 1 and remote(abs)(-1) == 1


def test_late_answers_are_checked_and_waiting_questions_can_be_withdrawn():
    started, release, calls = threading.Event(), threading.Event(), []

    def expert(obs):
        calls.append(obs[0])
        started.set()
        release.wait(NEVER)
        return int(obs[0])

    adapter = adapted(remote(expert, concurrency=1), Clock())
    first, second = (adapter.submit(np.float32([1, 0]), None, "step 1") for _ in range(2))
    started.wait(NEVER)
    assert copy.deepcopy(adapter).expert is adapter.expert
    second.cancel()
    release.set()
    assert first.result(NEVER).action == 1
    with pytest.raises(ValueError, match="at step 9 the expert answered 7, which is not in Discrete"):
        adapter.submit(np.float32([7, 0]), None, "step 9").result(NEVER)
    assert calls == [1, 7]


def test_it_travels_to_a_worker_after_use():
    expert = remote(lambda obs: obs + 1, 2, 1, timeout=5)
    assert expert(1) == 2
    sent = pickling.loads(pickling.dumps(expert))
    assert (sent(2), sent.concurrency, sent.retries, sent.timeout) == (3, 2, 1, 5)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((batched(abs),), r"batched\(remote"),
        ((privileged(abs),), "expert_obs="),
        ((3,), "function of one observation"),
        ((abs, 0), "concurrency"),
        ((abs, 1, -1), "retries"),
        ((abs, 1, 1, 0), "timeout"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        remote(*arguments)
