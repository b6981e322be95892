"""A run's folder: finding it, going on in it, and what is said when a run stops."""

import json
import os
import shlex
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import CART, MINE, SMALL, in_new_process, labels_of

import released_runs
from imitation_envs import Dataset
from imitation_envs.cli import main


def test_other_settings_get_other_folders_and_more_rounds_extend(run):
    first = run(f"train {CART} {SMALL}")
    longer = run(f"train {CART} {SMALL} --rounds 3")
    assert sys.modules["mine"].calls == 180
    assert longer["folder"] == first["folder"] and longer["history"][:2] == first["history"]
    others = [run(f"train {CART} {SMALL} {change}") for change in ("--rounds 1", "--max-labels 50", "--seed 1")]
    assert [other["labels"] for other in others] == [60, 50, 120]
    Path("mine.py").write_text(MINE + "# another expert\n")
    others.append(run(f"train {CART} {SMALL} --rounds 3"))
    assert len({result["folder"] for result in [first, *others]}) == 5
    assert len(labels_of(first)) == 180


def test_a_named_folder_is_never_taken_over(run, refusal):
    assert "ZeroDivisionError in mine.py, line" in refusal("train CartPole-v1 --expert mine:broken --out here")
    assert not Path("here").exists()  # or it would be in the way of the next command
    result = run(f"train {CART} {SMALL} --out here")
    assert "--learner is 'linear', not 'mlp'" in refusal(f"train {CART} {SMALL} --out here --learner mlp")
    assert "already past" in refusal(f"train {CART} {SMALL} --out here --rounds 1")
    Path("here/run.json").write_text('{"settings": {}, "history": 3}')
    assert "damaged" in refusal(f"train {CART} {SMALL} --out here")
    Path("here/run.json").unlink()
    assert "did not write" in refusal(f"train {CART} {SMALL} --out here")
    assert len(labels_of(result)) == 120


@pytest.mark.parametrize("stop", [KeyboardInterrupt, ZeroDivisionError])
def test_a_stopped_run_says_where_its_labels_are_and_goes_on(run, refusal, stop):
    import mine

    def raise_it():
        raise stop

    mine.stop_at, mine.stop = 90, raise_it
    assert "runs/CartPole-v1-dagger-linear-" in refusal(f"train {CART} {SMALL}").replace(os.sep, "/")
    assert run(f"train {CART} {SMALL}")["labels"] == 120
    assert mine.calls == 121


def test_ctrl_c_in_a_fit_stops_the_run(run, monkeypatch):
    """scikit-learn's networks catch it, and would have the run go on with a half-fitted policy."""
    from sklearn.neural_network import MLPClassifier

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(MLPClassifier, "_backprop", interrupt)
        assert main(shlex.split(f"train tightrope --learner mlp {SMALL} --out stopped")) == 130
    resumed, unbroken = (run(f"train tightrope --learner mlp {SMALL} --out {name}") for name in ("stopped", "unbroken"))
    assert [record["loss"] for record in resumed["history"]] == [record["loss"] for record in unbroken["history"]]
    assert np.array_equal(labels_of(resumed).executed_actions, labels_of(unbroken).executed_actions)


def test_a_killed_run_goes_on(run):
    done, _ = in_new_process(f"train {CART} {SMALL}", KILL_AT="70")
    assert done.returncode == -signal.SIGKILL
    assert run(f"train {CART} {SMALL}")["labels"] == 120
    assert sys.modules["mine"].calls == 60


def test_an_expert_whose_data_has_changed_gets_a_folder_of_its_own(run, refusal):
    Path("planner.py").write_text("import numpy as np\ntable = np.load('table.npy')")
    command = f"train FrozenLake-v1 is_slippery=no --expert planner:table --learner linear {SMALL}"

    def use(table):
        np.save("table.npy", table)
        sys.modules.pop("planner", None)

    use([0] * 16)
    useless = run(command)
    use([1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0])
    perfect = run(command)
    assert (useless["mean_return"], perfect["mean_return"]) == (0, 1)
    assert run(command) == perfect
    assert "expert" in refusal(f"{command} --out {useless['folder']}")
    use([0] * 16)
    assert run(command) == useless


def test_a_full_disk_is_told_with_the_labels_that_were_lost(refusal):
    import mine

    resource = pytest.importorskip("resource", reason="only Unix can limit a file's size")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    mine.stop_at, mine.stop = 1001, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        words = refusal(f"train {CART} --steps-per-round 1000 --eval-episodes 0 --out run")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    saved = len(Dataset.load("run/checkpoint"))
    assert 1000 <= saved < mine.calls
    assert f"{saved:,} labels are saved in run, and the last {mine.calls - saved:,} were not saved" in words


@pytest.mark.parametrize("name", released_runs.COMMANDS)
def test_a_run_of_the_first_release_is_found_and_goes_on(run, name, monkeypatch):
    samples = Path(released_runs.__file__).parent / "samples/runs-v1"
    printed = json.loads((samples / "expected.json").read_text())["command-line"][name]
    monkeypatch.chdir(shutil.copytree(samples / "command-line", "released"))
    stored = {path: path.read_bytes() for path in Path(printed["folder"]).glob("checkpoint/*.zip")}
    before = labels_of(printed)

    again = run(released_runs.COMMANDS[name])
    assert Path(again["folder"]) == Path(printed["folder"]) and again["labels"] == printed["labels"]
    assert again["returns"] == pytest.approx(printed["returns"])
    longer = run(f"{released_runs.COMMANDS[name]} --rounds 3")
    assert longer["folder"] == again["folder"] and longer["labels"] == printed["labels"] + 20
    assert np.array_equal(labels_of(longer).observations[: len(before)], before.observations)
    assert all(path.read_bytes() == content for path, content in stored.items() if "part" in path.name)


def test_a_released_run_goes_on_though_its_recordings_are_now_read_as_episodes(run, monkeypatch):
    samples = Path(released_runs.__file__).parent / "samples/runs-v1"
    monkeypatch.chdir(shutil.copytree(samples / "command-line", "released"))
    with np.load("recordings.npz") as stored:
        arrays = dict(stored)
    np.savez("recordings.npz", **arrays, terminals=np.arange(12) % 6 == 5)  # which the release passed over
    for rounds in (3, 4):
        result = run(f"{released_runs.COMMANDS['arrays']} --rounds {rounds}")
        assert result["folder"].endswith("8bcf86d5") and result["labels"] == 12 + 20 * rounds
