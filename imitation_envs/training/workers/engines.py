"""The two places where a worker can live: a local process, or a Ray actor."""

import contextlib
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from typing import Any
from unittest import mock

from imitation_envs.common.lazy import require
from imitation_envs.training.workers.worker import Job, Result, work

_ONE_THREAD = {name: os.environ.get(name, "1") for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")}


class WorkerDied(RuntimeError):
    """A worker's process or machine went away."""


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, which waits for our labels, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class LocalWorker:
    def __init__(self, alongside: int) -> None:
        import loky

        # By default loky silently replaces a process that has grown by 300 MB, and ours holds running episodes.
        env = _ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
        self._pool = loky.ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=env)

    def submit(self, job: Job) -> Callable[[], Result]:
        """Start the job. What it returns waits for the result, and may be called again after an interruption."""
        future: Any = None

        def result() -> Result:
            try:
                return (future or self._pool.submit(work, job)).result()
            except BrokenExecutor as error:
                raise WorkerDied(str(error)) from None

        with contextlib.suppress(BrokenExecutor):  # it died while idle, which `result` reports
            future = self._pool.submit(work, job)
        return result

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


class _Actor:
    def work(self, job: Job) -> Result | Exception:
        try:
            return work(job)
        except Exception as error:
            return error


class RayWorker:
    def __init__(self, alongside: int) -> None:
        """It reserves a CPU if there is one for it and for those that start `alongside`; else it would never start."""
        self._ray = ray = _connected_ray()
        cpus = int(ray.available_resources().get("CPU", 0) >= alongside)
        self._actor = ray.remote(_Actor).options(num_cpus=cpus, scheduling_strategy="SPREAD").remote()

    def submit(self, job: Job) -> Callable[[], Result]:
        reference, errors = self._actor.work.remote(job), self._ray.exceptions

        def result() -> Result:
            try:
                value = self._ray.get(reference)
            except (errors.RayActorError, errors.ObjectLostError, errors.OutOfMemoryError) as error:
                raise WorkerDied(str(error)) from None
            if isinstance(value, Exception):
                raise value
            return value

        return result

    def close(self) -> None:
        self._ray.kill(self._actor)


def _connected_ray() -> Any:
    """Ray, joined to the user's cluster, or else running a private one on this machine."""
    require("ray", "ray")
    import ray

    if not ray.is_initialized():
        if ray._private.services.get_ray_address_from_environment(None, None):  # type: ignore[arg-type]
            ray.init()
        else:
            with private_ray():
                ray.init("local", include_dashboard=False, logging_level=logging.WARNING)
    return ray


@contextlib.contextmanager
def private_ray() -> Iterator[None]:
    """A context in which Ray's nodes start on loopback, and contact no other host.

    Even with usage reports off, Ray's API server asks the cloud providers' metadata addresses where it is running.
    We need nothing that it serves, so it is not started.
    """
    with (
        mock.patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield


ENGINES = {"local": LocalWorker, "ray": RayWorker}
