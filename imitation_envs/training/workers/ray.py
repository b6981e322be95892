"""A worker in a Ray actor. This is the only module that touches Ray's private names."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from types import ModuleType

from imitation_envs.common.lazy import require
from imitation_envs.training.workers.local import WorkerDied
from imitation_envs.training.workers.worker import Job, Result, work

# A node that finds a device like a TPU asks Google's metadata address about it, unless its resources name a count.
PRIVATE_RESOURCES = {"TPU": 0}


class _Actor:
    def work(self, job: Job) -> Result | Exception:
        try:
            return work(job)
        except Exception as error:
            return error


class RayWorker:
    """One actor that runs jobs in turn, and keeps its env between them.

    It reserves a CPU if there is one for it and for those that start `alongside`; else it would never start.
    """

    def __init__(self, alongside: int) -> None:
        self._ray = ray = connected_ray()
        cpus = 1 if ray.available_resources().get("CPU", 0) >= alongside else 0
        self._actor = ray.remote(_Actor).options(num_cpus=cpus, scheduling_strategy="SPREAD").remote()

    def submit(self, job: Job) -> Callable[[], Result]:
        """Start the job. What it returns waits for the result, and may be called again after an interruption."""
        reference = self._actor.work.remote(job)
        errors = self._ray.exceptions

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
        """End the actor, whatever it is doing."""
        self._ray.kill(self._actor)


def connected_ray() -> ModuleType:
    """Ray, joined to the user's cluster, or else running a private one on this machine."""
    require("ray", "ray")
    import ray

    if ray.is_initialized():
        return ray
    if ray._private.services.get_ray_address_from_environment(None, None):  # type: ignore[arg-type]
        ray.init()
    else:
        with private_ray():
            ray.init("local", resources=dict(PRIVATE_RESOURCES), include_dashboard=False, logging_level=logging.WARNING)
    return ray


@contextlib.contextmanager
def private_ray() -> Iterator[None]:
    """A context in which nodes with `PRIVATE_RESOURCES` start on loopback, and contact no other host.

    Ray is left as it was afterwards. If it has lost one of these names, nothing starts.
    """
    from ray._private import node, ray_constants

    replacements = [
        # Otherwise a node finds its address by connecting a socket to a public DNS server, and listens there.
        (ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Under `uv run`, this would upload the working folder and have uv install packages for each worker.
        (ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        # Even with usage reports off, the API server asks the cloud providers' metadata addresses where it runs.
        (node.Node, "start_api_server", lambda *args, **kwargs: None),
    ]
    with contextlib.ExitStack() as undo:
        for owner, name, value in replacements:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        for name in ("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"):  # for Ray's own processes
            if name in os.environ:
                undo.callback(os.environ.update, {name: os.environ[name]})
            else:
                undo.callback(os.environ.pop, name)
            os.environ[name] = "0"
        yield
