"""What importing costs, which way imports run, and what a missing extra says."""

import ast
import graphlib
import inspect
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from imitation_envs import algorithms
from imitation_envs.wrappers import DAggerWrapper
from imitation_envs.wrappers.options import Options

ROOT = Path(__file__).parents[1]
# Each imports only from those before it.
LAYERS = ["common", "envs", "spaces", "adapters", "storage", "data", "learning", "experts", "runner", "evaluation"]
LAYERS += ["wrappers", "training", "algorithms", "theory", "comparison", "experiments", "cli", "__main__"]
# Three public methods hand their work to a higher layer when they are called.
CALLS_UP = {
    ("wrappers.mixin", "algorithms.dagger"),
    ("data.dataset", "experts.relabel"),
    ("learning.policy", "learning.export.onnx"),
}


def source_files():
    """Each module of the package, by its name inside it."""
    files = {}
    for folder in ("imitation_envs", "wrappers", "experts"):
        for path in (ROOT / folder).rglob("*.py"):
            parts = [part for part in path.relative_to(ROOT).with_suffix("").parts if part != "__init__"]
            files[".".join(parts).removeprefix("imitation_envs").removeprefix(".")] = path
    return files


def imports():
    """What each module imports of ours, inside functions and for type checking too."""
    files, found = source_files(), {}
    for module, path in files.items():
        names = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("imitation_envs"):
                package = node.module.removeprefix("imitation_envs").removeprefix(".")
                inner = [f"{package}.{alias.name}".removeprefix(".") for alias in node.names]
                names |= {name if name in files else package for name in inner}
        found[module] = {name for name in names - {""} if (module, name) not in CALLS_UP}
    del found[""]  # the package itself names what is public
    return found


def python(code, **variables):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | variables)


def test_importing_loads_no_heavy_library():
    code = "import sys, imitation_envs, imitation_envs.wrappers, imitation_envs.algorithms; print(*sys.modules)"
    loaded = set(python(code).stdout.split())
    assert "imitation_envs.algorithms" in loaded
    assert not loaded & {"torch", "sklearn", "numba", "pygame", "matplotlib", "scipy", "ray"}


def test_imports_run_one_way():
    def layer(module):
        return LAYERS.index(module.split(".")[0])

    assert not [(module, name) for module, names in imports().items() for name in names if layer(name) > layer(module)]


def test_no_modules_import_each_other_in_a_circle():
    # A game makes its view, which names the game's type.
    modules = {module: names for module, names in imports().items() if not module.endswith(".view")}
    assert set(graphlib.TopologicalSorter(modules).static_order()) >= set(modules)


def test_every_folder_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    folders = [module for module, path in source_files().items() if path.name == "__init__.py"]
    assert set(listed) == {f"imitation_envs.{folder}".removesuffix(".") for folder in folders}


def test_every_public_name_outside_the_games_has_a_docstring():
    missing = []
    for module, path in source_files().items():
        top = ast.parse(path.read_bytes()).body
        classes = [node for node in top if isinstance(node, ast.ClassDef) and not node.name.startswith("_")]
        for node in [*top, *(member for one in classes for member in one.body)]:
            is_public = isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_")
            is_setter = is_public and any(ast.unparse(one).endswith(".setter") for one in node.decorator_list)
            if is_public and not (is_setter or module.startswith("envs") or ast.get_docstring(node)):
                missing.append(f"{module}.{node.name}")
    assert not missing


def test_help_explains_every_keyword_of_learn_and_of_the_algorithms():
    shared = list(Options.__annotations__)
    assert set(shared) < set(inspect.signature(DAggerWrapper.learn).parameters)
    for function in [DAggerWrapper.learn, *(getattr(algorithms, name) for name in algorithms.__all__)]:
        names = [name for name in inspect.signature(function).parameters if name not in ("self", "options", "model")]
        for name in names + (shared if function is not algorithms.fine_tune else []):
            assert re.search(rf"\b{name}[:,]", function.__doc__), (function.__name__, name)


def test_importing_changes_nothing_in_gymnasium():
    code = """
import gymnasium as gym
classes = gym.Env, gym.Wrapper, gym.vector.VectorEnv, gym.vector.VectorWrapper
before = [dict(vars(one)) for one in classes]
import imitation_envs.algorithms, imitation_envs.wrappers, imitation_envs.adapters.subenvs
print(before == [dict(vars(one)) for one in classes])
"""
    assert python(code).stdout == "True\n"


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
