"""The round loop."""

import gymnasium as gym
import numpy as np
import pandas
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import classic
from imitation_envs import Dataset, evaluate
from imitation_envs.learning import Learner
from imitation_envs.wrappers import DAggerWrapper, exponential, linear
from toys import KINDS, Clock, Constant, Counting, drive, uneven, wrap


class Scripted(Learner):
    """Each fit gives the next constant policy. On a Clock, 1 earns a point a step."""

    def __init__(self, *actions):
        self.actions = iter(actions)

    def fit(self, examples, seed):
        return Constant(next(self.actions))


def cartpole(**settings):
    return DAggerWrapper(gym.make("CartPole-v1"), classic.cartpole, **settings)


@pytest.mark.parametrize("kind", KINDS)
def test_the_expert_is_asked_once_for_each_row_and_never_in_validation(kind):
    expert = Counting()
    env = wrap(kind, uneven(), expert)
    run = env.learn(DecisionTreeClassifier(), rounds=4, steps_per_round=50, seed=0)
    env.close()
    assert 200 <= len(env.dataset) == expert.calls <= (200 if kind == "single" else 202)
    assert np.array_equal(env.dataset.expert_acted, env.dataset.rounds == 0)
    assert [run.policy([time, 0]) for time in range(3)] == [0, 1, 0]
    for episode in env.dataset.episodes:
        assert np.array_equal(episode.observations[:, 0], np.arange(len(episode) + 1))


@pytest.mark.parametrize("kind", KINDS)
def test_a_label_budget_is_never_exceeded(kind):
    expert = Counting()
    env = wrap(kind, uneven(), expert)
    run = env.learn(DecisionTreeClassifier(), steps_per_round=30, max_labels=71, seed=0)
    env.close()
    assert expert.calls == len(env.dataset) == 71 and len(run.history) == 3


def test_the_best_policy_is_returned_and_the_history_shows_a_worse_last_round(tmp_path):
    run = DAggerWrapper(Clock(), lambda obs: 1).learn(Scripted(0, 1, 0), rounds=3, steps_per_round=10)
    table = pandas.DataFrame(run.history)
    assert (run.policy.action, run.last_policy.action) == (1, 0)
    assert table["mean_return"].tolist() == [0, 5, 0] and table["loss"].tolist() == [1, 0, 1]
    assert table["labels"].tolist() == [10, 20, 30] and table["beta"].tolist() == [1, 0, 0]
    assert run.plot(tmp_path / "run.png").axes[0].lines[0].get_ydata().tolist() == [0, 5, 0]


@pytest.mark.parametrize(
    "beta, wanted", [(exponential(0.5), [1, 0.5, 0.25]), (linear(2), [1, 0.5, 0]), (0.3, [0.3] * 3)]
)
def test_schedules_set_how_often_the_expert_acts(beta, wanted):
    env = DAggerWrapper(Clock(), lambda obs: 1)
    run = env.learn(Scripted(0, 0, 0), rounds=3, steps_per_round=600, beta=beta, seed=0)
    assert [record["beta"] for record in run.history] == wanted
    assert np.allclose(env.dataset.expert_acted.reshape(3, -1).mean(1), wanted, atol=0.06)
    assert env.beta == 0


def test_short_rounds_reach_the_end_of_a_long_episode():
    env = DAggerWrapper(Clock(95), lambda obs: 1)
    run = env.learn(Scripted(*[1] * 12), rounds=12, steps_per_round=10)
    assert env.dataset.observations[:95, 0].tolist() == list(range(95))
    assert all(record["mean_return"] == 95 for record in run.history)


def test_validation_ends_where_episodes_never_do():
    run = DAggerWrapper(Clock(None), lambda obs: 1).learn(Scripted(1), rounds=1, steps_per_round=10)
    assert run.history[0]["mean_return"] == 2000


def test_validation_can_be_moved_or_skipped():
    env = DAggerWrapper(Clock(), lambda obs: 1)
    assert env.learn(Scripted(1), rounds=1, steps_per_round=10, eval_env=Clock(7)).history[0]["mean_return"] == 7
    run = env.learn(Scripted(1, 1, 0), rounds=2, steps_per_round=10, eval_episodes=0)
    assert len(env.unwrapped.played) == 30 and run.policy is run.last_policy


def test_a_callback_sees_each_round_and_can_stop_the_run():
    seen = []
    run = cartpole().learn(Ridge(), steps_per_round=20, callback=lambda run: seen.append(run.policy) or len(seen) < 3)
    assert len(run.history) == len(seen) == 3


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("where", ["expert", "env", "learner"])
def test_no_label_is_lost_to_an_error_and_learn_can_be_called_again(where, error):
    trap = Counting(lambda value: value, fail_at=2 if where == "learner" else 25, error=error)
    expert = Counting(lambda obs: trap(1) if where == "expert" else 1)

    class Fragile(Scripted):
        def fit(self, examples, seed):
            return Constant(trap(1) if where == "learner" else 1)

    env = DAggerWrapper(gym.wrappers.TransformReward(Clock(), trap) if where == "env" else Clock(), expert)
    with pytest.raises(error):
        env.learn(Fragile(), rounds=3, steps_per_round=20, eval_episodes=0)
    kept = len(env.dataset)
    assert kept == expert.calls - (where == "expert") >= 24
    assert env.learn(Fragile(), rounds=2, steps_per_round=20).history[-1]["labels"] == kept + 40


@pytest.mark.parametrize("kind", ["single", "async", "dummy"])
def test_a_moving_reward_scale_does_not_choose_the_policy(kind):
    env = wrap(kind, [lambda: gym.wrappers.NormalizeReward(Clock())] * 2, lambda obs: 1)
    run = env.learn(Scripted(1, 1, 1), rounds=3, steps_per_round=20)
    assert len({record["mean_return"] for record in run.history}) == 1
    drive(env, 20, 1)
    env.close()
    assert len(set(env.dataset.episodes[-2].rewards)) > 1  # it moves again


def test_an_eval_env_gets_the_training_envs_observation_scale():
    inner, other = (gym.wrappers.NormalizeObservation(Clock()) for _ in range(2))
    drive(inner, 20)
    with pytest.warns(UserWarning, match="frozen"):
        env = DAggerWrapper(inner, lambda obs: 1)
    env.learn(Scripted(1), rounds=1, steps_per_round=5, eval_env=other)
    assert np.array_equal(other.reset()[0], env.dataset.observations[0])


def test_a_second_run_with_the_same_seed_labels_new_episodes():
    env = cartpole()
    for _ in range(2):
        env.learn(Ridge(), rounds=1, steps_per_round=50, beta=1, seed=0)
    assert len(np.unique(env.dataset.observations, axis=0)) == 100


def test_a_callback_may_evaluate_on_the_wrapper():
    env, scores = DAggerWrapper(Clock(), lambda obs: int(obs[0]) % 2), []
    env.learn(
        Scripted(1, 0),
        rounds=2,
        steps_per_round=7,
        eval_episodes=0,
        callback=lambda run: scores.append(evaluate(run.policy, env)),
    )
    assert [score.mean_return for score in scores] == [5, 0]
    assert env.dataset.observations[:, 0].tolist() == [0, 1, 2, 3, 4, 0, 1] * 2


def test_recordings_take_the_place_of_the_experts_first_round():
    observations = np.random.default_rng(0).normal(0, 0.1, (500, 4))
    env = cartpole(dataset=Dataset.from_arrays(observations, [classic.cartpole(obs) for obs in observations]))
    clone = env.learn(LogisticRegression(alpha=0.0001), rounds=0).policy
    assert len(env.dataset) == 500 and evaluate(clone, env, episodes=2, seed=0).mean_return > 400
    env.learn(LogisticRegression(), rounds=1, steps_per_round=50, seed=0)
    assert len(env.dataset) == 550 and not env.dataset.expert_acted[500:].any()


@pytest.mark.parametrize("kind", KINDS)
def test_evaluate_plays_the_same_episodes_on_any_kind_of_env_and_labels_nothing(kind):
    env = wrap(kind, [lambda: gym.make("CartPole-v1")] * 3, classic.cartpole, beta=1)
    result = evaluate(lambda obs: int(obs[2] > 0), env, episodes=5, seed=3)
    env.close()
    plain = evaluate(lambda obs: int(obs[2] > 0), gym.make("CartPole-v1"), episodes=5, seed=3)
    assert result.returns.tolist() == plain.returns.tolist() and len(set(result.returns)) > 1
    assert result.confidence_interval[0] < result.mean_return < result.confidence_interval[1] < 100
    assert len(env.dataset) == 0


def test_sb3_can_evaluate_a_policy():
    policy = cartpole().learn(LogisticRegression(alpha=0.0001), rounds=3, steps_per_round=500, seed=0).policy
    assert evaluate_policy(policy, Monitor(gym.make("CartPole-v1")), 2)[0] > 400
    assert policy.predict(np.zeros((7, 4)))[0].shape == (7,) and type(policy(np.zeros(4))) is int
    with pytest.raises(ValueError, match="the policy is for observations in"):
        evaluate(policy, gym.make("Acrobot-v1"))


def test_progress_stays_out_of_logs_unless_asked_for(capfd):
    cartpole().learn(Ridge(), rounds=1, steps_per_round=20)
    assert capfd.readouterr() == ("", "")
    cartpole().learn(Ridge(), rounds=1, steps_per_round=20, progress=True)
    assert "20 labels" in capfd.readouterr().err


@pytest.mark.parametrize(
    "settings",
    [
        {"rounds": 0},
        {"steps_per_round": 1.5},
        {"seed": -1},
        {"beta": 2},
        {"round": 3},
        {"engine": "dask"},
        {"callback": 1},
    ],
)
def test_a_bad_setting_is_named_before_any_label_is_paid_for(settings):
    env = cartpole()
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        env.learn(Ridge(), **settings)
    assert len(env.dataset) == 0
