"""What an expert answers is checked: its actions against the space and the mask, its probabilities and its weight."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from asking import Masked, play
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.envs import window
from imitation_envs.experts import (
    Answer,
    Expert,
    KeyboardExpert,
    batched,
    keyboard,
    named,
    privileged,
    remote,
    with_probabilities,
)
from imitation_envs.experts.adapters.kinds import adapt_expert
from imitation_envs.experts.relabel import StoredLabeller
from imitation_envs.learning.policy import RecurrentPolicy
from toys import Clock, Constant, Draws, uneven

UNIT = spaces.Box(-1, 1, (1,))


def clocks():
    return gym.vector.SyncVectorEnv(uneven())


def full_answer(time, number):
    return Answer(int(time) % 2, [0.25, 0.75], weight=1 + number) if number else 1


class Full(Expert):
    def act(self, obs, env):
        return full_answer(*obs)


@pytest.mark.parametrize(
    "expert",
    [
        lambda obs: full_answer(*obs),
        batched(lambda batch: [full_answer(*obs) for obs in batch]),
        privileged(lambda env: full_answer(env.time, env.number)),
        remote(lambda obs: full_answer(*obs)),
        named(Full(), "full"),
    ],
)
def test_any_kind_of_expert_may_give_probabilities_and_a_weight(expert):
    _, step = play(expert, clocks(), 2)
    assert step.labels.tolist() == [1, 1, 1]
    assert step.weights.tolist() == [1, 2, 3]
    assert np.array_equal(step.probabilities, [[np.nan] * 2, [0.25, 0.75], [0.25, 0.75]], equal_nan=True)


def test_one_answer_may_hold_a_batch_and_lasts_one_step():
    def expert(batch):
        chance = batch[:, 1] / 4
        return Answer([0, 0], np.stack([1 - chance, chance], 1), 0.5) if batch[0, 0] == 0 else [1, 1]

    first, second = play(batched(expert), clocks(), 2, asked=[True, False, True])
    assert first.weights.tolist() == [0.5, 1, 0.5] and first.probabilities[2].tolist() == [0.5, 0.5]
    assert second.weights is None and second.probabilities is None and second.labels.tolist() == [1, 0, 1]


def answer_in(space, answer):
    return play(lambda obs: answer, Draws(UNIT, space, None), 1, step=False)[0]


@pytest.mark.parametrize(
    "space, answer, expected",
    [
        (spaces.Discrete(3, start=-1), Answer(-1, [0.33, 0.33, 0.33]), [1 / 3] * 3),
        (spaces.MultiDiscrete([2, 3]), Answer([0, 2], [[1, 0], [0, 0.5, 0.5]]), [1, 0, 0, 0.5, 0.5]),
        (spaces.MultiDiscrete([2, 3]), Answer([0, 2], [1, 0, 0, 0.5, 0.5]), [1, 0, 0, 0.5, 0.5]),
        (spaces.MultiBinary(2), Answer([1, 1], [0.9, 0.8]), [0.9, 0.8]),
        (
            spaces.Dict(arm=UNIT, grip=spaces.Discrete(2), lamp=spaces.MultiBinary(2)),
            Answer({"arm": [0.5], "grip": 1, "lamp": [0, 1]}, {"arm": None, "grip": [0.2, 0.8], "lamp": None}),
            [0, 0.2, 0.8, 0, 1],
        ),
    ],
)
def test_probabilities_are_laid_out_as_scores(space, answer, expected):
    assert np.allclose(answer_in(space, answer).probabilities, [expected])


@pytest.mark.parametrize(
    "space, answer, message",
    [
        (spaces.Discrete(2), Answer(2, [0.5, 0.5]), "not in Discrete"),
        (spaces.Discrete(2), Answer(None), "None, which is not an action"),
        (spaces.Discrete(2), Answer(1, [-1.0, 2.0]), "softmax"),
        (spaces.Discrete(2), Answer(1, [3, 7]), "sum to 1"),
        (spaces.Discrete(2), Answer(1, [np.nan, 1]), "sum to 1"),
        (spaces.Discrete(2), Answer(1, [0.2, 0.3, 0.5]), "needs 2 for each"),
        (spaces.Discrete(2), Answer(1, "likely"), "needs 2 for each"),
        (spaces.MultiBinary(1), Answer([1], [1.5]), r"lie in \[0, 1\]"),
        (UNIT, Answer([0], [1.0]), "has no choices"),
        (spaces.Dict(grip=spaces.Discrete(2)), Answer({"grip": 0}, [1, 0]), "not nested as"),
        *[(UNIT, Answer([0], weight=bad), "one number from 0 up") for bad in (-1, np.nan, np.inf, [1, 2], None)],
    ],
)
def test_an_invalid_answer_is_named(space, answer, message):
    with pytest.raises(ValueError, match=f"the expert answered.*{message}"):
        answer_in(space, answer)


@pytest.mark.parametrize("mark", [lambda fn: fn, remote, lambda fn: batched(lambda rows: list(map(fn, rows)))])
def test_a_forbidden_label_is_an_error_at_that_step(mark):
    assert [step.labels[0] for step in play(mark(lambda obs: int(obs[0]) % 2), Masked(), 4)] == [0, 1, 0, 1]
    with pytest.raises(ValueError, match=r"answered 0, which the action mask \[0 1\] forbids"):
        play(mark(lambda obs: 0), Masked(), 2)
    assert play(mark(lambda obs: 0), Masked(), 2, as_policy=True)[1].labels == 0


def test_a_key_whose_action_is_forbidden_does_nothing(monkeypatch):
    presses = iter([1, 1, 0, 0, 1])
    monkeypatch.setattr(window, "require_screen", lambda reason: None)
    monkeypatch.setattr(keyboard, "_ask", lambda *arguments: next(presses))
    env = Masked()
    env.render_mode = "human"
    assert [step.labels[0] for step in play(KeyboardExpert(), env, 2)] == [0, 1] and not list(presses)


def test_forbidden_actions_get_no_probability_and_a_policy_obeys_the_mask():
    (step,) = play(lambda obs: Answer(0, [0.4, 0.6]), Masked(), 1)
    assert step.probabilities.tolist() == [[1, 0]]
    assert [step.labels[0] for step in play(Constant(0), Masked(), 3)] == [0, 1, 0]


@pytest.mark.parametrize("expert", [lambda obs: [2.6 * np.sign(obs[1])], batched(lambda obs: 2.6 * np.sign(obs[:, 1]))])
def test_actions_beyond_the_bounds_are_clipped_and_counted_with_one_warning(expert):
    with pytest.warns(UserWarning, match="clipped") as heard:
        steps = play(expert, gym.make_vec("Pendulum-v1", 3), 5)
    assert len(heard) == 1 and steps[-1].clipped == 15
    assert all(np.array_equal(step.labels[:, 0], 2 * np.sign(step.observations[:, 1])) for step in steps)


def test_an_answer_is_carried_out_through_rescaled_actions():
    env = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32([0]), np.float32([1]))
    (step,) = play(privileged(lambda env: Answer([1.0], weight=2)), env, 1)
    assert step.labels.tolist() == [[0.75]] and step.weights == 2


def test_each_side_has_its_own_view():
    views = {"learner_obs": lambda obs: obs[:1] * 0, "expert_obs": lambda obs: {"time": obs[0]}}
    assert [step.labels[0] for step in play(lambda obs: int(obs["time"]) % 2, Clock(), 3, **views)] == [0, 1, 0]
    assert play(lambda obs: int(obs.tolist() == [0]), Clock(), 2, as_policy=True, **views)[1].labels == 1


def test_no_expert_is_needed_until_a_label_is():
    assert not play(None, Clock(), 3, asked=[False])[-1].answered.any()
    with pytest.raises(ValueError, match="has no built-in oracle: pass expert="):
        play(None, Clock(), 1)


def test_a_name_goes_round_any_expert():
    table = {0: 1}
    adapter = adapt_expert(named(table, "ann"), adapt_env(gym.make("FrozenLake-v1")))
    assert named(abs, "size")(-2) == 2
    assert adapter.name == "ann" and adapter.expert is table
    with pytest.raises(TypeError, match="the name comes second"):
        named("ann", table)
    with pytest.raises(TypeError, match="Any expert may return an Answer"):
        play(with_probabilities(lambda obs: 0), Clock(), 1)


class Alternates(RecurrentPolicy):
    def initial_state(self, num_envs):
        return (np.zeros(num_envs, int),)

    def advance(self, observations, state):
        return np.eye(2)[state[0]], (1 - state[0],)


def test_a_policy_has_a_memory_for_each_sub_env_and_episode():
    steps = play(Alternates(Clock.observation_space, Clock.action_space), clocks(), 12)
    assert all(np.array_equal(step.labels[step.answered], step.observations[step.answered, 0] % 2) for step in steps)


def test_stored_observations_are_labelled_with_no_env():
    rows, both = np.float32([[0, 0], [1, 1], [2, 2]]), (Clock.observation_space, Clock.action_space)
    [(_, labels, weights, probabilities)] = StoredLabeller(remote(lambda obs: full_answer(*obs)), *both).label(rows)
    assert labels.tolist() == [1, 1, 0] and weights.tolist() == [1, 2, 3] and probabilities[2].tolist() == [0.25, 0.75]
    assert next(StoredLabeller(batched(lambda batch: batch[:, 0] > 0), *both).label(rows)).extras() == {}
    with pytest.raises(ValueError, match="forbids"):
        list(StoredLabeller(lambda obs: 0, *both).label(rows, masks=np.eye(2, dtype=bool)[[0, 0, 1]]))
    for expert in (privileged(lambda env: 0), Full(), Alternates(*both)):
        with pytest.raises(TypeError, match=r"needs the env itself|has a memory"):
            list(StoredLabeller(expert, *both).label(rows))


def test_an_expert_with_a_memory_labels_stored_episodes_across_blocks():
    both = Clock.observation_space, Clock.action_space
    labeller, rows = StoredLabeller(Alternates(*both), *both), np.zeros((3, 2), np.float32)
    labels = [[one.actions.item() for one in labeller.label(rows, steps=steps)] for steps in ([0, 1, 2], [3, 0, 1])]
    assert labels == [[0, 1, 0], [1, 0, 1]]
