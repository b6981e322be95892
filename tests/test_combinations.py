"""Features used together: views, masks, fuller answers, memories, nested actions, remote experts and tensors."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sklearn.linear_model import Ridge, SGDClassifier

from imitation_envs import Dataset, Policy, algorithms, compare, evaluate, load_policy
from imitation_envs.experts import Answer, batched, remote
from imitation_envs.learning import History
from imitation_envs.wrappers import DAggerWrapper, Novelty, Uncertainty
from toys import wrap

VIEWS = {"learner_obs": "policy", "expert_obs": "teacher"}
QUICK = {"rounds": 2, "steps_per_round": 24, "eval_episodes": 1, "seed": 0}
PARTS = {"item": spaces.Discrete(4), "bag": spaces.Discrete(2), "tip": spaces.Box(-1, 1, (1,))}


class Shop(gym.Env):
    """The teacher sees four prices and the time. Items under -0.5 are sold out, but for one that goes by the time."""

    observation_space = spaces.Dict(policy=spaces.Box(-1, 1, (4,)), teacher=spaces.Box(-1, 9, (5,)))

    def __init__(self, keys=tuple(PARTS)):
        self.action_space = spaces.Dict([(key, PARTS[key]) for key in keys])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(0)

    def step(self, action):
        assert in_stock(self.state)[action["item"]]
        reward = -float(self.state[action["item"]])
        obs, info = self._show(self.state[4] + 1)
        return obs, reward, bool(self.state[4] == 6), False, info

    def _show(self, time):
        self.state = np.float32([*self.np_random.uniform(-1, 1, 4), time])
        obs = {"policy": self.state[:4].copy(), "teacher": self.state.copy()}
        return obs, {"action_mask": {"item": in_stock(self.state), "bag": np.ones(2, bool)}}


def in_stock(state):
    return (state[:4] > -0.5) | (np.arange(4) == state[4] % 4)


def buy(state):
    item = int(np.where(in_stock(state), state[:4], np.inf).argmin())
    shares = {"item": np.eye(4)[item], "bag": [0.25, 0.75], "tip": None}
    return Answer({"item": item, "bag": 1, "tip": state[:1]}, shares, weight=1 + state[4])


def assert_is_right(dataset):
    """Every column of a dataset in the order of `PARTS` belongs to its own step."""
    states, labels = dataset.expert_observations, dataset.expert_actions
    items = [buy(state).action["item"] for state in states]
    assert len(states) and np.array_equal(dataset.observations, states[:, :4])
    assert labels["item"].tolist() == items and np.array_equal(labels["tip"], states[:, :1])
    assert np.array_equal(dataset.weights, 1 + states[:, 4])
    assert np.array_equal(dataset.action_masks, [[*in_stock(state), True, True] for state in states])
    assert np.array_equal(dataset.probabilities[:, :6], [[*np.eye(4)[item], 0.25, 0.75] for item in items])


def recurrent():
    pytest.importorskip("torch", reason="needs the torch extra")
    from imitation_envs.learning import TorchLearner

    return TorchLearner(recurrent=True, epochs=1, min_steps=3)


@pytest.mark.parametrize(
    ("kind", "algorithm", "learner", "expert", "query"),
    [
        ("single", algorithms.dagger, History, remote(buy), None),
        ("next_step", algorithms.dart, Ridge, buy, None),
        ("same_step", algorithms.dagger, recurrent, remote(buy), Uncertainty(0.5)),
        ("disabled", algorithms.smile, lambda: History(Ridge()), buy, Novelty(0.5, takeover=True)),
        ("dummy", algorithms.backplay, lambda: History(Ridge()), remote(buy), None),
    ],
)
def test_everything_at_once_is_stored_saved_and_resumed(kind, algorithm, learner, expert, query, tmp_path):
    env = wrap(kind, [Shop, Shop], expert, query=query, **VIEWS)
    algorithm(env, learner(), checkpoint=tmp_path / "run", **QUICK).policy.save(tmp_path / "policy")
    stored = Dataset.load(tmp_path / "run")
    for dataset in (env.dataset, stored + env.dataset, stored.filter(lambda _: True), stored.relabel(buy)):
        assert_is_right(dataset)

    again = wrap(kind, [Shop, Shop], expert, query=query, **VIEWS)
    resumed = algorithm(again, learner(), checkpoint=tmp_path / "run", **QUICK).policy
    assert np.array_equal(again.dataset.observations, env.dataset.observations)
    returns = [
        evaluate(one, env, episodes=2, seed=1).mean_return for one in (resumed, load_policy(tmp_path / "policy"))
    ]
    assert returns[0] == returns[1]


def test_masks_and_probabilities_follow_their_keys_into_another_order():
    usual, other = (DAggerWrapper(Shop(keys), buy, **VIEWS) for keys in (PARTS, ["tip", "bag", "item"]))
    policy = usual.learn(Ridge(), **QUICK).policy
    other.learn(Ridge(), **QUICK)
    assert_is_right(usual.dataset + other.dataset)
    assert evaluate(policy, other, seed=0).mean_return == evaluate(policy, usual, seed=0).mean_return

    going_on = DAggerWrapper(Shop(), buy, dataset=other.dataset, **VIEWS)
    going_on.learn(Ridge(), **QUICK)
    assert_is_right(going_on.dataset)


def test_whole_observations_go_through_a_view_of_the_same_shape_if_their_space_shows_them_whole():
    def wrapped(**settings):
        return DAggerWrapper(gym.make("CartPole-v1"), lambda obs: int(obs[2] > 0), **settings)

    def blind(obs):
        return obs * np.float32([1, 0, 1, 0])

    sighted = wrapped()
    sighted.learn(Ridge(), **QUICK)
    whole, labels = sighted.dataset.observations.copy(), sighted.dataset.expert_actions
    assert np.array_equal(wrapped(learner_obs=blind, dataset=sighted.dataset).dataset.observations, blind(whole))
    with pytest.warns(UserWarning, match="taken to be that view"):
        wrapped(learner_obs=blind, dataset=Dataset.from_arrays(whole, labels))


class Gate(gym.Env):
    """Action 1 is allowed at every other step. The observation is a margin that is narrow when it is not."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_open = False
        return self.step(0)[0], {}

    def step(self, action):
        self.is_open = not self.is_open
        return np.float32([self.np_random.random() + 2 * self.is_open]), 0.0, False, False, {}

    def action_masks(self):
        return [True, self.is_open]


class Margin(Policy):
    def act(self, observations):
        return np.zeros(len(observations), int)

    def scores(self, observations):
        return observations * [1, 0]


def test_uncertainty_is_no_doubt_about_a_forbidden_action():
    rule = Uncertainty(0.2, policy=Margin(Gate.observation_space, Gate.action_space))
    env = DAggerWrapper(Gate(), lambda obs: 0, query=rule)
    env.reset(seed=0)
    for _ in range(300):
        env.step(0)
    assert len(env.dataset) > 40 and env.dataset.action_masks[:, 1].mean() > 0.9


def test_an_estimator_with_a_history_learns_online():
    env = DAggerWrapper(gym.make("CartPole-v1"), lambda obs: int(obs[2] > 0), learner_obs=[0, 2])
    run = algorithms.dagger(env, History(SGDClassifier(), steps=2), online=True, **QUICK)
    (estimator,) = run.last_policy.inner.estimators
    assert estimator.t_ == 1 + len(env.dataset)  # it has seen each label once


def test_an_expert_in_torch_gets_tensors_for_stored_steps_too(tmp_path):
    pytest.importorskip("torch", reason="needs the torch extra")
    from simulators import IsaacPoints

    first = DAggerWrapper(IsaacPoints(), batched(lambda obs: -obs[:, :2].clamp(-1, 1)), **VIEWS)
    first.learn(Ridge(), checkpoint=tmp_path, **QUICK)
    mended = batched(lambda obs: obs[:, :2].clamp(-1, 1).neg())
    second = DAggerWrapper(IsaacPoints(), mended, **VIEWS)
    second.learn(Ridge(), checkpoint=tmp_path, **QUICK | {"rounds": 3})
    for dataset in (second.dataset, second.dataset.relabel(mended, env=IsaacPoints())):
        assert len(dataset) == 72 and np.array_equal(dataset.expert_actions, -dataset.observations.clip(-1, 1))


def test_compare_takes_a_learner_or_either_kind_of_function_that_makes_it():
    make_env = functools.partial(wrap, "single", [Shop], remote(buy), **VIEWS)
    learners = History(Ridge()), lambda: History(Ridge()), lambda env: History(Ridge())
    tables = {str(compare(make_env, None, one, seeds=1, max_labels=30, episodes=1, workers=1)) for one in learners}
    assert len(tables) == 1


def test_compare_on_recordings_needs_an_expert_or_an_oracle():
    def with_recordings(env_id):
        env = gym.make(env_id)
        return DAggerWrapper(env, dataset=Dataset.from_arrays([env.reset(seed=0)[0]], [0]))

    small = {"seeds": 1, "max_labels": 10, "episodes": 1, "workers": 1, "curves": False}
    with pytest.raises(ValueError, match="compare needs an expert"):
        compare(lambda: with_recordings("CartPole-v1"), None, Ridge(), **small)
    result = compare(lambda: with_recordings("imitation_envs/Tightrope-v0"), None, Ridge(), **small)
    assert [record["labels"] for record in result.final_records()] == [11, 11]


def test_flat_recordings_for_nested_actions_are_refused_with_the_mend():
    with pytest.raises(ValueError, match="each key's columns, as in actions="):
        DAggerWrapper(Shop(), dataset=Dataset.from_arrays(np.zeros((3, 4)), np.zeros((3, 3))), **VIEWS)
