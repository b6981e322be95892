"""Whatever else plays during a run: a callback, a second wrapper, an `eval_env`, and an SB3 model by itself."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import NormalizeObservation, RecordEpisodeStatistics
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import SubprocVecEnv

from classic import cartpole
from imitation_envs import algorithms, evaluate
from imitation_envs.experts import named, privileged
from imitation_envs.learning import SklearnLearner
from imitation_envs.learning.composites import MixturePolicy
from imitation_envs.wrappers import DAggerWrapper

pytestmark = pytest.mark.filterwarnings("ignore:NormalizeObservation has been frozen", "ignore:no episode ended")
QUICK = {"seed": 0, "eval_episodes": 0}


def cart():
    return gym.make("CartPole-v1")


def counting(calls):
    def expert(obs):
        calls.append(obs)
        return cartpole(obs)

    return expert


@pytest.mark.parametrize("resets", [True, False])
def test_a_callback_that_plays_spends_no_labels_and_leaves_no_gap_in_an_episode(resets):
    def play(run):
        if resets:
            env.reset()
        while not env.step(0)[2]:
            pass

    calls = []
    env = DAggerWrapper(cart(), counting(calls), beta=1)
    env.learn(Ridge(), rounds=3, steps_per_round=20, callback=play, **QUICK)
    assert len(calls) == len(env.dataset) == 60
    assert [len(episode) for episode in env.dataset.episodes] == [20] * 3


def test_a_copy_that_a_callback_makes_goes_on_labelling():
    env, copies = DAggerWrapper(cart(), cartpole), []
    env.learn(Ridge(), rounds=1, steps_per_round=20, callback=lambda run: copies.append(copy.deepcopy(env)), **QUICK)
    copies[0].learn(Ridge(), rounds=1, steps_per_round=10, **QUICK)
    assert len(copies[0].dataset) == 30


def test_a_learner_whose_own_fit_is_a_mixture_is_given_that_back():
    class Bagging(SklearnLearner):
        def fit(self, examples, seed):
            return MixturePolicy([super().fit(examples, seed)] * 2, [0.5, 0.5])

        def adopt(self, policy):
            self.adopted = policy

    learner = Bagging(Ridge())
    assert DAggerWrapper(cart(), cartpole).learn(learner, max_labels=20, **QUICK).policy is learner.adopted


def test_a_models_env_may_have_lost_its_processes():
    model = PPO("MlpPolicy", SubprocVecEnv([lambda: gym.make("CartPole-v1")], "spawn"), device="cpu")
    model.env.processes[0].kill()
    model.env.processes[0].join()
    env = DAggerWrapper(cart(), cartpole)
    env.learn(model, max_labels=20, **QUICK)
    assert len(env.dataset) == 20


def test_wrapping_twice_asks_once():
    calls = []
    inner = DAggerWrapper(cart(), counting(calls))
    DAggerWrapper(inner, counting(calls)).learn(Ridge(), max_labels=100, **QUICK)
    assert len(calls) == 100 and len(inner.dataset) == 0
    with pytest.raises(ValueError, match="two DAgger wrappers"):
        algorithms.aggrevate(DAggerWrapper(inner, cartpole), Ridge(), max_labels=10)


@pytest.mark.parametrize("outside", [RecordEpisodeStatistics, lambda env: gym.vector.SyncVectorEnv([lambda: env])])
def test_an_eval_env_that_shows_the_view_does_not_get_it_again(outside):
    def wrapped():
        return DAggerWrapper(cart(), cartpole, learner_obs=[3, 2, 1, 0])

    how = {"rounds": 1, "steps_per_round": 200, "eval_episodes": 2, "seed": 0}
    plain, viewed = (wrapped().learn(Ridge(), eval_env=env, **how) for env in (cart(), outside(wrapped())))
    assert viewed.history[-1]["mean_return"] == plain.history[-1]["mean_return"] > 100


@pytest.mark.parametrize("kind", [PPO, DQN])
def test_a_model_that_takes_no_mask_learns_to_avoid_what_is_forbidden(kind):
    env = DAggerWrapper(gym.make("Taxi-v4"), privileged(lambda taxi: int(taxi.action_mask(taxi.s).argmax())), beta=0)
    model = kind("MlpPolicy", env, seed=0, device="cpu")
    env.learn(model, rounds=1, steps_per_round=400, **QUICK)
    actions, _ = model.predict(env.dataset.observations, deterministic=True)
    assert np.mean(actions == env.dataset.expert_actions) > 0.97


def test_a_models_own_env_normalises_as_the_training_env_does():
    training, own = NormalizeObservation(cart()), NormalizeObservation(cart())
    DAggerWrapper(training, cartpole).learn(PPO("MlpPolicy", own, device="cpu"), max_labels=20, **QUICK)
    assert np.array_equal(own.reset(seed=0)[0], training.reset(seed=0)[0])


def test_a_normaliser_that_only_the_models_env_has_is_refused_before_any_label():
    env = DAggerWrapper(cart(), cartpole)
    with pytest.raises(ValueError, match="round the normalised env"):
        env.learn(PPO("MlpPolicy", NormalizeObservation(env), device="cpu"), max_labels=20)
    assert len(env.dataset) == 0


@pytest.mark.parametrize("algorithm", [algorithms.smile, algorithms.searn, algorithms.forward_training])
def test_a_finished_run_of_many_members_gives_a_new_model_the_last(algorithm, tmp_path):
    for _ in range(2):
        model, env = PPO("MlpPolicy", cart(), device="cpu"), DAggerWrapper(cart(), cartpole)
        run = algorithm(env, model, rounds=2, steps_per_round=300, checkpoint=tmp_path, **QUICK)
        observations = env.dataset.observations
        actions, _ = model.predict(observations, deterministic=True)
        assert np.array_equal(actions, run.policy.members[-1].act(observations))


def test_one_model_cannot_be_both_expert_and_learner():
    model = PPO("MlpPolicy", cart(), device="cpu")
    with pytest.raises(ValueError, match="load the model twice"):
        DAggerWrapper(cart(), model).learn(model)
    tree = DecisionTreeClassifier().fit([[0] * 4], [1])  # of which only clones are fitted
    assert DAggerWrapper(cart(), tree).learn(tree, max_labels=10, **QUICK).policy([0] * 4) == 1


def test_a_named_module_is_known_as_the_wrappers_own_expert():
    module = torch.nn.Linear(4, 2)
    env = DAggerWrapper(cart(), named(module, "teacher"), learner_obs=[0, 2])
    assert (
        evaluate(module, env, episodes=2, seed=0).mean_return
        == evaluate(module, cart(), episodes=2, seed=0).mean_return
    )


def test_workers_get_the_weights_that_a_module_had_when_it_was_wrapped():
    module = torch.nn.Linear(4, 2)
    module.weight.data[:], module.bias.data = 0, torch.tensor([0.0, 1.0])
    env = DAggerWrapper(cart(), module)
    module.bias.data *= -1
    env.learn(Ridge(), rounds=1, steps_per_round=20, workers=2, **QUICK)
    assert env.dataset.expert_actions.tolist() == [1] * 20
