"""What `dir()` lists, and what a missing extra says."""

import importlib
import subprocess
import sys

import pytest

import imitation_envs
from imitation_envs.common.lazy import require


def test_dir_lists_the_public_names_and_the_version():
    names = set(dir(imitation_envs))
    assert {"Dataset", "Policy", "Run", "evaluate", "load_policy", "theory", "wrappers", "__version__"} <= names
    assert not names & {"gymnasium", "pkgutil", "lazy_names", "TYPE_CHECKING", "common", "_name"}


@pytest.mark.parametrize("package", ["imitation_envs", "imitation_envs.learning", "imitation_envs.wrappers"])
def test_every_listed_name_is_there(package):
    module = importlib.import_module(package)
    assert set(module.__all__) <= set(dir(module))
    assert all(hasattr(module, name) for name in dir(module))
    assert not hasattr(module, "no_such_name")


def test_help_and_submodules_work_without_any_framework():
    code = """
import pydoc, sys
sys.modules |= {"stable_baselines3": None, "torch": None}
import imitation_envs
from imitation_envs import *
for package in imitation_envs, imitation_envs.learning, imitation_envs.wrappers:
    pydoc.render_doc(package)
print(imitation_envs.theory.cloning_bound(10, 0.01), "make_vec_env" in dir(imitation_envs))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "1.0 False\n", done.stderr


@pytest.mark.parametrize(("module", "at_fault"), [("ray", "ray"), ("minari", "h5py"), ("onnxruntime", "onnxruntime")])
def test_a_missing_extra_gets_one_line_with_the_reason(module, at_fault, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install '\.\[some\]'$") as caught:
        require(module, "some")
    gives_reason = f"{at_fault} has no build for Python 3.15" in str(caught.value)
    assert gives_reason == (sys.version_info >= (3, 15))
    assert "\n" not in str(caught.value)
