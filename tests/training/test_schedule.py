"""The schedule that we choose when the user names no size, and what we say of sizes that cannot work."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier

from imitation_envs import Dataset, algorithms
from imitation_envs.experts import Expert, batched
from imitation_envs.wrappers import DAggerWrapper, Intervention, Novelty, VectorDAggerWrapper
from toys import KINDS, Clock, Counting, uneven, wrap

QUIET = {"eval_episodes": 0, "seed": 0}
ALGORITHMS = [name for name in algorithms.__all__ if name != "fine_tune"]


def timed_clock(length):
    return gym.wrappers.TimeLimit(Clock(None), length)


class Pit(gym.Env):
    """Five steps along a path, and then a pit that no action leaves."""

    observation_space = gym.spaces.Discrete(6)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return min(self.time, 5), 0.0, False, self.time == 100, {}


class Corridor(Pit):
    """Each of 30 cells has one action that leads on. The other stays."""

    observation_space = gym.spaces.Discrete(30)

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.time += 1
        self.cell += action == (self.cell % 3 == 0)
        return int(min(self.cell, 29)), 0.0, self.cell == 30, self.time == 500, {}


def test_rounds_start_small_and_grow_to_ten_thousand_labels():
    env = VectorDAggerWrapper(gym.make_vec("imitation_envs/Tightrope-v0", 16, horizon=20))
    run = env.learn(Ridge(), **QUIET)
    sizes = np.diff([record["labels"] for record in run.history], prepend=0)
    assert len(env.dataset) == 10_000 and sizes[0] < 250 and sizes[1] < 100 and sizes.max() > 1000
    assert [record["beta"] for record in run.history[:2]] == [1, 0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("budget", [1, 7, 300])
def test_all_of_a_budget_is_spent_and_the_learner_drives_for_half(kind, budget):
    env = wrap(kind, uneven(), expert := Counting())
    env.learn(DecisionTreeClassifier(), max_labels=budget, **QUIET)
    env.close()
    assert expert.calls == len(env.dataset) == budget
    assert np.count_nonzero(~env.dataset.expert_acted) >= budget // 2 - 2


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_algorithm_spends_its_budget_and_reaches_the_late_steps_on_a_wide_batch(name):
    env = VectorDAggerWrapper(gym.make_vec("imitation_envs/Tightrope-v0", 128, horizon=20))
    short = {"rollout_horizon": 2} if name in ("aggrevate", "lols") else {}
    getattr(algorithms, name)(env, Ridge(), max_labels=200, **short, **QUIET)
    labelled_steps = np.concatenate([np.flatnonzero(episode.labelled) for episode in env.dataset.episodes])
    assert len(env.dataset) == 200 and labelled_steps.max() >= 18


def test_thinning_leaves_out_no_step_of_a_period():
    env = DAggerWrapper(timed_clock(8), lambda obs: 0)
    env.learn(Ridge(), max_labels=600, **QUIET)
    driven = env.dataset.observations[~env.dataset.expert_acted]
    assert set(driven[:, 0]) == set(range(8)) and env.dataset.steps.size > 1200


@pytest.mark.parametrize("kind", ["single", "next_step"])
def test_the_expert_shows_one_whole_episode_if_its_own_round_was_too_short(kind):
    env = wrap(kind, [lambda: timed_clock(210)] * 2, lambda obs: 1)
    run = env.learn(Ridge(), max_labels=3000, **QUIET)
    assert np.isnan(run.history[0]["expert_return"]) and run.history[-1]["expert_return"] == 210
    assert len(env.dataset) == 3000 and 410 <= np.count_nonzero(env.dataset.expert_acted) <= 620


def test_an_expert_with_a_memory_is_asked_at_every_step():
    class Tally(Expert):
        def reset(self, env):
            self.asked = 0

        def act(self, obs, env):
            self.asked += 1
            return self.asked % 2

    env = DAggerWrapper(Clock(), Tally())
    env.learn(Ridge(), max_labels=60, **QUIET)
    assert np.array_equal(env.dataset.expert_actions, (env.dataset.observations[:, 0] + 1) % 2)


def test_a_state_that_cannot_be_left_does_not_take_the_budget():
    env = DAggerWrapper(Pit(), lambda obs: 0)
    env.learn(Ridge(), max_labels=200, **QUIET)
    later = env.dataset.observations[env.dataset.rounds > 0]
    assert len(env.dataset) == 200 and np.mean(later == 5) < 0.7  # it is 95% of the steps


def test_the_expert_frees_a_stuck_learner_unless_beta_is_0():
    env = DAggerWrapper(Corridor(), lambda cell: int(cell % 3 == 0))
    env.learn(DecisionTreeClassifier(max_depth=1), max_labels=400, **QUIET)
    assert np.bincount(env.dataset.observations).max() < 30 and env.dataset.episodes[-2].terminated
    env = DAggerWrapper(Corridor(), lambda cell: int(cell % 3 == 0))
    env.learn(DecisionTreeClassifier(), max_labels=40, beta=0, **QUIET)
    assert not env.dataset.expert_acted.any()


def test_a_query_rule_gets_the_whole_budget_and_a_silent_expert_ends_the_run():
    env = DAggerWrapper(gym.make("CartPole-v1"), lambda obs: int(obs[2] > 0), query=Novelty(0.2))
    env.learn(Ridge(), max_labels=120, **QUIET)
    assert len(env.dataset) == 120
    env = DAggerWrapper(Clock(), Counting(lambda obs: None), query=Intervention())
    with pytest.raises(ValueError, match="without a label"):
        env.learn(Ridge(), max_labels=5, **QUIET)


@pytest.mark.parametrize("named, wanted", [({"rounds": 2}, [1000, 2000]), ({"steps_per_round": 7}, range(7, 71, 7))])
def test_naming_one_size_gives_even_rounds_with_every_step_labelled(named, wanted):
    run = DAggerWrapper(Clock(), lambda obs: 0).learn(Ridge(), **named, **QUIET)
    assert [record["labels"] for record in run.history] == [record["steps"] for record in run.history] == list(wanted)


@pytest.mark.parametrize("algorithm", [algorithms.dagger, algorithms.aggrevate])
@pytest.mark.parametrize("beta", [0.5, 0])
def test_the_wrappers_beta_is_the_default(algorithm, beta):
    env = DAggerWrapper(Clock(), lambda obs: 0, beta=beta)
    assert [record["beta"] for record in algorithm(env, Ridge(), rounds=2, steps_per_round=5).history] == [beta] * 2
    assert algorithm(env, Ridge(), beta=1, rounds=1, steps_per_round=5).history[0]["beta"] == 1


def test_sizes_that_cannot_work_are_pointed_out_once():
    env = VectorDAggerWrapper(gym.make_vec("CartPole-v1", 256), batched(lambda obs: obs[:, 2] > 0))
    with pytest.warns(UserWarning, match="no episode ended: 1,024 steps on 256 envs are only 4 for each") as heard:
        env.learn(Ridge(), rounds=4, steps_per_round=256, **QUIET)
    assert len(heard) == 1
    with pytest.warns(UserWarning, match="the learner never drove"):
        DAggerWrapper(Clock(), lambda obs: 0).learn(Ridge(), steps_per_round=50, max_labels=50, **QUIET)
    with warnings.catch_warnings(action="error"):
        DAggerWrapper(timed_clock(50), lambda obs: 0).learn(Ridge(), rounds=2, steps_per_round=10, **QUIET)


def test_recordings_need_no_expert_and_their_fit_has_a_record(tmp_path):
    def wrapped(expert=None):
        return DAggerWrapper(Clock(), expert, dataset=Dataset.from_arrays([[0, 0], [1, 0], [1, 0]], [1, 1, 0]))

    seen = []
    run = wrapped().learn(DecisionTreeClassifier(), callback=lambda run: seen.append(dict(run.history[-1])))
    assert [(record["labels"], record["loss"], record["mean_return"]) for record in seen] == [(3, 1 / 3, 1)]
    assert len(run.history) == 1
    with pytest.raises(ValueError, match="pass expert="):
        wrapped().learn(Ridge(), rounds=1)
    for rounds, labels in [(0, [3]), (2, [8, 13])]:
        run = wrapped(Counting()).learn(Ridge(), rounds=rounds, steps_per_round=5, checkpoint=tmp_path)
        assert [record["labels"] for record in run.history] == labels


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("expert, sizes", [(None, {}), (lambda obs: 0, {"rounds": 0})])
def test_every_algorithm_fits_recordings_alone(name, expert, sizes):
    env = DAggerWrapper(timed_clock(5), expert, dataset=Dataset.from_arrays([[0, 0], [1, 0]], [1, 1]))
    run = getattr(algorithms, name)(env, DecisionTreeClassifier(), eval_episodes=1, **sizes)
    assert [(record["labels"], record["mean_return"]) for record in run.history] == [(2, 5)]


def test_recordings_that_have_grown_are_fitted_again_in_the_same_folder(tmp_path):
    first, more = Dataset.from_arrays([[0, 0]], [0]), Dataset.from_arrays([[1, 0]], [1])
    for dataset, wanted in [(first, 0), (first + more, 1)]:
        run = DAggerWrapper(Clock(), dataset=dataset).learn(DecisionTreeClassifier(), checkpoint=tmp_path)
        assert run.policy([1, 0]) == wanted


def test_a_few_short_episodes_or_a_budget_do_not_hide_that_the_batch_is_too_wide():
    makers = [lambda: gym.wrappers.TimeLimit(Clock(2), 30)] + [lambda: timed_clock(30)] * 7
    with pytest.warns(UserWarning, match="few episodes ended: 48 steps on 8 envs"):
        wrap("same_step", makers, lambda obs: 0).learn(Ridge(), steps_per_round=16, max_labels=45, **QUIET)


@pytest.mark.parametrize(
    "keywords, cause", [({"eval_episodes": "all"}, "fixed set"), ({"eval_env": "CartPole-v1"}, "eval_env must be")]
)
def test_a_validation_that_cannot_work_is_refused_before_any_label(keywords, cause):
    env = DAggerWrapper(Clock(), lambda obs: 0)
    with pytest.raises((TypeError, ValueError), match=cause):
        env.learn(Ridge(), **keywords)
    assert len(env.dataset) == 0


@pytest.mark.parametrize("algorithm", [algorithms.dagger, algorithms.smile])
def test_a_checkpoints_budget_may_be_raised_again_and_again(algorithm, tmp_path):
    for budget in range(20, 70, 10):
        env = DAggerWrapper(Clock(), lambda obs: 0)
        algorithm(env, Ridge(), max_labels=budget, checkpoint=tmp_path, **QUIET)
        assert len(env.dataset) == budget
