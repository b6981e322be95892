"""What the commands import, each in a process of its own."""

import json

from commands import in_new_process
from PIL import Image


def test_help_imports_nothing_heavy():
    done, imported = in_new_process("--help")
    assert all(name in done.stdout for name in ("demo", "list", "train", "evaluate", "watch", "play", "reproduce"))
    assert "typer" in imported
    assert not imported & {"torch", "sklearn", "numba", "pygame", "matplotlib", "scipy", "rich"}


def test_demo_shows_dagger_beating_cloning_with_no_torch():
    done, imported = in_new_process("demo --rounds 3 --json")
    result = json.loads(done.stdout)
    cloning, dagger = result["results"]
    assert cloning["labels"] == dagger["labels"] == 3000
    assert cloning["falls_per_lap"] >= 1 and dagger["falls_per_lap"] == 0
    assert "sklearn" in imported and "torch" not in imported
    assert Image.open(result["gif"]).n_frames == 50 and Image.open(result["curves"]).format == "PNG"
