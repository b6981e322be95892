"""The quick versions of the paper's experiments, and the runner and reports that they share."""

import csv
import importlib
import math

import matplotlib.image
import pytest

from imitation_envs.experiments import horizon, report, rivals, runner


def reproduce(name, folder, plot, **keywords):
    """The tables and the raw records, having checked that everything was written."""
    tables = runner.reproduce(name, folder, quick=True, workers=1, **keywords)
    assert matplotlib.image.imread(folder / plot).std() > 0.05
    assert all(table.markdown() in (folder / "results.md").read_text(encoding="utf-8") for table in tables)
    assert all(len(row) == len(table.header) for table in tables for row in table.rows)
    with open(folder / "results.csv", encoding="utf-8") as file:
        return tables, list(csv.DictReader(file))


def by_method(records, column):
    groups = report.grouped(records, "method")
    return {method: [float(one[column]) for one in group if one[column]] for method, group in groups.items()}


def test_cloning_costs_the_square_of_the_horizon_and_a_stopped_run_goes_on(tmp_path):
    tables, records = reproduce("horizon", tmp_path, "horizon-cost.png")
    slopes = {method: float(slope) for method, _, slope, _ in tables[0].rows}
    assert slopes["Cloning"] >= 1.7 and 0.8 < slopes["DAgger"] <= 1.2 and 0.8 < slopes["Forward training"] <= 1.2
    assert all(0 < float(record["extra_cost"]) < float(record["bound"]) for record in records)
    assert list(by_method(records, "labels").values()) == [[512 * 4, 512 * 16, 512 * 64]] * 3

    next((tmp_path / "jobs").iterdir()).unlink()
    progress = []
    again = reproduce("horizon", tmp_path, "horizon-cost.png", on_progress=lambda *counts: progress.append(counts))
    assert progress == [(8, 9), (9, 9)] and again == (tables, records)


def test_on_the_kart_dagger_stops_falling_and_cloning_does_not(tmp_path):
    _, records = reproduce("kart", tmp_path, "kart-falls.png")
    assert by_method(records, "labels") == {method: [1000, 2000, 3000, 4000] for method in rivals.MAIN}
    falls = by_method(records, "falls_per_lap")
    assert falls["DAgger"][-1] == 0 and min(falls["Cloning"]) >= 1
    assert by_method(records, "returned_falls")["DAgger"] == [0] == by_method(records, "expert_falls")["DAgger"]


def test_on_the_platformer_every_method_learns_from_equal_labels(tmp_path):
    _, records = reproduce("platformer", tmp_path, "platformer-progress.png")
    labels, progress = by_method(records, "labels"), by_method(records, "returned_progress")
    assert list(labels) == rivals.MAIN and all(6000 <= counts[-1] < 6025 for counts in labels.values())
    assert all(0.15 < share < 1 for (share,) in progress.values())


@pytest.mark.parametrize("name", ["kart", "platformer"])
def test_a_full_experiment_has_every_baseline_and_sweep_on_the_same_terms(name):
    groups = report.grouped(importlib.import_module(f"imitation_envs.experiments.{name}").jobs(False), "method")
    terms = [[job | {"method": None} for job in group] for group in groups.values()]
    assert list(groups) == list(rivals.METHODS) and len(terms[0]) >= 3 and all(one == terms[0] for one in terms)


def test_the_full_horizons_span_at_least_a_factor_of_16():
    horizons = [job["horizon"] for job in horizon.jobs(False)]
    assert max(horizons) >= 16 * min(horizons)


def test_intervals_are_students():
    assert report.plus_minus([1, 2, 3]) == f"2.00 ± {4.303 / math.sqrt(3):.2f}"
    assert report.plus_minus([1234.5], 1) == "1,234.5"
    _, (axes,) = report.panels()
    records = [{"round": n, "x": 10 * n, "y": n + seed} for seed in (1, 2, 3) for n in (1, 0)]
    report.curve(axes, records, "x", "y", "name")
    assert axes.lines[0].get_xydata().tolist() == [[0, 2], [10, 3]]
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(3 + 2.484, abs=0.001)
