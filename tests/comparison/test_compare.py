"""`compare`: equal terms, the right table, and a stopped comparison that goes on."""

import csv
import subprocess
import sys
import threading
import warnings
from functools import partial

import gymnasium as gym
import matplotlib.image
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from imitation_envs import Comparison, Dataset, algorithms, compare, evaluate
from imitation_envs.comparison import report
from imitation_envs.experts import make_expert, privileged
from imitation_envs.wrappers import DAggerWrapper, VectorDAggerWrapper

TIGHTROPE = "imitation_envs/Tightrope-v0"
SMALL = {"seeds": 2, "rounds": 2, "steps_per_round": 20, "eval_episodes": 0, "episodes": 2, "workers": 1}
TREE = DecisionTreeClassifier()


class Coin(gym.Env):
    """Ten draws; the reward is `prize` for naming each one's sign. It notes its seeds in a file, if given one."""

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, prize=1.0, log=None):
        self.prize, self.log = prize, log

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.log:
            with open(self.log, "a") as file:
                print(seed, file=file)
        self.steps = 0
        return self.draw(), {}

    def draw(self):
        self.obs = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.obs

    def step(self, action):
        self.steps += 1
        reward = self.prize * (action == sign(self.obs))
        return self.draw(), float(reward), False, self.steps == 10, {}


def sign(obs):
    return int(obs[0] > 0)


def without_times(comparison):
    return repr([record | {"seconds": 0} for record in comparison.records])


def test_dagger_beats_cloning_and_each_figure_is_that_of_a_run_by_hand():
    make_env = partial(gym.make_vec, TIGHTROPE, 20)
    sizes = {"rounds": 3, "steps_per_round": 2000}
    result = compare(make_env, None, LogisticRegression(), seeds=[3, 5, 8], episodes=100, workers=1, **sizes)
    cloning, dagger, expert = result.table().rows
    assert [row[:2] for row in (cloning, dagger, expert)] == [
        ["behavior_cloning", "6,000"],
        ["dagger", "6,000"],
        ["the expert", ""],
    ]
    gain, margin = map(float, dagger[4].split(" ± "))
    assert gain - margin > 5 and expert[2] == "0.00 ± 0.00"

    env = VectorDAggerWrapper(make_env())
    run = algorithms.dagger(env, LogisticRegression(), seed=8, **sizes)
    by_hand = evaluate(run.policy, env, episodes=100, seed=2**31 + 800)
    last = result.records[-1]
    assert (last["algorithm"], last["seed"], last["round"]) == ("dagger", 8, 2)
    assert (last["final_return"], last["final_slips"]) == (by_hand.mean_return, by_hand.metrics["slips"])
    assert all("test_return" in record for record in result.records)


def test_every_algorithm_gets_the_same_labels():
    names = ["behavior_cloning", "dagger", "dart", "smile", "searn", "backplay", "forward_training"]
    make_env = partial(gym.make_vec, TIGHTROPE, 3, horizon=10)
    result = compare(make_env, None, TREE, algorithms=names, seeds=1, max_labels=500, curves=False, workers=1)
    assert [record["labels"] for record in result.final_records()] == [500] * len(names)


def test_every_algorithm_and_the_expert_play_the_same_new_episodes(tmp_path):
    compare(partial(Coin, log=tmp_path / "seeds"), sign, TREE, curves=False, **SMALL)
    seeds = [int(line) for line in (tmp_path / "seeds").read_text().split() if line != "None"]
    tests = [seed - 2**31 for seed in seeds if seed >= 2**31]
    assert tests == [0, 1] * 5 + [2, 3] * 5  # the last and the returned policy of two algorithms, and the expert


def test_workers_give_the_same_records_and_the_users_objects_stay_as_they_were():
    recordings = Dataset.from_arrays(np.float32([[-0.5], [0.5]]), [0, 1])

    def make_env():
        return DAggerWrapper(Coin(), sign, dataset=recordings)

    here, there = (compare(make_env, learner=TREE, **SMALL | {"workers": workers}) for workers in (1, 2))
    assert without_times(here) == without_times(there)
    assert [record["labels"] for record in here.final_records()] == [42] * 4
    assert len(recordings) == 2 and not hasattr(TREE, "tree_")


def test_an_env_that_a_script_registers_reaches_the_workers(tmp_path):
    script = """
import gymnasium as gym, imitation_envs
from gymnasium.envs.classic_control import CartPoleEnv
from sklearn.tree import DecisionTreeClassifier
class Mine(CartPoleEnv):
    pass
gym.register("Mine-v0", "__main__:Mine", max_episode_steps=5)
print(imitation_envs.compare("Mine-v0", lambda obs: 0, DecisionTreeClassifier(), seeds=1, max_labels=20, workers=2))
"""
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].split()[:3] == ["the", "expert", "5.000"], done.stderr


def test_an_expert_that_cannot_be_pickled_runs_here():
    lock = threading.Lock()

    def expert(obs):
        with lock:
            return sign(obs)

    assert compare(Coin, expert, TREE, **SMALL | {"workers": None}).records[0]["expert_test_return"] == 10
    with pytest.raises(ValueError, match="workers=1"):
        compare(Coin, expert, TREE, **SMALL | {"workers": 2})
    shared = DAggerWrapper(Coin(), expert)
    with pytest.raises(ValueError, match="new env and dataset"):
        compare(lambda: shared, learner=TREE, **SMALL)


def test_a_stopped_comparison_goes_on_and_more_seeds_extend_it(tmp_path):
    def stop(done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(Coin, sign, TREE, checkpoint=tmp_path, progress=stop, **SMALL)
    told = []
    again = compare(Coin, sign, TREE, checkpoint=tmp_path, progress=lambda *counts: told.append(counts), **SMALL)
    assert told == [(done, 6) for done in range(2, 7)]
    assert without_times(again) == without_times(compare(Coin, sign, TREE, **SMALL))
    told.clear()
    compare(Coin, sign, TREE, checkpoint=tmp_path, progress=lambda *counts: told.append(counts), **SMALL | {"seeds": 3})
    assert told[0] == (6, 9)


@pytest.mark.parametrize(
    "change",
    [
        {"make_env": partial(Coin, prize=2.0)},
        {"expert": lambda obs: 1 - sign(obs)},
        {"learner": DecisionTreeClassifier(min_samples_split=100)},
        {"algorithms": {"dagger": partial(algorithms.dagger, beta=0.5)}},
        {"make_env": lambda: DAggerWrapper(Coin(), lambda obs: 0), "expert": None},
        {"make_env": lambda: DAggerWrapper(Coin(), sign, learner_obs=np.abs), "expert": None},
        {"make_env": lambda: DAggerWrapper(Coin(), sign, dataset=Dataset.from_arrays([[0.5]], [0])), "expert": None},
        {"curves": False},
        {"max_labels": 30},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_folder_never_gives_the_results_of_other_settings(change, tmp_path):
    settings = SMALL | {"make_env": Coin, "expert": sign, "learner": TREE, "algorithms": "dagger", "seeds": 1}
    before = compare(**settings, checkpoint=tmp_path)
    after = compare(**settings | change, checkpoint=tmp_path)
    assert without_times(after) == without_times(compare(**settings | change))
    assert without_times(after) != without_times(before)


def test_experts_that_differ_in_a_setting_or_have_no_source_are_told_apart(tmp_path):
    env = gym.make(TIGHTROPE)
    experts = [make_expert(env), make_expert(env, skill=0.5), eval("lambda obs: 0"), eval("lambda obs: 1")]
    for expert in experts:
        compare(TIGHTROPE, expert, TREE, algorithms="dagger", checkpoint=tmp_path, **SMALL | {"seeds": 1})
    assert len(list(tmp_path.glob("jobs/*"))) == 2 * len(experts)  # a run and the expert's test for each


def test_curves_change_no_run():
    settings = SMALL | {"rounds": 6, "steps_per_round": 4, "eval_episodes": 1}  # rounds shorter than an episode
    finals = [compare(Coin, sign, TREE, curves=curves, **settings).final_records() for curves in (True, False)]
    assert without_times(Comparison(finals[0])) == without_times(Comparison(finals[1]))


def test_the_learner_and_the_expert_each_get_their_own_view():
    def make_env():
        return DAggerWrapper(Coin(), lambda obs: 1 - sign(obs), learner_obs=lambda obs: obs * 2, expert_obs=np.negative)

    last = compare(make_env, learner=TREE, **SMALL).records[-1]
    assert last["expert_test_return"] == 10 and last["final_return"] >= 9


@pytest.mark.filterwarnings("ignore:.*NormalizeObservation")
def test_a_policy_is_tested_with_the_statistics_that_it_was_trained_with():
    def make_env():
        shifted = gym.wrappers.TransformObservation(Coin(), lambda obs: obs + 100, gym.spaces.Box(99, 101, (1,)))
        return gym.wrappers.NormalizeObservation(shifted)

    result = compare(make_env, privileged(lambda env: sign(env.unwrapped.obs)), TREE, **SMALL | {"rounds": 5})
    assert min(record["final_return"] for record in result.final_records()) >= 8


def test_a_warning_comes_once_and_an_error_names_its_run():
    def cautious(obs):
        warnings.warn("careful", RuntimeWarning, stacklevel=1)
        return sign(obs)

    with pytest.warns(RuntimeWarning, match="careful") as caught:
        compare(Coin, cautious, TREE, **SMALL)
    assert sum("careful" in str(warning.message) for warning in caught) == 1
    with pytest.raises(ZeroDivisionError, match="'algorithm': 'behavior_cloning', 'seed': 0"):
        compare(Coin, lambda obs: 1 // 0, TREE, **SMALL)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"make_env": Coin()}, "env of its own"),
        ({"make_env": lambda: 3}, "must return a Gymnasium env"),
        ({"make_env": lambda: DAggerWrapper(Coin(), sign)}, "leave out expert="),
        ({"expert": None}, "no built-in oracle"),
        ({"learner": DecisionTreeClassifier}, "instance"),
        ({"algorithms": ["cloning"]}, "choose from .*behavior_cloning"),
        ({"algorithms": ["dagger", algorithms.dagger]}, "its own title"),
        ({"algorithms": []}, "one or more"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"seed": 1}, "seeds="),
        ({"workers": 0}, "workers must be"),
        ({"episodes": 0}, "episodes must be"),
        ({"round": 2}, "round"),
    ],
)
def test_a_mistake_gets_a_clear_error(mistake, words):
    with pytest.raises((TypeError, ValueError), match=words):
        compare(**SMALL | {"make_env": Coin, "expert": sign, "learner": TREE} | mistake)


def known_comparison(title="b"):
    records = []
    for seed, expert in enumerate([50, 60, 70]):
        for algorithm, score in (("a", 10 + seed), (title, 12 + 2 * seed)):
            shared = {"algorithm": algorithm, "seed": seed, "expert_test_return": expert}
            records.append(shared | {"round": 0, "labels": 100, "test_return": seed})
            records.append(shared | {"round": 1, "labels": 200, "test_return": score - 1, "final_return": score})
    return Comparison(records)


def test_the_table_has_students_intervals_ranges_and_gains_seed_by_seed():
    assert str(known_comparison()).splitlines() == [
        "Test return over 3 seeds, ± 95%",
        "algorithm   labels  return         range           gain over a",
        "----------  ------  -------------  --------------  -------------",
        "a           200     11.00 ± 2.48   10.00 to 12.00",
        "b           200     14.00 ± 4.97   12.00 to 16.00  3.00 ± 2.48",
        "the expert          60.00 ± 24.84  50.00 to 70.00  49.00 ± 22.36",
    ]
    assert report.plus_minus([1234.5], 1) == "1,234.5"
    with pytest.raises(ValueError, match="metric must be one of return, not 'falls'"):
        known_comparison().table("falls")


def test_the_plot_has_each_mean_its_band_and_the_experts_line(tmp_path):
    (axes,) = known_comparison().plot(tmp_path / "plot.png").axes
    first, second, expert = axes.lines
    assert first.get_xydata().tolist() == [[100, 1], [200, 10]] and second.get_ydata().tolist() == [1, 13]
    assert list(expert.get_ydata()) == [60, 60]
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(10 + 2.484, abs=0.001)
    assert [text.get_text() for text in axes.figure.legends[0].texts] == ["a", "b", "the expert"]


def test_a_title_stays_text_in_every_saved_file(tmp_path):
    title = r"=1+1 | <b> [x](y) $\nonsense$"
    known_comparison(title).save(tmp_path / "new")
    with open(tmp_path / "new/results.csv", encoding="utf-8") as file:
        assert {row["algorithm"] for row in csv.DictReader(file)} == {"a", "'" + title}
    assert r"| =1+1 \| \<b> \[x](y) $\\nonsense$ |" in (tmp_path / "new/results.md").read_text("utf-8")
    assert matplotlib.image.imread(tmp_path / "new/returns.png").std() > 0.05
