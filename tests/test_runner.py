"""Wherever a policy plays, each sub-env has its own memory, which begins with its episode and outlasts a refit."""

import gymnasium as gym
import numpy as np
import pytest

from imitation_envs import Policy, algorithms, evaluate, theory
from imitation_envs.learning import Learner
from imitation_envs.wrappers import DAggerWrapper
from toys import KINDS, Clock, Counting, uneven, wrap


class Hidden(Policy):
    """It counts its steps, and plays 1 only while the count agrees with the Clock."""

    seen = 0

    def reset(self, seed=None):
        super().reset(seed)
        self.seen = 0

    def act(self, observations):
        self.seen += 1
        return (observations[:, 0] == self.seen - 1).astype(int)


class Explicit(Policy):
    """The same, with the count as its state."""

    def initial_state(self, num_envs):
        return (np.zeros(num_envs),)

    def step(self, inputs, state):
        return (inputs.observations[:, 0] == state[0]).astype(int), (state[0] + 1,)

    def act(self, observations):
        return (observations[:, 0] == 0).astype(int)


class Makes(Learner):
    def __init__(self, kind):
        self.kind = kind

    def fit(self, examples, seed):
        return self.kind(examples.observation_space, examples.action_space)


def made(kind):
    return kind(Clock.observation_space, Clock.action_space)


def learners_actions(dataset):
    later = (dataset.steps["round"] > 0) & ~dataset.steps["expert_acted"]
    return dataset.steps["executed_action"][later]


@pytest.mark.parametrize("policy", [Hidden, Explicit])
@pytest.mark.parametrize("kind", KINDS)
def test_a_memory_is_right_in_evaluation_and_after_a_refit_and_while_the_expert_drives(kind, policy):
    env = wrap(kind, uneven(), lambda obs: 1)
    result = evaluate(made(policy), env, episodes=7, seed=0)
    assert np.array_equal(result.returns, result.lengths)
    assert theory.loss_on_own_states(made(policy), env, episodes=4) == 0
    run = env.learn(Makes(policy), rounds=5, steps_per_round=11, beta=0.5, eval_episodes=0, seed=0)
    env.close()
    assert len(learners_actions(env.dataset)) > 10 and learners_actions(env.dataset).all()
    assert [(record["loss"], record["held_out_loss"]) for record in run.history[1:]] == [(0, 0)] * 4


@pytest.mark.parametrize("policy", [Hidden, Explicit])
@pytest.mark.parametrize("name", ["smile", "forward_training", "backplay", "lols", "searn"])
def test_every_algorithm_keeps_a_memory_right(name, policy):
    env = DAggerWrapper(gym.wrappers.TimeLimit(Clock(), 5), lambda obs: 1)
    settings = {"smile": {"alpha": 0.6}, "searn": {"costs": True}}.get(name, {})
    run = getattr(algorithms, name)(env, Makes(policy), rounds=3, steps_per_round=13, seed=0, **settings)
    assert len(learners_actions(env.dataset)) and learners_actions(env.dataset).all()
    assert evaluate(run.policy, env, episodes=3).mean_return == 5


@pytest.mark.parametrize("policy", [Hidden, Explicit])
def test_a_roll_out_goes_on_from_the_memory_of_its_state(policy):
    env = DAggerWrapper(Clock(), lambda obs: 1)
    algorithms.lols(env, Makes(policy), expert_share=0, discount=1, rounds=2, steps_per_round=5, eval_episodes=0)
    assert np.allclose(env.dataset.weights[5:], env.dataset.weights[:5])  # it earns what the expert did in round 0


def test_a_memory_is_right_in_workers():
    env = DAggerWrapper(Clock(7), Counting(lambda obs: 1))
    env.learn(Makes(Explicit), rounds=3, steps_per_round=24, workers=2, eval_episodes=0, seed=0)
    assert len(learners_actions(env.dataset)) == 48 and learners_actions(env.dataset).all()


def test_a_call_goes_on_from_the_last_and_predict_keeps_nothing():
    policy = made(Explicit)
    assert [policy([time, 0]) for time in (0, 1, 0)] == [1, 1, 0]
    policy.reset()
    _, state = policy.predict(np.zeros((2, 2)))
    actions, _ = policy.predict([[1, 0], [0, 0]], state, episode_start=[False, True])
    assert actions.tolist() == [1, 1] and policy([0, 0]) == 1


def test_a_policy_without_scores_still_obeys_a_mask():
    policy = made(Hidden)
    assert policy([0, 0], mask=[True, False]) == 0
    with pytest.raises(ValueError, match="allows no action"):
        policy([0, 0], mask=[False, False])
