"""Query rules and DART in whole runs: resumed, spread over workers, and in the experiment."""

import csv

import gymnasium as gym
import numpy as np
import pytest
from sklearn.linear_model import Ridge

from imitation_envs import Dataset
from imitation_envs.algorithms import dagger, dart
from imitation_envs.experiments import queries, runner
from imitation_envs.training import collector
from imitation_envs.wrappers import DAggerWrapper, Novelty, Uncertainty, VectorDAggerWrapper

OPTIONS = {"rounds": 3, "steps_per_round": 400, "seed": 0, "eval_episodes": 0}
SETUPS = {
    "uncertainty": (dagger, lambda: Uncertainty(0.2, takeover=True)),
    "novelty": (dagger, lambda: Novelty(0.2, reuse_within=0.05)),
    "dart": (dart, lambda: None),
}


def karts(query):
    return VectorDAggerWrapper(gym.make_vec("imitation_envs/KartRacing-v0", 4, track="random"), query=query)


def rows(env):
    env.dataset.flush()
    return env.dataset.joined()


@pytest.mark.parametrize(("algorithm", "query"), SETUPS.values(), ids=SETUPS)
def test_a_run_stopped_within_a_round_ends_as_an_unbroken_one(algorithm, query, tmp_path, monkeypatch):
    whole, broken, resumed = karts(query()), karts(query()), karts(query())
    algorithm(whole, Ridge(), **OPTIONS)

    def play_until_midway(step, *arguments):
        if step.round == 1 and broken.labeller.adapter.steps.max() >= 150:
            raise KeyboardInterrupt
        return play(step, *arguments)

    play, broken.labeller.play = broken.labeller.play, play_until_midway
    monkeypatch.setattr(collector, "PAUSE_BYTES", 8000)  # it pauses, and so saves, by the step and not by the clock
    with pytest.raises(KeyboardInterrupt):
        algorithm(broken, Ridge(), checkpoint=tmp_path, **OPTIONS)
    algorithm(resumed, Ridge(), checkpoint=tmp_path, **OPTIONS)
    for name in set(rows(whole)) - {"lane"}:
        np.testing.assert_array_equal(rows(resumed)[name], rows(whole)[name], name)


def test_workers_ask_by_the_latest_policy_and_keep_the_rate_and_the_budget():
    env = VectorDAggerWrapper(gym.make_vec("CartPole-v1", 4), lambda obs: int(obs[3] > 0), query=Uncertainty(0.2))
    env.learn(Ridge(), workers=2, max_labels=1300, **OPTIONS | {"steps_per_round": 1000})
    steps = rows(env)
    asked, later = steps["expert_queried"], env.dataset.rounds == 1
    assert asked.sum() == 1300 and asked[steps["round"] == 1].mean() == pytest.approx(0.2, abs=0.05)
    spins = abs(env.dataset.observations[:, 3])
    assert np.median(spins[later]) < np.median(spins[env.dataset.rounds == 0]) / 2


def test_workers_know_which_states_have_labels():
    known = Dataset.from_arrays(np.arange(1, 16), np.ones(15, int))  # every cell but the first
    env = DAggerWrapper(gym.make("FrozenLake-v1"), lambda obs: 1, query=Novelty(1, reuse_within=0), dataset=known)
    run = env.learn(Ridge(), workers=2, **OPTIONS)
    assert run.history[-1]["queries"] == 2 and len(env.dataset) == 15 + 1200  # each worker asks once


def test_the_quick_experiment_starts_every_method_alike_and_uncertainty_beats_chance(tmp_path):
    pytest.importorskip("stable_baselines3")
    tables = runner.reproduce("queries", tmp_path, quick=True, workers=1)
    assert [len(table.rows) for table in tables] == [5] * 3 and (tmp_path / "queries-labels.png").exists()
    records = list(csv.DictReader((tmp_path / "results.csv").read_text("utf-8").splitlines()))
    assert len({(one["task"], one["labels"], one["score"]) for one in records if one["round"] == "0"}) == 3
    kart = {one["method"]: float(one["score"]) for one in records if one["task"] == "Kart"}
    assert kart["DAgger"] == 0  # a clone keeps falling
    last = {one["method"]: one for one in records if one["task"] == "Handwriting"}
    assert int(last["Uncertainty"]["labels"]) == pytest.approx(int(last["Random"]["labels"]), rel=0.05)
    assert float(last["Uncertainty"]["score"]) > float(last["Random"]["score"])


def test_the_report_counts_labels_to_the_first_round_that_reaches_daggers_final_score(tmp_path):
    curves = {
        "DAgger": (1000, [0.2, 0.5, 0.9, 0.8]),
        "Uncertainty": (100, [0.2, 0.8, 0.7]),
        "Random": (100, [0.2, 0.7]),
    }
    records = [
        {"task": task, "method": method, "seed": seed, "round": number, "steps": 1000 * (number + 1)}
        | {"labels": labels * (number + 1), "score": 1 - score if task == "Kart" else score}  # fewer falls are better
        for task in ("Kart", "Platformer")
        for method, (labels, scores) in curves.items()
        for seed in range(2)
        for number, score in enumerate(scores)
    ]
    expected = [["3,000", "1.00", "3,000"], ["200", "0.07", "2,000"], ["not reached", "", ""]]
    assert [[row[1:4] for row in table.rows] for table in queries.report(records, tmp_path)] == [expected] * 2
