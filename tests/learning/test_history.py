"""History gives any learner the last few observations, and its policy keeps them itself."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from sklearn.tree import DecisionTreeClassifier

import classic
from imitation_envs import Dataset, Policy, evaluate, load_policy
from imitation_envs.learning import History, Learner
from imitation_envs.learning.stacking import Stacker, choose_axes
from imitation_envs.spaces.nested import split, take
from imitation_envs.wrappers import DAggerWrapper
from toys import Clock, Draws, uneven, wrap

QUIET = {"seed": 0, "eval_episodes": 0, "progress": False}


class Witness(Learner):
    """Keeps the observations that it is to fit, and those that its policy is shown."""

    def fit(self, examples, seed):
        self.fitted, self.shown = examples.observations(), []
        self.space = examples.observation_space
        return WitnessPolicy(self, examples)


class WitnessPolicy(Policy):
    def __init__(self, witness, examples):
        super().__init__(examples.observation_space, examples.action_space)
        self.witness = witness

    def act(self, observations):
        self.witness.shown.append(observations)
        return self.actions.blank(len(split(self.observation_space, observations)[0]))


def window(time, number):
    return [entry for back in (2, 1, 0) for entry in (max(0, time - back), number)]


@pytest.mark.parametrize("kind", ["single", "next_step", "same_step"])
def test_a_window_holds_the_steps_of_its_own_episode_whether_they_were_labelled_or_not(kind):
    witness, env = Witness(), wrap(kind, uneven(), lambda obs: 0)
    run = env.learn(History(witness, steps=3), max_labels=300, **QUIET)
    assert len(env.dataset) < env.dataset.steps.size
    assert env.dataset.observations.shape == (300, 2)
    assert witness.fitted.tolist() == [window(*obs) for obs in env.dataset.observations]
    witness.shown.clear()
    evaluate(run.policy, env, episodes=6, seed=0)
    shown = np.concatenate(witness.shown)
    during_episodes = shown[shown[:, -2] < 3 + 2 * shown[:, -1]]
    assert len(during_episodes) > 15
    assert during_episodes.tolist() == [window(*stacked[-2:]) for stacked in during_episodes]


def test_a_call_goes_on_until_reset_and_predict_keeps_nothing():
    witness = Witness()
    policy = (
        DAggerWrapper(Clock(), lambda obs: 0).learn(History(witness, 3), rounds=1, steps_per_round=5, **QUIET).policy
    )
    assert not any(part.any() for part in policy.initial_state(2))
    witness.shown.clear()
    policy([1, 0]), policy([2, 0]), policy.reset(), policy([7, 0])
    _, state = policy.predict([[1, 0], [2, 0]])
    policy.predict([[3, 0], [4, 0]], state, episode_start=[False, True])
    policy.predict([[5, 0], [6, 0]], state)
    times = np.concatenate(witness.shown)[:, ::2].tolist()
    assert times[:3] == [[1, 1, 1], [1, 1, 2], [7, 7, 7]]
    assert times[5:] == [[1, 1, 3], [4, 4, 4], [1, 1, 5], [2, 2, 6]]


LEAVES = {
    "vector": (spaces.Box(-1, 1, (3,)), (12,)),
    "number": (spaces.Box(-1, 1, ()), (4,)),
    "table": (spaces.Box(-1, 1, (2, 3)), (4, 2, 3)),
    "channels last": (spaces.Box(0, 255, (8, 9, 3), np.uint8), (8, 9, 12)),
    "channels first": (spaces.Box(0, 255, (3, 8, 9), np.uint8), (12, 8, 9)),
    "choice": (spaces.Discrete(3, start=2), (4,)),
    "choices": (spaces.MultiDiscrete([2, 5], start=[1, 0]), (8,)),
    "bits": (spaces.MultiBinary(5), (20,)),
}
EVERYTHING = spaces.Tuple([spaces.Dict([(name, leaf) for name, (leaf, _) in LEAVES.items()])])


@pytest.mark.parametrize("changes", [False, True])
def test_every_space_is_stacked_into_a_space_that_holds_the_result(changes):
    stacker = Stacker(EVERYTHING, 4, choose_axes(EVERYTHING, 4), changes)
    frames = batch_space(EVERYTHING, 4)
    frames.seed(0)
    windows = [part[None] for part in split(EVERYTHING, frames.sample())]
    (stacked,) = take(stacker(windows), 0)
    assert stacker.space.contains((stacked,))
    np.testing.assert_array_equal(stacked["channels last"][..., 3:6], windows[3][0, 1])
    if changes:
        np.testing.assert_array_equal(stacked["vector"][12:], np.diff(windows[0][0], axis=0).ravel())
    else:
        assert {name: part.shape for name, part in stacked.items()} == {name: one[1] for name, one in LEAVES.items()}


class Echo(Draws):
    """Rewards naming the category that was shown two steps before, and never allows the last action."""

    def __init__(self):
        space = spaces.Dict(cue=spaces.Discrete(3), image=spaces.Box(0, 0, (2, 2), np.uint8))
        super().__init__(space, spaces.Discrete(4), lambda obs: self.cues[max(0, len(self.cues) - 3)])

    def reset(self, **options):
        obs, info = super().reset(**options)
        self.cues = [obs["cue"]]
        return obs, info

    def step(self, action):
        result = super().step(action)
        self.cues.append(result[0]["cue"])
        return result

    def action_masks(self):
        return np.array([True, True, True, False])


@pytest.mark.parametrize("learner", [None, DecisionTreeClassifier()])
def test_it_recalls_an_earlier_step_also_after_saving(learner, tmp_path):
    env = Echo()
    run = DAggerWrapper(env, env.answer).learn(History(learner), rounds=1, steps_per_round=300, **QUIET)
    run.policy.save(tmp_path / "policy")
    policy = load_policy(tmp_path / "policy")
    assert evaluate(policy, Echo(), episodes=5, seed=9).mean_return == pytest.approx(1)
    assert policy(env.obs | {"cue": 1}, [True, False, False, False]) == 0


@pytest.mark.parametrize("learner", [None, DecisionTreeClassifier()])
def test_it_learns_velocities_from_positions(learner):
    env = DAggerWrapper(gym.make("CartPole-v1"), classic.cartpole, learner_obs=lambda obs: obs[::2])
    run = env.learn(History(learner), max_labels=400, **QUIET)
    assert evaluate(run.policy, env, episodes=2, seed=9).mean_return > 120  # with one frame, about 40


def test_a_stopped_run_goes_on_exactly(tmp_path):
    def learn(**options):
        env = DAggerWrapper(gym.make("imitation_envs/KartRacing-v0"))
        return env.learn(History(steps=2), rounds=2, steps_per_round=30, **QUIET, **options).policy

    learn(checkpoint=tmp_path, callback=lambda run: False)
    obs = np.full(9, 0.01)
    assert learn(checkpoint=tmp_path)(obs) == learn()(obs)


@pytest.mark.parametrize("steps", [0, 2.5, True, 10**9])
def test_a_bad_number_of_steps_is_refused(steps):
    with pytest.raises(ValueError, match="steps must be"):
        History(steps=steps)


def test_labels_without_episodes_are_refused():
    env = DAggerWrapper(Clock(), dataset=Dataset.from_arrays(np.zeros((5, 2)), np.zeros(5, int)))
    with pytest.raises(ValueError, match="needs whole episodes"):
        env.learn(History(), rounds=0, **QUIET)
