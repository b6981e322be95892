"""A run tells the truth: which policy it returns, what its records hold, and what it warns of."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

import classic
from cue import Cue, knows_the_cue
from imitation_envs import algorithms
from imitation_envs.learning import Learner
from imitation_envs.wrappers import DAggerWrapper
from toys import KINDS, Clock, Constant, same_data, wrap


class Scripted(Learner):
    def __init__(self, *actions):
        self.actions = iter(actions)

    def fit(self, examples, seed):
        return Constant(next(self.actions))


class Gamble(Clock):
    """Action 0 earns 1. Action 1 earns 2 in a third of the episodes, and else 0."""

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, 2.0 * (self.np_random.random() < 1 / 3) if action else 1.0, *rest


class Glitch(gym.ObservationWrapper):
    def __init__(self, env, value, every):
        super().__init__(env)
        self.value, self.every, self.seen = value, every, 0

    def observation(self, obs):
        self.seen += 1
        return np.float32([obs[0], self.value, *obs[2:]]) if self.seen % self.every == 0 else obs


@pytest.mark.filterwarnings("ignore:the expert does no better")
def test_a_few_lucky_episodes_do_not_choose_the_policy():
    lucky = 0
    for seed in range(12):
        env = DAggerWrapper(Gamble(1), lambda obs: 0)
        run = env.learn(Scripted(1, 0), rounds=2, steps_per_round=2, eval_episodes=3, seed=seed)
        lucky += run.history[0]["mean_return"] > 1
        assert run.policy.action == 0
    assert lucky >= 2


@pytest.mark.filterwarnings("ignore:the expert does no better")
@pytest.mark.parametrize("kind", KINDS)
def test_a_callback_sees_the_final_records_and_changes_no_data(kind):
    def learn(callback):
        env = wrap(kind, [lambda: gym.make("Pendulum-v1", max_episode_steps=25)] * 2, classic.pendulum)
        run = env.learn(Ridge(), rounds=5, steps_per_round=14, beta=0.5, seed=0, callback=callback)
        env.close()
        return env.dataset, run.history

    seen = []
    (watched, history), (plain, _) = learn(lambda run: seen.append(dict(run.history[-1]))), learn(None)
    assert repr(seen) == repr(history) and np.isfinite([record["mean_return"] for record in seen]).all()
    assert same_data(watched, plain)


def test_the_held_out_loss_shows_what_memorising_hides():
    coin = np.random.default_rng(0)
    env = DAggerWrapper(gym.make("CartPole-v1"), lambda obs: int(coin.integers(2)))
    first, second = env.learn(DecisionTreeClassifier(), rounds=2, steps_per_round=300, eval_episodes=0, seed=0).history
    assert np.isnan(first["held_out_loss"]) and second["loss"] == 0 and 0.4 < second["held_out_loss"] < 0.6


@pytest.mark.parametrize("kind", KINDS)
def test_the_experts_return_is_that_of_whole_episodes_which_it_drove(kind, tmp_path):
    env = wrap(kind, [Clock] * 2, lambda obs: 1)
    run = env.learn(Scripted(0, 0), rounds=2, steps_per_round=24, seed=0)
    env.close()
    assert [record["expert_return"] for record in run.history] == [5, 5]
    assert run.plot(tmp_path / "run.png").axes[0].lines[1].get_ydata() == [5, 5]


def test_the_experts_return_is_not_that_of_a_batchs_short_episodes_or_in_other_units():
    def expert_return(env, steps):
        run = env.learn(Scripted(1), rounds=1, steps_per_round=steps, eval_episodes=2, seed=0)
        return run.history[0]["expert_return"]

    makers = [lambda: Clock(2), lambda: Clock(10)]
    assert np.isnan(expert_return(wrap("same_step", makers, lambda obs: 1), 8))
    assert expert_return(wrap("same_step", makers, lambda obs: 1), 20) == 6
    scaled = gym.wrappers.TransformReward(gym.wrappers.RecordEpisodeStatistics(Clock()), lambda reward: reward / 100)
    assert np.isnan(expert_return(DAggerWrapper(scaled, lambda obs: 1), 10))


def test_neither_a_shared_episode_nor_darts_noise_counts_as_the_experts():
    run = DAggerWrapper(Clock(30), lambda obs: 1).learn(Scripted(0), rounds=1, steps_per_round=90, beta=0.5, seed=0)
    assert np.isnan(run.history[0]["expert_return"])
    run = algorithms.dart(DAggerWrapper(Clock(), lambda obs: 1), Scripted(0, 0), rounds=2, steps_per_round=50, seed=0)
    assert run.history[1]["noise"] > 0 and run.history[1]["expert_return"] == 5


@pytest.mark.parametrize(
    "name, expert",
    [("CartPole-v1", lambda obs: int(obs[2] < 0)), ("MountainCar-v0", lambda obs: 0 if obs[1] >= 0 else 2)],
)
def test_an_expert_no_better_than_chance_is_pointed_out(name, expert):
    how = {"rounds": 1, "steps_per_round": 500, "seed": 0}
    with pytest.warns(UserWarning, match="the expert does no better than chance"):
        DAggerWrapper(gym.make(name), expert).learn(Ridge(), **how)
    with warnings.catch_warnings(action="error"):
        DAggerWrapper(gym.make(name), classic.EXPERTS[name]).learn(DecisionTreeClassifier(max_depth=1), **how)


@pytest.mark.parametrize("seed", range(4))
def test_noisy_returns_tell_a_fair_expert_from_a_random_one(seed):
    def learn(expert):
        DAggerWrapper(gym.make("Blackjack-v1"), expert).learn(DecisionTreeClassifier(), max_labels=300, seed=seed)

    with warnings.catch_warnings(action="error"):
        learn(lambda obs: int(obs[0] < 17))
    coin = np.random.default_rng(seed)
    with pytest.warns(UserWarning, match="the expert does no better than chance"):
        learn(lambda obs: int(coin.integers(2)))


@pytest.mark.parametrize("seed", range(4))
def test_an_expert_that_always_succeeds_is_not_blamed_for_a_student_that_cannot(seed):
    with warnings.catch_warnings(action="error"):
        run = DAggerWrapper(Cue(), knows_the_cue).learn(
            DecisionTreeClassifier(), rounds=1, steps_per_round=100, seed=seed
        )
    assert run.history[0]["expert_return"] == 1


def test_an_env_that_ignores_its_seed_is_pointed_out_once():
    class Deaf(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset()

    env = DAggerWrapper(Deaf(gym.make("CartPole-v1", max_episode_steps=60)), classic.cartpole)
    with pytest.warns(UserWarning, match="same seed") as heard:
        env.learn(Ridge(), rounds=4, steps_per_round=60, seed=0)
    assert len(heard) == 1


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_observation_that_is_not_finite_is_named_and_not_fitted(value):
    def fussy(obs):
        return int(obs[2] + 0.2 * obs[3] > 0) + int(obs[1] * 0)  # it raises on both

    env = DAggerWrapper(Glitch(gym.make("CartPole-v1").unwrapped, value, 31), fussy)
    with pytest.warns(UserWarning, match=rf"at step 30 of the dataset, the observation's entry obs\[1\] is {value}"):
        run = env.learn(LogisticRegression(), rounds=3, steps_per_round=100, eval_episodes=0, seed=0)
    assert np.isfinite(run.policy.scores(np.zeros((1, 4)))).all() and 285 < len(env.dataset) < 295


def test_nan_is_fitted_by_a_learner_that_takes_it_and_explained_to_one_that_does_not():
    def learn(learner):
        env = DAggerWrapper(Glitch(gym.make("CartPole-v1").unwrapped, np.nan, 1), lambda obs: int(obs[2] > 0))
        return env.learn(learner, rounds=1, steps_per_round=100, eval_episodes=0, seed=0)

    assert learn(HistGradientBoostingClassifier(max_iter=5)).history[0]["loss"] < 0.2
    with pytest.warns(UserWarning), pytest.raises(ValueError, match=r"obs\[1\] is nan, and no labelled observation"):
        learn(LogisticRegression())


@pytest.mark.parametrize("workers", [1, 2])
def test_clipped_answers_are_counted(workers):
    env = DAggerWrapper(gym.make("Pendulum-v1"), lambda obs: [2.6 if obs[2] > 0 else 0])
    with warnings.catch_warnings(action="ignore"):
        run = env.learn(Ridge(), rounds=2, steps_per_round=40, eval_episodes=0, seed=0, workers=workers)
    assert run.history[-1]["clipped"] == np.count_nonzero(env.dataset.expert_actions == 2) > 0
