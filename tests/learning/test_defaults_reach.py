"""Quick versions of the tables in benchmarks/defaults.py: what learning reaches with no settings."""

from statistics import median

import gymnasium as gym
import pytest

import grid_worlds
import outside
from imitation_envs import Dataset, algorithms, evaluate
from imitation_envs.learning import History
from imitation_envs.wrappers import DAggerWrapper, VectorDAggerWrapper

pytestmark = pytest.mark.filterwarnings("ignore:.*clipped")

QUIET = {"seed": 0, "eval_episodes": 0, "progress": False}


def gets_there(body, learner, budget, view=None):
    """Whether some round's policy has 90% of the expert's return. The run stops at the first."""
    env = DAggerWrapper(outside.make_body(body), outside.expert(body), learner_obs=view)
    verdicts = []

    def goes_on(run):
        verdicts.append(outside.reaches(body, run.policy, episodes=2, view=view))
        return not verdicts[-1]

    env.learn(learner, max_labels=budget, callback=goes_on, **QUIET)
    return verdicts[-1]


def test_the_default_network_walks_within_3000_labels():
    assert gets_there("Walker2d", None, 3000)


def test_a_blind_student_with_a_history_hops_within_10000_labels():
    assert gets_there("Hopper", History(), 10_000, outside.blind("Hopper"))


def test_recordings_alone_get_a_fit_that_is_long_enough():
    env = DAggerWrapper(outside.make_body("Walker2d"), dataset=Dataset.from_arrays(*outside.recordings("Walker2d")))
    policy = algorithms.behavior_cloning(env, rounds=0, **QUIET).policy
    assert median(outside.returns("Walker2d", policy, episodes=3)) > 0.9 * outside.expert_return("Walker2d", 2)


def test_a_thousand_karts_learn_the_whole_lap():
    kart = "imitation_envs/KartRacing-v0"
    policy = VectorDAggerWrapper(gym.make_vec(kart, 1024)).learn(max_labels=600, **QUIET).policy
    assert evaluate(policy, gym.make(kart), episodes=2, seed=5).metrics["falls"] == 0


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1"])
def test_dagger_equals_the_expert_in_a_grid_world(name):
    expert = grid_worlds.best_actions(name)
    policy = DAggerWrapper(grid_worlds.make(name), expert).learn(max_labels=300, **QUIET).policy
    learnt, best = (evaluate(one, grid_worlds.make(name), episodes=20, seed=5).mean_return for one in (policy, expert))
    assert learnt == best
