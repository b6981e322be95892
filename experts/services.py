"""Experts that are slow or unreliable services: many calls at once, each with retries and a time limit."""

import asyncio
import copy
import functools
import inspect
import math
import numbers
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self

from imitation_envs.common.checks import check_count
from imitation_envs.experts.base import batched, privileged
from imitation_envs.spaces.types import Observation

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0  # seconds before a retry; each pause is twice the last
_BACKLOG = 4  # questions that may be under way or waiting, for each call that may run


class remote:
    """Mark a function of one observation that is slow or may fail, such as a planner behind a socket.

    Many calls run at once, and while the learner drives the env does not wait for them. A plain function is called
    in threads, and an `async` one in an event loop of its own, so either works in a notebook.

    Args:
        function: takes one observation, and returns an action or an `Answer`.
        concurrency: the most calls that run at once, in each process.
        retries: how often a call that raises or takes too long is made again, after a growing pause.
        timeout: the seconds that one call may take, or None for no limit. A plain function cannot be stopped,
            so its call is then left behind.
    """

    def __init__(
        self, function: Callable[[Any], Any], concurrency: int = 16, retries: int = 3, timeout: float | None = 60.0
    ) -> None:
        if isinstance(function, batched):
            raise TypeError("to retry a call for a whole batch, put the markers the other way: batched(remote(fn))")
        if isinstance(function, privileged):
            raise TypeError("a remote expert cannot read the env, which plays on: give it what it needs by expert_obs=")
        if isinstance(function, type) or not callable(function):
            raise TypeError(f"remote takes a function of one observation, not {function!r}")
        if timeout is not None and not (isinstance(timeout, numbers.Real) and 0 < timeout <= math.inf):
            raise ValueError(f"timeout must be a number of seconds above 0, or None, not {timeout!r}")
        self.function = function
        self.concurrency = check_count("concurrency", concurrency)
        self.retries = check_count("retries", retries, 0)
        self.timeout = None if timeout == math.inf else timeout
        self._running = asyncio.Semaphore(self.concurrency)
        self._backlog = threading.Semaphore(_BACKLOG * self.concurrency)
        self._tasks: set[Future[None]] = set()  # the event loop itself holds them only weakly

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return remote, (self.function, self.concurrency, self.retries, self.timeout)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """A copy would talk to the same service, and so shares the limit on calls."""
        return self

    def __call__(self, obs: Observation) -> Any:
        """Ask about one observation, and wait for the answer."""
        return self.submit(obs, "this observation", lambda answer: answer).result()

    def submit[T](self, obs: Observation, where: str, check: Callable[[Any], T]) -> Future[T]:
        """Ask about one observation. It waits only while far more questions than `concurrency` are open.

        The future gives `check(answer)`, or raises an error that names `where`. Cancel it to withdraw a question
        that has not been put yet.
        """
        self._backlog.acquire()
        future: Future[T] = Future()
        future.add_done_callback(lambda _: self._backlog.release())
        loop = _background(os.getpid()).loop
        task = asyncio.run_coroutine_threadsafe(self._settle(future, obs, where, check), loop)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return future

    async def _settle[T](self, future: Future[T], obs: Observation, where: str, check: Callable[[Any], T]) -> None:
        async with self._running:  # held through the pauses too, which spares a service that is in trouble
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(check(await self._ask_with_retries(obs, where)))
                except BaseException as error:  # even a KeyboardInterrupt belongs to whoever waits
                    future.set_exception(error)

    async def _ask_with_retries(self, obs: Observation, where: str) -> object:
        pause = _FIRST_PAUSE
        for _ in range(self.retries):
            try:
                return await self._ask_in_time(obs)
            except Exception:
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
        try:
            return await self._ask_in_time(obs)
        except Exception as error:
            tries = f"all {self.retries + 1} tries" if self.retries else "its one try"
            raise RuntimeError(f"the expert failed {tries} at {where}, the last with {error!r}") from error

    async def _ask_in_time(self, obs: Observation) -> object:
        """One call. Unlike `asyncio.wait_for`, this does not wait for a call that ignores being cancelled."""
        call = asyncio.create_task(self._ask(copy.deepcopy(obs)))  # a failed call may have changed its argument
        await asyncio.wait([call], timeout=self.timeout)
        if not call.done():
            call.cancel()
            raise TimeoutError(f"no answer within timeout={self.timeout:g} seconds")
        answer, error = call.result()
        if error is not None:
            raise error
        return answer

    async def _ask(self, obs: Observation) -> tuple[object, BaseException | None]:
        """The answer or the error. A task that raised `KeyboardInterrupt` or `SystemExit` would stop the loop."""
        try:
            if inspect.iscoroutinefunction(self.function):
                answer = self.function(obs)
            else:
                answer = await _background(os.getpid()).call_in_thread(lambda: self.function(obs))
            return (await answer if inspect.isawaitable(answer) else answer), None
        except asyncio.CancelledError:
            return None, ConnectionError("the call was cancelled")
        except BaseException as error:
            return None, error


class _Background:
    """An event loop, and threads for plain functions. Both last, so that a user's clients may stay bound to them.

    The threads are daemons: a call that hung in a `ThreadPoolExecutor` would keep Python from exiting.
    """

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._calls: queue.SimpleQueue[tuple[Future[object], Callable[[], object]]] = queue.SimpleQueue()
        self._idle_threads = threading.Semaphore(0)
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def call_in_thread(self, function: Callable[[], object]) -> asyncio.Future[object]:
        future: Future[object] = Future()
        future.set_running_or_notify_cancel()
        self._calls.put((future, function))
        if not self._idle_threads.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()
        return asyncio.wrap_future(future)

    def _serve(self) -> None:
        while True:
            future, function = self._calls.get()
            try:
                future.set_result(function())
            except StopIteration as error:  # which asyncio cannot pass on
                future.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                future.set_exception(error)
            self._idle_threads.release()


@functools.cache
def _background(process_id: int) -> _Background:
    """One for each process, since threads do not survive a fork."""
    return _Background()
