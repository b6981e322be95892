"""The two places where a worker can live, by the names that `engine=` takes."""

from imitation_envs.training.workers.local import LocalWorker, WorkerDied
from imitation_envs.training.workers.ray import RayWorker

__all__ = ["ENGINES", "WorkerDied"]

ENGINES = {"local": LocalWorker, "ray": RayWorker}
