import json
import shlex
import sys

import gymnasium as gym
import pytest
from commands import MINE

from imitation_envs.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The user's folder, with a module of experts."""
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    registered = set(gym.registry)
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if hasattr(module, "__dict__") else "").startswith(str(tmp_path)):
            del sys.modules[name]
    for env_id in set(gym.registry) - registered:
        del gym.registry[env_id]


@pytest.fixture
def run(capfd):
    def run(command):
        status = main([*shlex.split(command), "--json"])
        out, err = capfd.readouterr()
        assert status == 0, err
        return json.loads(out)

    return run


@pytest.fixture
def refusal(capfd):
    def refusal(command):
        assert main(shlex.split(command)) != 0
        out, err = capfd.readouterr()
        assert not out and "Traceback" not in err
        return err.splitlines()[-1]

    return refusal
