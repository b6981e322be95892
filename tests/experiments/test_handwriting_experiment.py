import csv
import itertools

import gymnasium as gym
import numpy as np
import pytest
from sklearn.multiclass import OneVsOneClassifier
from sklearn.svm import LinearSVC

from imitation_envs import Dataset
from imitation_envs.data.examples import Examples
from imitation_envs.envs.handwriting.writers import simulate
from imitation_envs.experiments import handwriting, runner
from imitation_envs.experiments.all_pairs import AllPairsSVM
from imitation_envs.wrappers import VectorDAggerWrapper


def examples(images, letters):
    env = VectorDAggerWrapper(
        gym.make_vec("imitation_envs/Handwriting-v0", history=0), dataset=Dataset.from_arrays(images, letters)
    )
    return Examples(env.dataset)


@pytest.mark.parametrize(("c", "copies", "labels_per_round", "same_c"), [(1, 1, 10**6, 1), (0.1, 4, 600, 0.2)])
def test_the_svm_is_scikit_learns_with_repeated_labels_sharing_a_rounds_weight(c, copies, labels_per_round, same_c):
    train, test = simulate("train"), simulate("test")
    rows = np.flatnonzero(np.isin(train.letters, [0, 4, 13, 14, 20]))[:300]
    images, letters, centre = train.images[rows], train.letters[rows], train.images[rows].mean(axis=0)
    ours = AllPairsSVM(c, labels_per_round).fit(
        examples(np.tile(images, (copies, 1)), np.tile(letters, copies)), seed=0
    )
    theirs = OneVsOneClassifier(LinearSVC(C=same_c, random_state=0)).fit(images - centre, letters)
    for weights, pair in zip(ours.weights, theirs.estimators_, strict=True):
        assert np.linalg.norm(weights[:128] + pair.coef_[0]) < 0.1 * np.linalg.norm(pair.coef_)
    unseen = test.images[np.isin(test.letters, letters)]
    assert np.mean(ours.act(unseen) == theirs.predict(unseen - centre)) > 0.98


def test_the_svm_names_the_only_letter_that_it_has_seen():
    images = simulate("test").images[:5]
    assert AllPairsSVM(1, 5).fit(examples(images, np.full(5, 7)), seed=0).act(images).tolist() == [7] * 5


def test_without_the_ocr_file_it_says_what_is_missing_and_offers_the_simulated_set(tmp_path, monkeypatch):
    monkeypatch.setenv("IMITATION_ENVS_DATA", str(tmp_path))
    with pytest.raises(OSError, match=r"(?s)letter\.data\.gz.*imitation_envs/Handwriting-v0.*--simulated"):
        runner.reproduce("handwriting", tmp_path, quick=True, workers=1)


def test_the_quick_run_labels_each_letter_once_a_round_and_chooses_on_validation(tmp_path, subtests):
    main, _ = runner.reproduce("handwriting", tmp_path, quick=True, workers=1, simulated=True)
    assert "simulated" in main.title and "paper" not in main.header
    assert (tmp_path / "handwriting-accuracy.png").read_bytes().startswith(b"\x89PNG")
    accuracy = {row[0]: float(row[1]) for row in main.rows}
    assert len(accuracy) == 6 and min(accuracy.values()) > 70

    letters = len(simulate("train").letters)
    with open(tmp_path / "results.csv", encoding="utf-8") as file:
        jobs = [list(job) for _, job in itertools.groupby(csv.DictReader(file), lambda row: (row["method"], row["c"]))]
    assert len(jobs) == 9
    for job in jobs:
        method = job[0]["method"]
        best = max(job[::-1], key=lambda row: float(row["validation"])) if method == "DAgger" else job[-1]
        with subtests.test(method):
            assert method == "Forward training" or int(job[-1]["labels"]) == letters * len(job)
            assert [row for row in job if row["returned"] == "True"] == [best]
            # Where the learner drives, it is shown what to read after its own mistakes.
            assert (float(job[-1]["misread"]) > 0.1) == (method in ("SMILe", "SEARN", "DAgger"))
            if method == "Forward training":  # with a policy for each place in a word, each has too few labels
                assert accuracy[method] < accuracy["Cloning"] - 2


def test_the_report_chooses_c_on_validation_even_where_the_test_disagrees(tmp_path):
    records = [
        {"env_id": "imitation_envs/HandwritingOCR-v0", "fold": fold, "method": method, "round": 2, "returned": True}
        | {"c": c, "validation": validation, "test": test + fold + gain}
        for fold in (0, 1)
        for method, gain in (("Cloning", 0), ("DAgger", 2))
        for c, validation, test in ((1, 70, 90), (0.1, 71, 60))
    ]
    main, tuned = handwriting.report(records, tmp_path)
    assert main.rows[1] == ["DAgger", "92.50 ± 6.35", "2.00 ± 0.00", "85.5"]
    assert tuned.rows[1] == ["DAgger", "62.50 ± 6.35", "2.00 ± 0.00", "0.1 (2)"]
