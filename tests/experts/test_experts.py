"""Every kind of expert gets the input that it expects, and its answer lands on the right step, in sb3's envs too."""

import json
import threading

import gymnasium as gym
import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from imitation_envs import evaluate
from imitation_envs.experts import Expert, batched, make_expert, privileged
from imitation_envs.wrappers import DAggerWrapper
from toys import KINDS, Clock, drive, uneven, wrap

KART = "imitation_envs/KartRacing-v0"
STRAIGHT = np.float32([0])


class Remembers(Expert):
    """Knows the step's parity only from what it has heard."""

    def reset(self, env):
        self.heard = []

    def act(self, obs, env):
        assert len(self.heard) == env.time == obs[0]
        return len(self.heard) % 2

    def observe(self, executed_action):
        self.heard.append(executed_action)


EXPERTS = {
    "batched": batched(lambda obs: obs[:, 0].astype(int) % 2),
    "privileged": privileged(lambda env: env.time % 2),
    "memory": Remembers(),
    "estimator": DecisionTreeClassifier().fit([[time, 0] for time in range(8)], [0, 1] * 4),
}


@pytest.mark.parametrize("kind", [*KINDS, "subproc"])
@pytest.mark.parametrize("name", EXPERTS)
def test_each_kind_labels_the_step_that_it_was_asked_about(kind, name):
    env = wrap(kind, uneven(), EXPERTS[name])
    drive(env, 20)
    env.close()
    assert len(env.dataset) >= 20
    assert np.array_equal(env.dataset.expert_actions, env.dataset.observations[:, 0] % 2)


def test_an_error_in_a_subprocess_reaches_the_user():
    env = wrap("async", uneven(), privileged(lambda env: 1 // (2 - env.number) * 0))
    with pytest.raises(ZeroDivisionError):
        drive(env, 1)
    env.close()
    assert len(env.dataset) == 2


@pytest.mark.parametrize("kind", ["single", "next_step", "same_step", "dummy"])
def test_an_oracles_label_belongs_to_the_same_step_as_the_pixels(kind):
    def make():
        return gym.make(KART, obs_type="pixels", obs_size=(16, 16), max_episode_steps=30)

    env, plain = wrap(kind, [make, make]), make()
    drive(env, 40, STRAIGHT + 0.3)
    expert, (obs, _), episode = make_expert(plain), plain.reset(seed=0), env.dataset.episodes[0]
    assert len(episode) == 30
    for stored, label in zip(episode.observations, episode.expert_actions):
        assert np.array_equal(stored, obs) and label == expert(obs)
        obs = plain.step(STRAIGHT + 0.3)[0]


def test_labels_are_carried_out_through_rescaled_actions():
    env = DAggerWrapper(gym.wrappers.RescaleAction(gym.make(KART), np.float32([0]), np.float32([10])), beta=1)
    plain = DAggerWrapper(gym.make(KART), beta=1)
    drive(env, 200, STRAIGHT), drive(plain, 200, STRAIGHT)
    assert np.allclose(env.dataset.expert_actions, 5 + 5 * plain.dataset.expert_actions, atol=1e-3)


def test_an_action_wrapper_that_cannot_be_inverted_is_refused():
    with pytest.raises(ValueError, match="TransformAction changes what actions mean"):
        DAggerWrapper(gym.wrappers.TransformAction(gym.make(KART), np.negative, None))


def test_a_table_is_an_expert_and_a_function_gets_plain_ints():
    for expert in (
        np.arange(16) % 4,
        {cell: cell % 4 for cell in range(16)},
        lambda obs: json.loads(json.dumps(obs)) % 4,
    ):
        env = DAggerWrapper(gym.make("FrozenLake-v1"), expert)
        drive(env, 20, 1)
        assert np.array_equal(env.dataset.expert_actions, env.dataset.observations % 4)


def test_a_third_partys_env_names_its_own_oracle():
    env = gym.make("CartPole-v1")
    env.unwrapped.metadata = env.metadata | {"oracle": "classic:cartpole"}
    assert evaluate(make_expert(env), env, episodes=1, seed=0).mean_return == 500
    with pytest.raises(ValueError, match="no skill setting"):
        make_expert(env, skill=0.5)


@pytest.mark.parametrize("expert, message", [(3, "must be a function"), (Remembers, "class")])
def test_what_is_no_expert_is_refused(expert, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DAggerWrapper(Clock(), expert)


class Counts(Expert):
    def reset(self, env):
        self.steps = 0

    def act(self, obs, env):
        return self.steps % 2

    def observe(self, executed):
        self.steps += 1


def test_two_envs_may_share_an_expert_with_a_memory():
    expert = Counts()
    first, second = DAggerWrapper(Clock(), expert), DAggerWrapper(Clock(), expert)
    for _ in range(2):
        first.reset(), second.reset()
        for env in (first, second, first, first, second):
            env.step(0)
    assert first.dataset.expert_actions.tolist() == [0, 1, 0] * 2
    assert second.dataset.expert_actions.tolist() == [0, 1] * 2


def test_a_shared_expert_that_cannot_be_copied_fails_only_if_both_episodes_go_on():
    expert = Counts()
    expert.lock = threading.Lock()
    first, second = DAggerWrapper(Clock(), expert), DAggerWrapper(Clock(), expert)
    for env in (first, second, first):
        env.reset()
        env.step(0)
    with pytest.raises(RuntimeError, match="make one for each"):
        second.step(0)


def test_an_expert_with_no_memory_is_shared_as_it_is():
    class Client(Expert):
        def act(self, obs, env):
            with self.lock:
                return 1

    expert = Client()
    expert.lock = threading.Lock()
    envs = gym.vector.SyncVectorEnv([lambda: DAggerWrapper(Clock(), expert)] * 2)
    envs.reset()
    assert [envs.step([0, 0])[4]["expert_action"].tolist() for _ in range(2)] == [[1, 1]] * 2
