"""Ordinary input is read as it is meant, and an error names its cause and its place."""

import math
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import CART, SMALL

from imitation_envs.cli import main
from imitation_envs.cli.values import settings_of, value_of

WALK = "table = dict(enumerate([1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0]))"
ECHO = """
import gymnasium as gym

class Echo(gym.Wrapper):
    def __init__(self, info=None, mode="on", folder=None):
        super().__init__(gym.make("CartPole-v1", max_episode_steps=3))
        self.more = info or {}
        Echo.settings = mode, folder

    def step(self, action):
        return *self.env.step(action)[:4], self.more
"""


@pytest.mark.parametrize(
    ("text", "default", "value"),
    [
        ("no", None, False),
        ("Off", True, False),
        ("YES", False, True),
        ("n", True, False),
        ("n", None, "n"),
        ("off", "on", "off"),
        ("none", "4x4", None),
        ("'no'", None, "no"),
        ("-inf", 0.0, -math.inf),
        ("007", 1, 7),
        ("10,000", 1, 10_000),
        ("100,100", None, (100, 100)),
        ("yes,no", None, (True, False)),
        ("[SF,FG]", None, ["SF", "FG"]),
        ('{"a": true, b: null}', None, {"a": True, "b": None}),
        ("hello,world", None, "hello,world"),
        ("4x4", "8x8", "4x4"),
        ("2027-01-05", None, "2027-01-05"),
        ("", None, ""),
    ],
)
def test_a_value_is_read_as_it_is_meant(text, default, value):
    assert repr(value_of(text, default)) == repr(value)


def test_no_means_no_and_other_text_is_never_true(run, refusal):
    Path("walk.py").write_text(WALK)
    assert run("evaluate FrozenLake-v1 is_slippery=no --policy walk:table")["mean_return"] == 1
    assert "must be yes or no" in refusal("evaluate FrozenLake-v1 is_slippery=nope --policy walk:table")
    assert run(f"train {CART} {SMALL} --learner Forest --option online=no --algorithm DAgger")["labels"] == 120


def test_a_tilde_is_home_wherever_a_path_begins(run, monkeypatch, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    (home / "echo.py").write_text(ECHO)
    (home / "info.json").write_text('{"speed": 3}')
    env = "~/echo.py:Echo info=@~/info.json folder=~/data mode=off"
    run(f"train {env} --expert mine:balance --learner linear {SMALL} --out=~/run")
    assert run(f"evaluate {env} --policy=~/run --episodes 1")["metrics"] == {"speed": 3}
    assert sys.modules["echo"].Echo.settings == ("off", f"{home}/data")
    assert not Path("~").exists()


def test_files_are_values(run, refusal):
    Path("level.txt").write_text(".P...G.\r\n#######\r\n", encoding="utf-8-sig")
    assert run("evaluate platformer level=level.txt --episodes 1")["mean_length"] < 10
    np.save("points.npy", [[1, 2], [3, 4]])
    Path("points.csv").write_text("1,2\n3,4\n")
    assert settings_of(["a=@points.npy", "b=@points.csv"]) == {"a": [[1, 2], [3, 4]], "b": [[1, 2], [3, 4]]}
    Path("lake.json").write_text('["SF", "FG"')
    assert "desc=@lake.json" in refusal("evaluate FrozenLake-v1 desc=lake.json --policy mine:chatty")
    assert "cannot read lake.json" in refusal("evaluate FrozenLake-v1 desc=@lake.json")


@pytest.mark.parametrize("file", ["experts/push-right.py", "experts/random.py", "json.py", "package/inner/push.py"])
def test_a_function_is_found_in_any_file(run, file):
    path = Path(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    (path.parent / "neighbour.py").write_text("RIGHT = 2")
    if "package" in file:
        for package in path.parents[:2]:
            (package / "__init__.py").touch()
    dot = "." if "package" in file else ""
    path.write_text(f"from {dot}neighbour import RIGHT\ndef act(obs): return RIGHT")
    assert run(f"evaluate MountainCar-v0 max_episode_steps=2 --policy {file}:act --episodes 1")["returns"] == [-2]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def act(obs):\n raise EOFError('no input')", "EOFError in faulty.py, line 2: no input"),
        ("def act(obs):\n raise BrokenPipeError(32, 'Broken pipe')", "BrokenPipeError in faulty.py, line 2"),
        ("def act(obs):\n assert len(obs) == 9", "AssertionError in faulty.py, line 2: assert len(obs) == 9"),
        ("def act(obs):\n raise SystemExit(0)", "SystemExit in faulty.py, line 2"),
        ("\ndef act(obs) return 0", "SyntaxError in faulty.py, line 2"),
        ("import not_installed", "in faulty.py, line 1: No module named 'not_installed'"),
    ],
)
def test_an_error_in_the_users_code_is_placed(refusal, code, words):
    Path("faulty.py").write_text(code)
    assert words in refusal("evaluate CartPole-v1 --policy faulty:act")


def test_an_error_in_a_librarys_env_is_placed_too(refusal):
    Path("still.py").write_text("def act(obs): return [0.0]")
    assert "TypeError in pendulum.py, line" in refusal("evaluate Pendulum-v1 g=fast --policy still:act")


def test_info_keys_stay_text_and_take_no_column_of_ours(run, capfd):
    Path("echo.py").write_text(ECHO)
    info = r"info={'episodes': 77, 'mean_return': 88, 0: 1, (1, 2): 2, '[red]a\nb\x1b[2J': 3}"
    arguments = ["evaluate", "echo:Echo", info, "--policy", "mine:balance", "--episodes", "2"]
    assert main(arguments) == 0
    _, header, _, row = capfd.readouterr().out.strip().splitlines()
    assert row.split() == ["2", "3", "0", "3", "77", "88", "1", "2", "3"]
    assert "info['episodes']" in header and r"[red]a\nb\x1b[2J" in header
    assert main([*arguments, "--json"]) == 0
    assert '"(1, 2)": 2.0' in capfd.readouterr().out
