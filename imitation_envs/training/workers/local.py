"""A worker in a process on this machine."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from multiprocessing.connection import Connection

from imitation_envs.training.workers.worker import Job, Result, work


class WorkerDied(RuntimeError):
    """A worker's process or machine went away."""


class LocalWorker:
    """One process that runs jobs in turn, and keeps its env between them."""

    def __init__(self, alongside: int) -> None:
        import loky

        variables = {name: os.environ.get(name, "1") for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")}
        # By default loky silently replaces a process that has grown by 300 MB, and ours holds running episodes.
        variables["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e18"
        workers_end, self._our_end = multiprocessing.Pipe(duplex=False)
        self._pool = loky.ProcessPoolExecutor(1, initializer=_follow_parent, initargs=(workers_end,), env=variables)

    def submit(self, job: Job) -> Callable[[], Result]:
        """Start the job. What it returns waits for the result, and may be called again after an interruption."""
        future = None
        with contextlib.suppress(BrokenExecutor):  # it died while idle, which `result` reports
            future = self._pool.submit(work, job)

        def result() -> Result:
            try:
                return (future or self._pool.submit(work, job)).result()
            except BrokenExecutor as error:
                raise WorkerDied(str(error)) from None

        return result

    def close(self) -> None:
        """End the process, whatever it is doing."""
        self._pool.shutdown(kill_workers=True)
        self._our_end.close()


def _follow_parent(pipe: Connection) -> None:
    """Leave Ctrl-C to the parent, which waits for our labels, and do not outlive it.

    The parent writes nothing to the pipe, and every system closes it when the parent dies. `os.getppid` would
    not do: on Windows it goes on naming a dead parent.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        with contextlib.suppress(EOFError, OSError):
            pipe.recv_bytes()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
