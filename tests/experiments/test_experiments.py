"""The quick versions of the paper's experiments. Each method is held to something that cloning would not show."""

import csv

import matplotlib.image
import pytest

from imitation_envs.comparison.report import grouped
from imitation_envs.experiments import rivals, runner


def reproduce(name, folder, plot, **keywords):
    """The tables and the raw records, having checked that everything was written."""
    tables = runner.reproduce(name, folder, quick=True, workers=1, **keywords)
    assert matplotlib.image.imread(folder / plot).std() > 0.05
    assert all(table.markdown() in (folder / "results.md").read_text(encoding="utf-8") for table in tables)
    assert all(len(row) == len(table.header) for table in tables for row in table.rows)
    with open(folder / "results.csv", encoding="utf-8") as file:
        return tables, list(csv.DictReader(file))


def by_method(records, column, key="algorithm"):
    groups = grouped(records, key)
    return {method: [float(one[column]) for one in group if one[column]] for method, group in groups.items()}


def test_cloning_costs_the_square_of_the_horizon_and_a_stopped_run_goes_on(tmp_path, subtests):
    tables, records = reproduce("horizon", tmp_path, "horizon-cost.png")
    slopes = {method: float(slope) for method, _, slope, _ in tables[0].rows}
    assert slopes["Cloning"] >= 1.7
    for method in ("DAgger", "Forward training"):
        with subtests.test(method):
            assert 0.8 < slopes[method] <= 1.2
    assert all(0 < float(record["extra_cost"]) < float(record["bound"]) for record in records)
    assert list(by_method(records, "labels", "method").values()) == [[512 * 4, 512 * 16, 512 * 64]] * 3

    next((tmp_path / "jobs").iterdir()).unlink()
    progress = []
    again = reproduce("horizon", tmp_path, "horizon-cost.png", on_progress=lambda *counts: progress.append(counts))
    assert progress == [(8, 9), (9, 9)] and again == (tables, records)


def test_on_the_kart_dagger_stops_falling_and_cloning_does_not(tmp_path, subtests):
    _, records = reproduce("kart", tmp_path, "kart-falls.png")
    narrow, wide = grouped(records, "start").values()
    assert by_method(narrow, "labels") == {method: [1000, 2000, 3000, 4000] for method in rivals.MAIN}
    assert by_method(narrow, "expert_test_falls")["DAgger"] == [0] * 4
    falls, wide_falls = by_method(narrow, "final_falls"), by_method(wide, "final_falls")
    assert falls["Cloning"][0] >= 3 and 1 <= wide_falls["Cloning"][0] < falls["Cloning"][0]
    for method in ("DAgger", "Backplay"):
        with subtests.test(method):
            assert falls[method] == [0]
    with subtests.test("DAgger from the wide start"):
        assert wide_falls["DAgger"] == [0]
    with subtests.test("SEARN"):
        assert falls["SEARN, α = 0.4"] < falls["Cloning"]
    with subtests.test("SMILe"):  # four rounds are too few for it to gain
        assert by_method(narrow, "beta")["SMILe, α = 0.1"] == pytest.approx([1, 0.9, 0.81, 0.729])


def test_on_the_platformer_dagger_gets_further_than_cloning_on_equal_labels(tmp_path, subtests):
    _, records = reproduce("platformer", tmp_path, "platformer-progress.png")
    labels = by_method(records, "labels")
    assert list(labels) == list(rivals.MAIN) and all(6000 <= counts[-1] < 6025 for counts in labels.values())
    progress = {method: share for method, (share,) in by_method(records, "final_progress").items()}
    for method in ("DAgger", "Backplay"):
        with subtests.test(method):
            assert progress[method] > progress["Cloning"] + 0.05
    for method, alpha in (("SMILe, α = 0.1", 0.1), ("SEARN, α = 0.4", 0.4)):
        with subtests.test(method):  # each member of a mixture has only one round's labels, so it trails cloning
            assert 0.35 < progress[method] < progress["Cloning"]
            assert by_method(records, "beta")[method] == pytest.approx([1, 1 - alpha, (1 - alpha) ** 2])
