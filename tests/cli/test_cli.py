"""The `imitation-envs` command, mostly called in this process. `play` is tested in test_keyboard.py."""

import json
import os
import shlex
import sys
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from commands import CART, SMALL, in_new_process, labels_of
from PIL import Image

from imitation_envs import load_policy
from imitation_envs.cli import main
from imitation_envs.cli.recipe import ALGORITHMS


def test_list_names_every_env_and_algorithm(run):
    from imitation_envs import algorithms

    result = run("list")
    assert len(result["envs"]) == 5 and "track=star" in result["envs"][0]["arguments"]
    assert {row["name"] for row in result["algorithms"]} == set(algorithms.__all__) - {"fine_tune"}


@pytest.mark.parametrize(
    "env", ["kart", "Platformer", "handwriting", "HandwritingOCR-v0", "imitation_envs/Tightrope-v0"]
)
def test_train_evaluate_and_watch_each_env(run, env):
    if "OCR" in env and not os.environ.get("IMITATION_ENVS_DATA"):
        pytest.skip("IMITATION_ENVS_DATA does not name the folder of the OCR file")
    trained = run(f"train {env} {SMALL}")
    assert trained["labels"] == 120
    env += " split=test" * ("andwriting" in env)  # which is where `train` tests
    assert run(f"evaluate {env} --policy {trained['folder']} --episodes 1")["returns"] == trained["returns"]
    run(f"watch {env} --policy {trained['policy']} --out a.gif --seconds 0.5 --width 160")
    with Image.open("a.gif") as gif:
        assert gif.size == (160, 100) and gif.n_frames > 1


def test_the_kart_is_learnt_from_pixels_and_the_printed_command_works_in_a_new_process(capfd):
    assert main(["train", "kart", "obs_type=pixels", "obs_size=19,25", "--rounds", "3", "--out", "my run"]) == 0
    out = capfd.readouterr().out
    assert "mean return" in out
    command = out.splitlines()[-1].removeprefix("See it: imitation-envs watch")
    done, _ = in_new_process(f"evaluate {command} --episodes 2 --json")
    assert json.loads(done.stdout)["metrics"] == {"falls": 0, "laps": 1}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_trains_and_the_same_command_asks_nothing_more(run, algorithm):
    command = f"train tightrope horizon=6 --algorithm {algorithm} --learner linear --num-envs 2 {SMALL}"
    first, again = run(command), run(command)
    assert len(first["history"]) == 2 and first["labels"] >= 120
    assert again == first


def test_options_reach_the_algorithm(run):
    def betas(options):
        return [record["beta"] for record in run(f"train tightrope {SMALL} {options}")["history"]]

    assert betas("--learner linear --algorithm smile --option alpha=0.25") == [1, 0.75]
    assert betas("--learner sgd --option online=true --beta exponential:0.3") == [1, 0.3]
    assert betas("--learner forest --beta 0.5") == [0.5, 0.5]


def test_query_rules_and_the_budget(run):
    unsure = labels_of(run(f"train {CART} {SMALL} --query uncertainty:0.2 --takeover"))
    assert 60 < len(unsure) < 90 and unsure.expert_acted.all()
    assert run(f"train {CART} {SMALL} --query novelty:0.5 --max-labels 70")["labels"] == 70
    rescues = labels_of(run(f"train {CART} {SMALL} --expert mine:in_danger --query intervention"))
    assert len(rescues) and (abs(rescues.observations[:, 2]) > 0.05).all()


def test_skill_flaws_the_oracle(run):
    assert run("evaluate kart --episodes 1")["metrics"]["falls"] == 0
    assert run("evaluate kart --episodes 1 --skill 0.3")["metrics"]["falls"] > 5
    flawed = labels_of(run(f"train tightrope --learner linear --skill 0 {SMALL}"))
    assert 0 not in flawed.expert_actions  # it never leans left


def test_workers_label_an_env_of_the_users(run):
    result = run(f"train mine:Mine-v0 --expert mine:balance --learner linear --workers 2 --engine local {SMALL}")
    assert result["labels"] == 120 and sys.modules["mine"].calls == 0


def test_an_error_in_a_worker_is_one_placed_line(refusal):
    words = refusal(f"train {CART} {SMALL} --expert mine:broken --workers 2")
    assert words.startswith("Error: ZeroDivisionError in mine.py, line") and len(words) < 200


def test_demonstrations_of_every_kind(run, monkeypatch, tmp_path):
    recorded = run(f"train {CART} {SMALL}")
    dataset = labels_of(recorded)
    dataset.save("labels.zip")
    np.savez("arrays.npz", observations=dataset.observations, actions=dataset.expert_actions)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    dataset.to_minari("cart-v0")
    for source in (recorded["folder"], "labels.zip", "arrays.npz", "cart-v0"):
        result = run(f"train CartPole-v1 --learner linear --demonstrations {source} --test-episodes 0")
        chosen, _ = load_policy(result["policy"]).predict(dataset.observations)
        assert result["labels"] == 120 and (chosen == dataset.expert_actions).mean() > 0.8
    continued = run(f"train {CART} {SMALL} --demonstrations labels.zip")
    assert continued["labels"] == 240 and continued["history"][0]["beta"] == 0


def test_watch_writes_an_mp4_of_any_env_and_json_stays_clean(run):
    result = run("watch CartPole-v1 --policy mine:chatty --out a.mp4 --fps 10")
    frames, _ = imageio_ffmpeg.count_frames_and_secs("a.mp4")
    assert frames == result["mean_length"] + 8  # the first frame, and the last for 0.75 s


def test_reproduce_writes_its_results(run):
    result = run("reproduce horizon --quick --workers 1")["horizon"]
    assert Path(result["folder"]) == Path("runs/horizon-quick") and result["tables"][0]["rows"]
    assert {".png", ".csv", ".md"} <= {path.suffix for path in Path(result["folder"]).iterdir()}


def test_reproduce_all_goes_on_past_an_experiment_that_cannot_run(monkeypatch, capfd):
    from imitation_envs.experiments import NAMES, runner

    asked = {}

    def reproduce(name, folder, *, quick, workers, on_progress, **choices):
        asked[name] = choices
        if name == "kart":
            raise RuntimeError("no luck")
        return []

    monkeypatch.setattr(runner, "reproduce", reproduce)
    assert main(["reproduce", "all", "--simulated"]) == 1
    assert asked == {name: {"simulated": True} if name == "handwriting" else {} for name in NAMES}
    assert "no luck" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("fly", "No such command"),
        ("train Cartpole", "Did you mean: `CartPole`"),
        ("train CartPole-v1", "has no oracle"),
        ("train kart track=moon", "'star', 'oval'"),
        ("train kart wings=2", "wings"),
        ("evaluate platformer level=none.txt", "none.txt: No such file"),
        ("train CartPole-v1 --expert mine:balance --learner-obs 7", "entries are 0 to 3"),
        ("train CartPole-v1 --expert mine:balance --distil", "--distil"),
        ("train kart --concurrency 3", "are for a function"),
        ("train kart --relabel", "goes with --demonstrations"),
        ("compare kart --algorithms dagger,best", "not 'best'"),
        ("train kart pixels", "expected KEY=VALUE"),
        ("train kart --rounds -1", "--rounds"),
        ("train kart --rounds 0", "--demonstrations"),
        ("train kart --learner best", "default, linear, mlp"),
        ("train kart --algorithm best", "dagger, behavior_cloning"),
        ("train kart --option alpha=1", "dagger has no option alpha"),
        ("train kart --beta 3", "--beta must be"),
        ("train kart --query novelty", "uncertainty:RATE"),
        ("train kart --takeover", "goes with --query"),
        ("train kart --fine-tune 9", "SB3 model"),
        ("train kart --engine dask", "local, ray"),
        ("train kart --expert yours:drive", "no module yours"),
        ("train kart --expert mine:drive", "defines no drive"),
        ("train kart --expert mine:balance --skill 0.5", "--skill is the oracle's"),
        ("train kart --demonstrations nothing.zip", "no file or folder"),
        ("train kart --out mine.py", "is a file"),
        ("evaluate mine.py", "name the env first"),
        ("evaluate kart --policy mine.py", "as mine:NAME"),
        ("evaluate kart --episodes all", "fixed set"),
        ("watch kart --out a.avi", ".gif or .mp4"),
        ("watch kart", "no display"),
        ("play kart", "no display"),
        ("play CartPole-v1 --key left=9", "the key left gives 9"),
        ("reproduce everything", "kart, platformer"),
        ("reproduce kart --simulated", "is for handwriting"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(command, words, capfd, monkeypatch):
    if words == "no display":
        if sys.platform != "linux":
            pytest.skip("only Linux can be left with no display")
        for name in ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY"):
            monkeypatch.delenv(name, raising=False)
    assert main(shlex.split(command)) in (1, 2)
    out, err = capfd.readouterr()
    assert not out and len(err.splitlines()) == 1 and err.startswith("Error: ") and words in err
    assert not list(Path().glob("runs/*"))


def test_debug_gives_the_traceback():
    with pytest.raises(ZeroDivisionError):
        main(["--debug", "evaluate", "CartPole-v1", "--policy", "mine:broken"])
