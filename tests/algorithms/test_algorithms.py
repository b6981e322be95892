"""The paper's algorithms: each with every wrapper and learner family, and each against its own definition."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier, SGDRegressor
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

import classic
from imitation_envs import Dataset, evaluate, load_policy, make_vec_env
from imitation_envs.algorithms import backplay, behavior_cloning, dagger, forward_training, searn, smile
from imitation_envs.experts import privileged
from imitation_envs.learning.learner import Learner
from imitation_envs.learning.sb3.learner import SB3Learner
from imitation_envs.wrappers import DAggerWrapper, SB3DAggerWrapper, VectorDAggerWrapper, exponential
from toys import Constant

TIGHTROPE = "imitation_envs/Tightrope-v0"
ALGORITHMS = [behavior_cloning, forward_training, smile, searn, dagger, backplay]
KINDS = ["single", "sb3", *AutoresetMode]
EXPERT = 9  # the action of the expert on a `Clock`


class Clock(gym.Env):
    """The observation is the step number, and the reward is the action."""

    observation_space = gym.spaces.Box(0, 1000, (1,))
    action_space = gym.spaces.Discrete(10)

    def __init__(self, lengths=(6,)):
        self.lengths = lengths

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.now, self.length = 0, self.np_random.choice(self.lengths)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.now += 1
        return np.full(1, self.now, np.float32), float(action), bool(self.now == self.length), False, {}


class Numbered(Learner):
    """Its nth policy always says n, so each action shows who chose it."""

    def __init__(self):
        self.seen = []  # the observations of each fit

    def fit(self, examples, seed):
        self.seen.append(examples.observations()[:, 0].astype(int))
        return Constant(len(self.seen) - 1, Clock)


def wrap(make, expert, kind):
    if kind == "single":
        return DAggerWrapper(make(), expert)
    if kind == "sb3":
        return SB3DAggerWrapper(DummyVecEnv([make] * 3), expert)
    return VectorDAggerWrapper(SyncVectorEnv([make] * 3, autoreset_mode=kind), expert)


def clock(kind="single", lengths=(6,)):
    return wrap(functools.partial(Clock, lengths), lambda obs: EXPERT, kind)


def tightrope(kind="single", horizon=12):
    if kind == "single":
        return DAggerWrapper(gym.make(TIGHTROPE, horizon=horizon))
    if kind == "sb3":
        return SB3DAggerWrapper(make_vec_env(TIGHTROPE, 4, horizon=horizon))
    return VectorDAggerWrapper(gym.make_vec(TIGHTROPE, 4, horizon=horizon))


def learner_of(family):
    if family == "sklearn":
        return LogisticRegression(alpha=0.01)
    return SB3Learner(PPO("MlpPolicy", gym.make(TIGHTROPE), policy_kwargs={"net_arch": [16]}), min_steps=40)


@pytest.mark.parametrize("family", ["sklearn", "sb3"])
@pytest.mark.parametrize("kind", ["single", "vector", "sb3"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_learns_on_its_budget_and_its_policy_survives_a_file(algorithm, kind, family, tmp_path):
    env = tightrope(kind)
    run = algorithm(env, learner_of(family), rounds=3, steps_per_round=240, seed=0)
    assert [record["labels"] for record in run.history] == [240, 480, 720]
    assert run.history[-1]["queries"] == 720 and all(record["mean_return"] > -3 for record in run.history)
    result = evaluate(run.policy, env, episodes=100, seed=1)
    assert result.mean_return > -1.5  # a random walker has about -9
    run.policy.save(tmp_path / "policy")
    loaded = load_policy(tmp_path / "policy")
    assert type(loaded) is type(run.policy)
    assert np.array_equal(evaluate(loaded, env, episodes=100, seed=1).returns, result.returns)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_seed_fixes_a_run_with_continuous_actions(algorithm):
    def train(seed):
        env = DAggerWrapper(gym.make("Pendulum-v1", max_episode_steps=20), classic.pendulum)
        run = algorithm(env, Ridge(), rounds=3, steps_per_round=40, eval_episodes=0, seed=seed)
        assert run.policy(env.reset(seed=0)[0]) in env.action_space
        return env.dataset.executed_actions

    assert np.array_equal(train(0), train(0)) and not np.array_equal(train(0), train(1))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_stopped_run_goes_on_and_ends_as_an_unbroken_one(algorithm, tmp_path):
    def train(**options):
        env = tightrope("vector")
        run = algorithm(env, LogisticRegression(), rounds=4, steps_per_round=100, seed=0, **options)
        return env.dataset, [record["mean_return"] for record in run.history]

    assert len(train(checkpoint=tmp_path, callback=lambda run: len(run.history) < 2)[1]) == 2
    (resumed, returns), (unbroken, expected) = train(checkpoint=tmp_path), train()
    assert returns == expected and np.array_equal(resumed.executed_actions, unbroken.executed_actions)


def test_cloning_leaves_the_driving_to_the_expert_and_fits_everything():
    env, learner = clock(), Numbered()
    run = behavior_cloning(env, learner, rounds=3, steps_per_round=12)
    assert (env.dataset.executed_actions == EXPERT).all()
    assert list(map(len, learner.seen)) == [12, 24, 36] and run.policy.action == 2


def test_cloning_from_recordings_asks_the_expert_nothing():
    recordings = Dataset.from_arrays(np.float32([[0], [1], [4], [5]]), [2, 2, 7, 7])
    env = DAggerWrapper(Clock(), lambda obs: pytest.fail("the expert was asked"), dataset=recordings)
    policy = behavior_cloning(env, LogisticRegression(), rounds=0).policy
    assert [policy([0]), policy([5])] == [2, 7]


@pytest.mark.parametrize(
    ("algorithm", "alpha", "weights"),
    [
        (smile, 0.1, [0.1, 0.09, 0.081, 0.0729]),
        (smile, 0.5, [0.5, 0.25, 0.125, 0.0625]),
        (smile, 1, [1, 0, 0, 0]),
        (searn, 0.4, [0.0864, 0.144, 0.24, 0.4]),
        (searn, 1, [0, 0, 0, 1]),
    ],
)
def test_a_mixture_has_the_papers_weights_without_the_expert(algorithm, alpha, weights):
    learner = Numbered()
    run = algorithm(clock(), learner, alpha=alpha, rounds=4, steps_per_round=12, eval_episodes=0)
    weights = np.divide(weights, 1 - (1 - alpha) ** 4)
    assert run.policy.weights == pytest.approx(weights)
    assert [record["beta"] for record in run.history] == pytest.approx((1 - alpha) ** np.arange(4))
    assert list(map(len, learner.seen)) == [12] * 4  # each member has one round's labels
    drawn = run.policy.predict(np.zeros((20_000, 1)))[0]
    assert np.bincount(drawn, minlength=4) / 20_000 == pytest.approx(weights, abs=0.015)


@pytest.mark.parametrize(("algorithm", "shares"), [(smile, [0.4, 0.24, 0.36]), (searn, [0.24, 0.4, 0.36])])
def test_a_mixture_collects_with_the_expert_in_it_and_draws_anew_at_each_step(algorithm, shares):
    env = clock(lengths=(1000,))
    algorithm(env, Numbered(), alpha=0.4, rounds=3, steps_per_round=2000, eval_episodes=0, seed=0)
    drivers = env.dataset.executed_actions[env.dataset.rounds == 2]
    assert [np.mean(drivers == who) for who in (0, 1, EXPERT)] == pytest.approx(shares, abs=0.04)
    assert np.mean(drivers[1:] == drivers[:-1]) == pytest.approx(np.square(shares).sum(), abs=0.04)


@pytest.mark.parametrize("block", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_forward_training_fits_each_block_where_the_earlier_policies_lead(kind, block):
    env, learner = clock(kind, lengths=(2, 3, 6)), Numbered()
    run = forward_training(env, learner, horizon=6, block=block, steps_per_round=30, eval_episodes=0, seed=0)
    assert [set(seen) for seen in learner.seen] == [set(range(at, at + block)) for at in range(0, 6, block)]
    assert all(30 <= len(seen) < 33 for seen in learner.seen)
    for episode in env.dataset.episodes:
        driven = ~episode.labelled
        assert np.array_equal(episode.executed_actions[driven], np.flatnonzero(driven) // block)
    result = evaluate(run.policy, env, episodes=20, seed=0)
    assert set(result.lengths) == {2, 3, 6}
    assert result.returns.tolist() == [sum(np.arange(length) // block) for length in result.lengths]


def test_a_wide_batch_still_labels_the_whole_of_each_block():
    env, learner = VectorDAggerWrapper(SyncVectorEnv([Clock] * 16), lambda obs: EXPERT), Numbered()
    forward_training(env, learner, horizon=6, block=3, steps_per_round=12, eval_episodes=0)
    assert [np.bincount(seen).tolist() for seen in learner.seen] == [[4, 4, 4], [0, 0, 0, 4, 4, 4]]


def test_a_stepwise_policy_counts_steps_in_a_plain_loop_and_under_sb3():
    policy = forward_training(clock(), Numbered(), horizon=4, steps_per_round=4, eval_episodes=0).policy
    for _ in range(2):
        policy.reset()
        assert [policy([0]) for _ in range(6)] == [0, 1, 2, 3, 3, 3]
    uneven = DummyVecEnv([functools.partial(Clock, (length,)) for length in (2, 5)])
    returns, _ = evaluate_policy(policy, uneven, 4, return_episode_rewards=True, warn=False)
    assert sorted(returns) == [1, 1, 9, 9]


def test_a_block_that_no_episode_reaches_keeps_the_policy_before_it():
    run = forward_training(clock(lengths=(2,)), Numbered(), horizon=4, steps_per_round=5, eval_episodes=0)
    assert [member.action for member in run.policy.members] == [0, 1, 1, 1]


@pytest.mark.parametrize(("keywords", "block", "rounds"), [({}, 5, 20), ({"rounds": 3}, 34, 3), ({"block": 30}, 30, 4)])
def test_forward_training_takes_its_horizon_from_the_env(keywords, block, rounds):
    env = DAggerWrapper(gym.wrappers.TimeLimit(Clock((500,)), 100), lambda obs: EXPERT)
    run = forward_training(env, Ridge(), steps_per_round=2, eval_episodes=0, **keywords)
    assert (run.policy.block, len(run.policy.members), len(run.history)) == (block, rounds, rounds)


def test_forward_training_learns_what_only_the_step_tells():
    def blind():
        return gym.wrappers.TransformObservation(Clock(), np.zeros_like, None)

    env = DAggerWrapper(blind(), privileged(lambda env: env.now))
    policy = forward_training(env, LogisticRegression(), horizon=6, steps_per_round=3).policy
    assert evaluate(policy, blind(), episodes=2).returns.tolist() == [15, 15]


@pytest.mark.parametrize("algorithm", [smile, forward_training])
def test_a_composite_policy_drives_a_rendered_env(algorithm):
    policy = algorithm(tightrope(), LogisticRegression(), rounds=2, steps_per_round=60, seed=0).policy
    env = gym.wrappers.RenderCollection(gym.make(TIGHTROPE, horizon=5, render_mode="rgb_array"))
    evaluate(policy, env, episodes=1, seed=0)
    assert len({frame.tobytes() for frame in env.render()}) == 6


@pytest.mark.parametrize("kind", KINDS)
def test_backplay_hands_over_earlier_each_round(kind):
    env = clock(kind, lengths=(4, 8))
    run = backplay(env, Numbered(), rounds=5, steps_per_round=60, eval_episodes=0, seed=0)
    handovers, data = np.array([record["handover"] for record in run.history]), env.dataset
    assert handovers.tolist() == [8, 6, 4, 2, 0]
    assert np.array_equal(data.expert_acted, data.observations[:, 0] < handovers[data.rounds])
    assert np.array_equal(data.executed_actions, np.where(data.expert_acted, EXPERT, data.rounds - 1))


@pytest.mark.parametrize(("horizon", "handovers"), [(None, [40, 30, 6, 3, 0]), (8, [8, 6, 4, 2, 0])])
def test_backplay_finds_the_length_of_an_episode_that_outlasts_a_round(horizon, handovers):
    env = DAggerWrapper(gym.wrappers.TimeLimit(Clock((12,)), 40), lambda obs: EXPERT)
    run = backplay(env, Numbered(), horizon=horizon, rounds=5, steps_per_round=10, eval_episodes=0)
    assert [record["handover"] for record in run.history] == handovers


def test_dagger_follows_its_schedule_and_fits_all_labels():
    env, learner = clock(), Numbered()
    dagger(env, learner, beta=exponential(0.5), rounds=3, steps_per_round=600, eval_episodes=0, seed=0)
    data = env.dataset
    assert [data.expert_acted[data.rounds == n].mean() for n in range(3)] == pytest.approx([1, 0.5, 0.25], abs=0.06)
    assert np.array_equal(data.executed_actions, np.where(data.expert_acted, EXPERT, data.rounds - 1))
    assert list(map(len, learner.seen)) == [600, 1200, 1800]


@pytest.mark.parametrize("kind", ["single", "vector", "sb3"])
def test_online_dagger_sees_each_label_once_and_learns_an_action_that_comes_late(kind):
    env = tightrope(kind, horizon=50)
    learner = SGDClassifier("log_loss", learning_rate="constant", eta0=0.1)
    run = dagger(env, learner, online=True, rounds=6, steps_per_round=1000, seed=0)
    assert run.last_policy.estimators[0].t_ == 6000 + 1
    assert 2 not in env.dataset.expert_actions[:1000] and run.last_policy([0, 1]) == 2
    assert evaluate(run.policy, env, episodes=100, seed=1).mean_return > -1  # a clone has about -7


def test_online_dagger_regresses():
    env = DAggerWrapper(gym.make("Pendulum-v1"), lambda obs: [obs[0] - obs[1]])
    run = dagger(env, SGDRegressor(), online=True, rounds=8, steps_per_round=400, eval_episodes=0, seed=0)
    assert run.history[-1]["loss"] < run.history[0]["loss"] / 5


@pytest.mark.parametrize(
    ("algorithm", "keywords", "error", "message"),
    [
        (smile, {"alpha": 0}, ValueError, "alpha must be above 0"),
        (searn, {"alpha": 1.5}, ValueError, "alpha must be a number from 0 to 1"),
        (forward_training, {}, ValueError, "pass horizon="),
        (forward_training, {"horizon": 6, "block": 0}, ValueError, "block must be"),
        (backplay, {"horizon": -1}, ValueError, "horizon must be"),
        (dagger, {"online": True}, TypeError, "partial_fit, which Ridge does not have"),
        (behavior_cloning, {"beta": 0.5}, TypeError, "unknown keyword 'beta'"),
    ],
)
def test_bad_settings_are_refused_before_any_label(algorithm, keywords, error, message):
    env = clock()
    with pytest.raises(error, match=message):
        algorithm(env, Ridge(), **keywords)
    assert len(env.dataset) == 0


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_env_that_is_not_wrapped_is_refused(algorithm):
    with pytest.raises(TypeError, match="must be wrapped"):
        algorithm(gym.make(TIGHTROPE), Ridge())
