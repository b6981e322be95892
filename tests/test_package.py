"""What importing costs, which way imports run, and what a missing extra says."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each imports only those before it.
LAYERS = ["common", "envs", "spaces", "adapters", "storage", "data", "learning", "experts"]
MAY_IMPORT = {name: set(LAYERS[:index]) for index, name in enumerate(LAYERS)}


def python(code, **variables):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | variables)


def test_importing_loads_no_heavy_library():
    code = "import sys, imitation_envs, imitation_envs.wrappers, imitation_envs.algorithms; print(*sys.modules)"
    loaded = set(python(code).stdout.split())
    assert "imitation_envs.algorithms" in loaded
    assert not loaded & {"torch", "sklearn", "numba", "pygame", "matplotlib", "scipy", "ray"}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    folder = ROOT / package if (ROOT / package).is_dir() else ROOT / "imitation_envs" / package
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("imitation_envs."):
                assert node.module.split(".")[1] in {package, *MAY_IMPORT[package]}, (path, node.module)


def test_a_missing_extra_says_what_to_install():
    code = "import sys; sys.modules['stable_baselines3'] = None; from imitation_envs.wrappers import SB3DAggerWrapper"
    assert "with the sb3 extra" in python(code).stderr.splitlines()[-1]


def test_an_env_runs_where_no_compile_cache_can_be_written():
    code = """
import gymnasium, imitation_envs, numba.core.caching
def refuse(self):
    raise PermissionError
numba.core.caching._CacheLocator.ensure_cache_path = refuse
env = gymnasium.make("imitation_envs/Tightrope-v0")
env.reset()
print(len(env.step(env.action_space.sample())))
"""
    assert python(code).stdout == "5\n"
