"""Collecting on Ray, which must contact nothing but loopback.

Each test runs a function of this file as a program. There Ray finds a TPU and `uv run`, and what it would then
call is a stand-in that records the call. Every Python process also records and refuses any other host.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from sklearn.linear_model import Ridge

from imitation_envs.training.workers.ray import PRIVATE_RESOURCES, connected_ray, private_ray
from imitation_envs.wrappers import DAggerWrapper
from toys import dying_expert

ray = pytest.importorskip("ray", reason="Ray is not installed; it has no build for Python 3.15")

LOOPBACK_ONLY = """
import os, sys

def refuse_other_hosts(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        with open(os.environ["CONTACTS"], "a") as file:
            print(event, host, file=file)
        raise OSError(f"{host} is not loopback")

sys.addaudithook(refuse_other_hosts)
"""


def run_as_program(function, folder):
    (folder / "sitecustomize.py").write_text(LOOPBACK_ONLY)
    contacts = folder / "contacts"
    contacts.touch()
    search_path = os.pathsep.join([str(folder), str(Path(__file__).parents[1])])
    variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    with tempfile.TemporaryDirectory() as short_path:  # Ray's sockets go there, and no other cluster is found there
        variables |= {"PYTHONPATH": search_path, "CONTACTS": str(contacts), "RAY_TMPDIR": short_path}
        subprocess.run([sys.executable, __file__, function.__name__, folder], check=True, timeout=240, env=variables)
    assert contacts.read_text() == ""


def install_stand_ins():
    from ray._private.accelerators import tpu
    from ray._private.runtime_env import uv_runtime_env_hook

    def record(key):
        with open(os.environ["CONTACTS"], "a") as file:
            print("a stand-in was called with", key, file=file)

    tpu._get_tpu_metadata = uv_runtime_env_hook.hook = record
    tpu.TPUAcceleratorManager.get_current_node_num_accelerators = staticmethod(lambda: 4)
    uv_runtime_env_hook._get_uv_run_cmdline = lambda: ["uv", "run", "train.py"]


def on_a_private_cluster(folder):
    from ray._private import ray_constants

    try:
        assert [node["NodeManagerAddress"] for node in connected_ray().nodes()] == ["127.0.0.1"]
        assert ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV and "RAY_USAGE_STATS_ENABLED" not in os.environ
    finally:
        ray.shutdown()


def test_a_private_ray_contacts_only_loopback(tmp_path):
    run_as_program(on_a_private_cluster, tmp_path)


def collect(trap=None, **options):
    """With a trap, one worker dies in the middle of round 1."""
    expert = dying_expert(trap)
    env = DAggerWrapper(gym.make("imitation_envs/KartRacing-v0", track="random", max_episode_steps=17), expert)
    env.learn(Ridge(), rounds=3, steps_per_round=61, beta=0.5, seed=0, workers=2, **options)
    return env.dataset


def on_two_nodes(folder):
    from ray.cluster_utils import Cluster

    small = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
    small["resources"] = PRIVATE_RESOURCES
    with private_ray():
        cluster = Cluster(True, head_node_args=small | {"include_dashboard": False})
        try:
            cluster.add_node(**small)
            ray.init(cluster.address, logging_level="warning")
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
            free = []
            on_ray = collect(
                str(folder / "died"), engine="ray", callback=lambda run: free.append(ray.available_resources())
            )
            assert "CPU" not in free[0]  # a worker on each node
        finally:
            ray.shutdown()
            cluster.shutdown()
    local = collect()
    for column in ("observations", "expert_actions", "rounds"):
        assert np.array_equal(getattr(on_ray, column), getattr(local, column))


def test_ray_gives_the_same_dataset_on_two_nodes_though_a_worker_is_killed(tmp_path):
    run_as_program(on_two_nodes, tmp_path)
    assert (tmp_path / "died").exists()


if __name__ == "__main__":
    install_stand_ins()
    globals()[sys.argv[1]](Path(sys.argv[2]))
