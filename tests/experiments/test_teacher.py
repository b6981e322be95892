import csv

import pytest

from imitation_envs.experiments import runner, teacher


def test_the_quick_experiment_passes_the_teacher(tmp_path, subtests):
    pytest.importorskip("stable_baselines3", reason="the experiment needs the sb3 extra")
    tables = runner.reproduce("teacher", tmp_path, quick=True, workers=1)
    assert [len(table.rows) for table in tables] == [2, 6, 4]
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["teacher-rl.png", "teacher-rollouts.png"]
    with open(tmp_path / "results.csv", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["task"] == "Platformer"]
    first, last = ({row["method"]: row for row in order} for order in (rows[::-1], rows))
    scores = {method: float(row["score"]) for method, row in last.items()}
    bar = float(last["LOLS"]["bar"])
    for method in ("AggreVaTe", "LOLS"):
        with subtests.test(method):
            assert scores[method] > bar
    with subtests.test("DAgger"):  # it drives the second of its two rounds, but only ever copies the teacher
        assert float(last["DAgger"]["expert_share"]) == pytest.approx(0.5, abs=0.01) and scores["DAgger"] < bar
    for method in ("DAgger, then fine_tune", "PPO from scratch"):
        with subtests.test(method):
            assert scores[method] > float(first[method]["score"])
    assert int(last["AggreVaTe"]["queries"]) > int(last["LOLS"]["queries"]) > int(last["DAgger"]["queries"])


def test_the_rl_table_counts_from_the_right_places():
    job = {"task": "Kart", "ppo": "defaults", "seed": 0, "budget": 30, "limit": 200, "random": -100, "bar": 110}
    runs = {"DAgger, then fine_tune": [(10, 100), (20, 80), (30, 105), (40, 120)], "PPO from scratch": [(0, -100)]}
    records = [job | {"method": method, "steps": x, "score": y} for method, run in runs.items() for x, y in run]
    cloned, scratch = teacher._rl_rows(records)
    assert cloned[3:] == ["10.0%", "105", "1 of 1", "40", "0.20"]
    assert scratch[3:] == ["", "-100", "0 of 1", "200", ""]
