"""`learner_obs=` and `expert_obs=`."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.views import batched
from imitation_envs.wrappers import DAggerWrapper
from toys import KINDS, Clock, Draws, drive, uneven, wrap

SCENE = spaces.Dict(
    cell=spaces.Discrete(5), picture=spaces.Box(0, 255, (4, 6, 3), np.uint8), state=spaces.Box(-1, 1, (4,))
)
ANY = (-np.inf, np.inf)


@pytest.mark.parametrize(
    ("raw", "view", "space"),
    [
        (SCENE, "state", SCENE["state"]),
        (SCENE, ["state", "cell"], spaces.Dict(state=SCENE["state"], cell=SCENE["cell"])),
        (SCENE, lambda obs: obs["cell"], SCENE["cell"]),
        (SCENE, lambda obs: obs["state"][::2], spaces.Box(*ANY, (2,))),
        (SCENE, lambda obs: [max(0, float(obs["state"][0]))], spaces.Box(*ANY, (1,), np.float64)),
        (SCENE, lambda obs: obs["picture"][::2], spaces.Box(0, 255, (2, 6, 3), np.uint8)),
        (SCENE, batched(lambda obs: {"up": obs["state"] > 0}), spaces.Dict(up=spaces.MultiBinary(4))),
        (SCENE, lambda obs: (obs["cell"], obs["state"]), spaces.Tuple([SCENE["cell"], SCENE["state"]])),
        (spaces.Box(0, 1, (4,)), [0, 2], spaces.Box(0, 1, (2,))),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), 1, spaces.Discrete(3)),
        (spaces.Discrete(500), lambda obs: obs // 20, spaces.Discrete(25)),
        (spaces.Discrete(12), lambda obs: np.array(divmod(obs, 4)), spaces.MultiDiscrete([3, 4])),
    ],
)
def test_a_views_space_holds_what_the_wrapper_returns(raw, view, space):
    env = DAggerWrapper(Draws(raw, spaces.Discrete(2), lambda obs: 0), lambda obs: 0, learner_obs=view)
    assert env.observation_space == env.dataset.observation_space == space
    assert space.contains(env.reset(seed=0)[0]) and space.contains(env.step(0)[0])


@pytest.mark.parametrize("kind", KINDS)
def test_each_side_sees_its_own_view_of_the_same_step(kind):
    def overwrite(obs):
        obs += 100
        return obs[:1]

    env = wrap(kind, uneven(), lambda obs: int(obs[0] < -1), learner_obs=overwrite, expert_obs=batched(np.negative))
    infos = drive(env, 12)
    env.close()
    for episode in env.dataset.episodes:
        assert episode.observations[:, 0].tolist() == list(range(100, 101 + len(episode)))
        assert episode.expert_actions.tolist() == [time > 1 for time in range(len(episode))]
    if kind == "same_step":
        assert infos[2]["final_obs"][0].tolist() == [103]
    if kind == "dummy":
        assert infos[2][0]["terminal_observation"].tolist() == [103]


def test_a_batched_view_always_gets_a_row_for_each_sub_env():
    offsets = np.float32([[10], [20], [30]])
    env = wrap("same_step", uneven(), lambda obs: 0, learner_obs=batched(lambda obs: np.c_[obs[:, :1], offsets]))
    drive(env, 4)
    assert env.dataset.episodes[0].observations.tolist() == [[time, 10] for time in range(4)]


def test_finding_a_views_space_disturbs_no_generator():
    def first_draws(**views):
        env = gym.make("CartPole-v1")
        env.reset(seed=0), env.observation_space.seed(0)
        DAggerWrapper(env, lambda obs: 0, **views)
        return env.reset()[0].tolist(), env.observation_space.sample().tolist()

    assert first_draws(learner_obs=lambda obs: obs[::2]) == first_draws()


def test_a_view_may_need_a_running_env():
    clock = Clock()
    env = DAggerWrapper(clock, lambda obs: 0, learner_obs=lambda obs: np.float32([2 * clock.time]))
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    drive(env, 3)
    assert env.dataset.observations.ravel().tolist() == [0, 2, 4]


def test_a_view_that_reads_the_env_follows_it_into_a_copy_and_allows_no_twin():
    def make():
        return gym.make("imitation_envs/Tightrope-v0")

    env = make()
    adapter = adapt_env(env, lambda obs: np.float32(env.unwrapped.state["steps"]))
    adapter.reset(0)
    other = adapt_env(make())
    other.copy_views(adapter)
    other.reset(0)
    for one in (other, copy.deepcopy(adapter)):
        one.step(one.actions.blank(1))
        assert one.obs.item() == 1
    assert adapter.twin(2) is None and env.unwrapped.state["steps"] == 0


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ("stat", r"not 'stat': its keys are \['cell', 'picture', 'state'\]"),
        ([], "must be a key"),
        (lambda obs: obs["stat"], "learner_obs fails .* KeyError"),
        (lambda obs: None, "must return numbers"),
    ],
)
def test_a_view_that_does_not_fit_is_refused(view, message):
    with pytest.raises(ValueError, match=message):
        adapt_env(Draws(SCENE, spaces.Discrete(2), None), view)


def test_a_game_goes_on_from_its_state_and_a_twin_keeps_the_views():
    first, second = (
        adapt_env(gym.make_vec("imitation_envs/KartRacing-v0", 2, "sync"), [1, 0], np.abs) for _ in range(2)
    )
    first.reset(3)
    first.step(first.actions.random(2, first.rng))
    second.load_state_dict(first.state_dict())
    for adapter in (first, second):
        adapter.step(adapter.actions.random(2, adapter.rng))
    assert np.array_equal(first.expert_obs, second.expert_obs) and second.steps.tolist() == [2, 2]
    twin = adapt_env(gym.make("imitation_envs/KartRacing-v0"), [1, 0]).twin(3)
    assert np.array_equal(twin.reset(0)[0], twin.raw_obs[:, [1, 0]])
