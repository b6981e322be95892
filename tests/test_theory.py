"""The bounds against their formulas, and the estimators against values that can be worked out on the tightrope."""

import math

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

import classic
from imitation_envs import Policy, algorithms, evaluate, make_vec_env, theory
from imitation_envs.envs.tightrope.game import CLIMB, LEFT, NOISE, RIGHT
from imitation_envs.experts import batched
from imitation_envs.learning.composites import MixturePolicy
from imitation_envs.wrappers import DAggerWrapper, SB3DAggerWrapper, VectorDAggerWrapper

TIGHTROPE = "imitation_envs/Tightrope-v0"
MISREAD = norm.cdf(-np.linspace(1, 3, 2001) / NOISE).mean()  # the chance that the felt wind has the wrong sign


def tightrope(horizon, num_envs=500):
    return VectorDAggerWrapper(gym.make_vec(TIGHTROPE, num_envs, horizon=horizon))


@batched
def never_climbs(obs):
    return np.where(obs[:, 0] > 0, RIGHT, LEFT)


def test_the_bounds_are_the_papers():
    assert theory.cloning_bound(10, 0.02) == pytest.approx(2)
    assert theory.own_distribution_bound(10, 0.02, u=3) == pytest.approx(0.6)
    assert theory.mixing_bound(10, 0.01) == pytest.approx(0.2)
    betas = [1, 0.5, 0.05, 0.01]  # two are above 1 / T
    bound = 0.1 + 0.03 + 2 * 4 / 4 * (2 + 10 * 0.06)
    assert theory.dagger_bound(10, betas, 0.1, 0.03, max_loss=4) == pytest.approx(bound)
    sampled = theory.finite_sample_bound(10, betas, 0.1, 0.03, episodes=25, delta=0.1, max_loss=4)
    assert sampled == pytest.approx(bound + 4 * math.sqrt(2 * math.log(10) / 100))
    assert (theory.dagger_rounds(10), theory.dagger_rounds(10, u=2)) == (10, 20)
    assert theory.dagger_rounds(10, u=2, delta=0.1) == pytest.approx(400 * math.log(10))
    assert theory.smile_settings(10) == pytest.approx((0.01, 100 * math.log(10)))


@pytest.mark.parametrize(
    ("bound", "arguments", "message"),
    [
        (theory.cloning_bound, (0, 0.1), "horizon must be"),
        (theory.cloning_bound, (10, -0.1), "loss must be"),
        (theory.own_distribution_bound, (10, 0.1, math.nan), "u must be"),
        (theory.mixing_bound, (10, 2), "beta must be"),
        (theory.dagger_bound, (10, [0, 1], 0, 0), "none above the one before"),
        (theory.dagger_bound, (10, [], 0, 0), "a β for each round"),
        (theory.finite_sample_bound, (10, [1], 0, 0, 5, 0), "delta must be above 0"),
    ],
)
def test_terms_outside_a_bounds_conditions_are_refused(bound, arguments, message):
    with pytest.raises(ValueError, match=message):
        bound(*arguments)


def test_the_two_losses_match_their_exact_values_and_store_nothing():
    env = tightrope(50)
    assert theory.loss_on_expert_states(never_climbs, env, episodes=8000) == pytest.approx(MISREAD, rel=0.1)
    exact = np.mean(1 - (1 - MISREAD) ** np.arange(1, 51))  # it is wrong at every step from its first slip
    assert theory.loss_on_own_states(never_climbs, env, episodes=2000) == pytest.approx(exact, rel=0.1)
    assert len(env.dataset) == 0


def test_the_estimates_are_the_same_with_each_wrapper():
    envs = [
        DAggerWrapper(gym.make(TIGHTROPE, horizon=20)),
        tightrope(20, 7),
        SB3DAggerWrapper(make_vec_env(TIGHTROPE, 3, horizon=20)),
    ]
    for estimator in (theory.loss_on_expert_states, theory.loss_on_own_states, theory.estimate_u):
        (value,) = {estimator(never_climbs, env, episodes=40) for env in envs}
        assert value > 0


def test_u_is_the_deepest_slip_and_grows_with_the_horizon_where_there_is_no_way_back():
    assert theory.estimate_u(never_climbs, tightrope(30)) == 2
    stranded = VectorDAggerWrapper(gym.make_vec(TIGHTROPE, 500, horizon=30), never_climbs)
    assert 25 <= theory.estimate_u(never_climbs, stranded, episodes=500) <= 30


def test_u_of_a_mixture_on_uneven_episodes_counts_only_the_action_that_was_tried():
    class Push(Policy):
        def act(self, observations):
            return np.full(len(observations), self.side)

    class EndsByChance(gym.Wrapper):
        """Each action but `LEFT` pays 1, and none changes what follows."""

        def step(self, action):
            obs, *_, info = self.env.step(CLIMB)
            return obs, float(action > 0), bool(obs[0] > 2.5), False, info

    def make():
        return EndsByChance(gym.make(TIGHTROPE, horizon=1000))

    env = VectorDAggerWrapper(gym.vector.SyncVectorEnv([make] * 20), lambda obs: RIGHT)
    members = [Push(env.single_observation_space, env.single_action_space) for _ in range(2)]
    members[0].side, members[1].side = LEFT, RIGHT
    assert theory.estimate_u(MixturePolicy(members, [0.5, 0.5]), env, episodes=60) == 1


def test_continuous_actions_have_the_squared_error():
    env = DAggerWrapper(gym.make("Pendulum-v1", max_episode_steps=20), lambda obs: [0.5])
    assert theory.loss_on_own_states(lambda obs: [-1.0], env, episodes=2) == pytest.approx(2.25)
    assert theory.estimate_u(classic.pendulum, env, episodes=10) > 0


def test_a_real_run_has_little_regret_and_obeys_the_bounds():
    env, horizon = tightrope(20, 50), 20
    run = env.learn(LogisticRegression(alpha=0.01), rounds=20, steps_per_round=1000, eval_episodes=0, seed=0)
    best_loss, regret = theory.average_regret(env.dataset, run.last_policy)
    data = env.dataset
    mistakes = (data.executed_actions != data.expert_actions)[data.rounds > 0]
    assert best_loss + regret == pytest.approx(mistakes.mean())
    assert best_loss == pytest.approx(MISREAD, rel=0.3) and 0 < regret < 0.02  # round 1 cannot climb
    loss = theory.loss_on_own_states(run.policy, env, episodes=2000)
    assert loss < theory.dagger_bound(horizon, [record["beta"] for record in run.history], best_loss, regret) < 0.15
    cost = -evaluate(run.policy, env, episodes=2000, seed=10_000).mean_return
    assert 0 < cost < theory.own_distribution_bound(horizon, loss, theory.estimate_u(run.policy, env))


def test_cloning_has_no_regret_to_measure():
    env = tightrope(5, 4)
    run = algorithms.behavior_cloning(env, LogisticRegression(), rounds=1, steps_per_round=20, seed=0)
    with pytest.raises(ValueError, match="the learner drove none"):
        theory.average_regret(env.dataset, run.policy)
