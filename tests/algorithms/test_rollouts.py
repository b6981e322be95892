import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from classic import cartpole
from imitation_envs import evaluate, make_vec_env
from imitation_envs.algorithms import aggrevate, dagger, lols, searn
from imitation_envs.experts import Expert, batched, make_expert, privileged
from imitation_envs.wrappers import DAggerWrapper, Intervention, SB3DAggerWrapper, VectorDAggerWrapper
from toys import Clock

KART = "imitation_envs/KartRacing-v0"
BRIEF = {"rounds": 2, "steps_per_round": 36, "seed": 0, "eval_episodes": 0}


class Lock(gym.Env):
    """Three steps. Action 1 at the first opens a prize of 5 at the last; action 0 always earns 1 at once."""

    observation_space, action_space = spaces.Box(0, 3, (2,)), spaces.Discrete(2)
    place = opened = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.opened = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.opened |= int(self.place == 0 and action == 1)
        self.place += 1
        reward = 1.0 - action + 5 * (self.place == 3 and self.opened)
        return np.array([self.place, self.opened], np.float32), reward, self.place == 3, False, {}


class TwoLocks(Lock):
    """Action 1 earns 1 at the second step and 5 at the first, but there only if it is played at the second too."""

    def step(self, action):
        earned = (1 + 5 * self.opened if action else 0) if self.place == 1 else 1.0 - action
        obs, _, *rest = super().step(action)
        return obs, earned, *rest


class Forgetful(Lock, gym.utils.EzPickle):
    def __init__(self):
        gym.utils.EzPickle.__init__(self)


class Saved(gym.Wrapper):
    def get_state(self):
        return self.env.place, self.env.opened

    def set_state(self, state):
        self.env.place, self.env.opened = state


def greedy(obs):
    return 0


def costed_searn(env, learner, **options):
    return searn(env, learner, alpha=1, costs=True, **options)


def vector(mode):
    return lambda expert: VectorDAggerWrapper(gym.vector.SyncVectorEnv([Lock] * 3, autoreset_mode=mode), expert)


FACES = {
    "single": lambda expert: DAggerWrapper(Lock(), expert),
    "get_state": lambda expert: DAggerWrapper(Saved(Forgetful()), expert),
    **{mode.name: vector(mode) for mode in gym.vector.AutoresetMode},
    "sb3": lambda expert: SB3DAggerWrapper(VecNormalize(DummyVecEnv([Lock] * 3)), expert),
}


@pytest.mark.parametrize("face", FACES)
@pytest.mark.parametrize("algorithm", [aggrevate, lols, costed_searn])
def test_the_best_action_becomes_the_label(algorithm, face):
    env = FACES[face](greedy)
    run = algorithm(env, DecisionTreeClassifier(), **BRIEF)
    assert np.array_equal(env.dataset.expert_actions, env.dataset.observations[:, 0] == 0)
    assert np.array_equal(env.dataset.observations[:, 0].sum(), len(env.dataset))  # steps 0, 1 and 2, undisturbed
    assert evaluate(run.policy, Lock(), episodes=1).mean_return == 7  # the teacher gets 3


@pytest.mark.parametrize("algorithm", [aggrevate, lols, costed_searn])
def test_an_sb3_learner_passes_the_teacher(algorithm):
    run = algorithm(FACES["sb3"](greedy), PPO("MlpPolicy", Lock(), seed=0), **BRIEF)
    assert evaluate(run.policy, Lock(), episodes=1).mean_return == 7


@pytest.mark.parametrize("setting", [{"rollout_horizon": 2}, {"discount": 0.3}, {"candidates": [0]}])
def test_a_prize_out_of_reach_is_missed(setting):
    run = aggrevate(FACES["single"](greedy), DecisionTreeClassifier(), **BRIEF, **setting)
    assert evaluate(run.policy, Lock(), episodes=1).mean_return == 3


def test_lols_finds_what_takes_two_departures_from_the_expert():
    def score(algorithm):
        run = algorithm(DAggerWrapper(TwoLocks(), greedy), DecisionTreeClassifier(), **BRIEF | {"rounds": 6})
        return evaluate(run.policy, TwoLocks(), episodes=1).mean_return

    assert score(aggrevate) == 3
    assert score(lambda *arguments, **options: lols(*arguments, expert_share=0, **options)) == 7
    assert score(costed_searn) == 7


@pytest.mark.parametrize("face", ["single", "NEXT_STEP", "sb3"])
@pytest.mark.parametrize("algorithm", [aggrevate, lols])
def test_expert_calls_in_rollouts_are_counted(algorithm, face):
    calls = []
    record = algorithm(FACES[face](lambda obs: calls.append(obs) or 0), DecisionTreeClassifier(), **BRIEF).history[-1]
    assert record["queries"] == len(calls) > record["labels"] == 72


def test_each_rollout_has_its_own_copy_of_the_experts_memory():
    class Counter(Expert):
        def reset(self, env):
            self.steps = 0

        def act(self, obs, env):
            assert self.steps == obs[0] == env.place
            return 0

        def observe(self, executed_action):
            self.steps += 1

    for face in ("single", "get_state", "NEXT_STEP", "sb3"):
        run = aggrevate(FACES[face](Counter()), DecisionTreeClassifier(), **BRIEF)
        assert run.policy(np.zeros(2)) == 1


def test_rollouts_leave_the_real_episodes_as_they_were():
    def observations(algorithm):
        env = DAggerWrapper(gym.make("FrozenLake-v1"), lambda obs: 1)
        algorithm(env, DecisionTreeClassifier(), **BRIEF | {"rounds": 1, "steps_per_round": 30})
        return env.dataset.observations

    assert np.array_equal(observations(aggrevate), observations(dagger))


def test_batched_and_copied_rollouts_agree():
    def labels(wrap, env, expert=None):
        env = wrap(env, expert or make_expert(env, skill=0))
        run = aggrevate(env, Ridge(), rollout_horizon=40, **BRIEF | {"rounds": 1, "steps_per_round": 40})
        return env.dataset.expert_actions.tolist(), env.dataset.weights.tolist(), run.history[0]["queries"]

    oracle = make_expert(gym.make(KART), skill=0).unbound
    reader = privileged(lambda env: oracle.label(env.game, env.state)[0])
    copied = labels(DAggerWrapper, gym.make(KART, max_episode_steps=60), reader)
    assert max(copied[1]) > 2  # a fall was at stake
    assert labels(DAggerWrapper, gym.make(KART, max_episode_steps=60)) == copied
    assert labels(VectorDAggerWrapper, gym.make_vec(KART, 1, max_episode_steps=60)) == copied
    assert labels(SB3DAggerWrapper, make_vec_env(KART, 1, max_episode_steps=60)) == copied


def test_a_function_of_observations_is_rolled_out_on_a_native_batch():
    sizes = []
    expert = batched(lambda obs: sizes.append(len(obs)) or obs[:, 3:4])
    aggrevate(VectorDAggerWrapper(gym.make_vec(KART, 4), expert), Ridge(), candidates=3, rollout_horizon=5, **BRIEF)
    assert set(sizes) == {4, 4 * (3 + 1)}


def test_a_foreign_native_batch_is_copied():
    env = VectorDAggerWrapper(gym.make_vec("CartPole-v1", 4), cartpole)
    run = aggrevate(env, DecisionTreeClassifier(), rollout_horizon=5, **BRIEF)
    assert run.history[-1]["queries"] == 72 * (1 + 2 * 4)


def test_an_env_that_has_rendered_is_copied():
    env = DAggerWrapper(gym.make("CartPole-v1", render_mode="rgb_array"), cartpole)
    env.reset(seed=0)
    env.render()
    run = aggrevate(env, DecisionTreeClassifier(), rollout_horizon=2, **BRIEF)
    assert run.history[-1]["queries"] == 72 * 3 and env.render().shape == (400, 600, 3)


def kart_run(**options):
    env = gym.make_vec(KART, 2)
    env = VectorDAggerWrapper(env, make_expert(env, skill=0))
    run = lols(env, Ridge(), rollout_horizon=30, **BRIEF | {"rounds": 3, "steps_per_round": 160} | options)
    return env.dataset.expert_actions.tolist(), env.dataset.weights.tolist(), run.history[-1]["queries"]


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    kart_run(checkpoint=tmp_path, rounds=2)
    assert kart_run(checkpoint=tmp_path) == kart_run()
    with pytest.raises(ValueError, match="different run"):
        kart_run(checkpoint=tmp_path, discount=0.5)


def test_workers_roll_out_too():
    labels, weights, queries = kart_run(workers=2)
    assert len(labels) == 480 and max(weights) > 2
    assert 480 * 6 * 29 / 3 < queries < 480 * 6 * 29  # the expert plays a round's roll-outs, then half


class Unpicklable(Lock):
    def __init__(self):
        self.lock = threading.Lock()


@pytest.mark.parametrize(("env", "cause"), [(Forgetful, "lost its state"), (Unpicklable, "cannot pickle")])
def test_an_env_without_a_true_copy_is_refused(env, cause):
    for wrapped in (DAggerWrapper(env(), greedy), VectorDAggerWrapper(gym.vector.SyncVectorEnv([env] * 2), greedy)):
        with pytest.raises(ValueError, match=f"{cause}.*get_state"):
            aggrevate(wrapped, DecisionTreeClassifier())
        assert len(wrapped.dataset) == 0


def test_envs_in_other_processes_are_refused():
    env = VectorDAggerWrapper(gym.make_vec("CartPole-v1", 1, "async"), cartpole)
    with pytest.raises(ValueError, match="use SyncVectorEnv"):
        aggrevate(env, DecisionTreeClassifier())
    env.close()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"candidates": 1}, "candidates must be a whole number"),
        ({"candidates": 10**9}, "limit is 256"),
        ({"candidates": []}, "must be a list"),
        ({"candidates": [[0.0], [7.0]]}, "7"),
        ({"rollout_horizon": 0}, "rollout_horizon"),
        ({"discount": 1.5}, "discount"),
        ({"expert_share": -1}, "expert_share"),
    ],
)
def test_bad_settings_are_refused(setting, message):
    with pytest.raises(ValueError, match=message):
        lols(DAggerWrapper(gym.make(KART)), Ridge(), **setting)


def test_an_expert_that_may_abstain_is_refused():
    with pytest.raises(ValueError, match="always answers"):
        aggrevate(DAggerWrapper(Lock(), greedy, query=Intervention()), DecisionTreeClassifier())


def test_an_expert_that_closes_over_the_env_reads_the_copy_in_a_roll_out(tmp_path):
    def labels(expert_for, folder):
        cart = gym.make("CartPole-v1")
        env = DAggerWrapper(cart, expert_for(cart))
        options = {"rounds": 1, "steps_per_round": 20, "seed": 0, "eval_episodes": 0, "checkpoint": tmp_path / folder}
        aggrevate(env, Ridge(), rollout_horizon=20, **options)
        return env.dataset.expert_actions.tolist()

    closure = labels(lambda cart: lambda obs: int(cart.unwrapped.state[2:].sum() > 0), "closure")
    assert closure == labels(lambda cart: lambda obs: int(obs[2:].sum() > 0), "plain")


class Lottery(Clock):
    """The first action earns `early` times itself at once, and loses 9 times itself at step 30."""

    def __init__(self, early):
        super().__init__(40)
        self.early = early

    def step(self, action):
        self.first = action if self.time == 0 else self.first
        obs, _, *rest = super().step(action)
        return obs, self.first * {1: self.early, 30: -9}.get(self.time, 0), *rest


@pytest.mark.parametrize(
    "early, advice, horizon, label", [(1, 1, None, 1), (1, 0, None, 0), (0, 1, None, 0), (1, 1, 50, 0)]
)
def test_by_default_early_rewards_decide_but_never_for_a_loss_in_the_end(early, advice, horizon, label):
    env = DAggerWrapper(Lottery(early), lambda obs: advice)
    aggrevate(env, Ridge(), rollout_horizon=horizon, rounds=1, steps_per_round=1, eval_episodes=0)
    assert env.dataset.expert_actions.tolist() == [label]


def test_default_lols_passes_a_flawed_teacher_on_a_wide_batch():
    levels = gym.make_vec("imitation_envs/Platformer-v0", 64, action_type="discrete")
    teacher = make_expert(levels, skill=0.5)
    run = lols(VectorDAggerWrapper(levels, teacher), seed=0)
    ours, theirs = (
        evaluate(one, levels, episodes=200, seed=10**6).metrics["progress"] for one in (run.policy, teacher)
    )
    assert ours > theirs + 0.05
