"""Envs that take and return torch tensors."""

import copy

import gymnasium as gym
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the torch extra")

from sklearn.linear_model import Ridge

from imitation_envs import evaluate
from imitation_envs.adapters.kinds import adapt_env
from imitation_envs.adapters.layers import kind_of
from imitation_envs.experts import batched
from imitation_envs.wrappers import DAggerWrapper, VectorDAggerWrapper
from simulators import IsaacPoints, ManiSkillPoints, ManiSkillVectorPoints, NumpyPoints

VIEWS = {"learner_obs": "policy", "expert_obs": "teacher"}
QUICK = {"rounds": 2, "steps_per_round": 90, "seed": 0, "progress": False}
SIMULATORS = [
    (DAggerWrapper, IsaacPoints),
    (VectorDAggerWrapper, IsaacPoints),
    (DAggerWrapper, ManiSkillPoints),
    (VectorDAggerWrapper, ManiSkillVectorPoints),
]


@batched
def numpy_expert(observations):
    return np.clip(-observations[:, :2], -1, 1)


@batched
def torch_expert(observations):
    return torch.clamp(-observations[:, :2] * torch.ones(1, requires_grad=True), -1, 1)


def episodes_of(dataset):
    return [
        (one.observations.tolist(), one.expert_actions.tolist(), one.rewards.tolist(), one.terminated)
        for one in dataset.episodes
    ]


@pytest.mark.parametrize(("wrapper", "simulator"), SIMULATORS)
@pytest.mark.parametrize("num_envs", [1, 3])
def test_a_tensor_env_gives_the_dataset_and_the_policy_that_numpy_gives(wrapper, simulator, num_envs):
    plain = VectorDAggerWrapper(NumpyPoints(num_envs), numpy_expert, **VIEWS)
    tensors = wrapper(simulator(num_envs), torch_expert, **VIEWS)
    policies = [env.learn(Ridge(), **QUICK).policy for env in (plain, tensors)]
    assert episodes_of(tensors.dataset) == episodes_of(plain.dataset)
    scores = [evaluate(policy, env, episodes=num_envs, seed=1) for policy, env in zip(policies, (plain, tensors))]
    np.testing.assert_array_equal(*(score.returns for score in scores))
    idle = evaluate(lambda obs: [0, 0], plain, episodes=num_envs, seed=1)
    assert scores[1].mean_return > idle.mean_return / 2


def test_gymnasiums_own_converters_change_nothing():
    single = lambda: gym.make("CartPole-v1")  # noqa: E731
    vector = lambda: gym.make_vec("CartPole-v1", 3)  # noqa: E731
    for wrapper, make, convert in [
        (DAggerWrapper, single, gym.wrappers.NumpyToTorch),
        (VectorDAggerWrapper, vector, gym.wrappers.vector.NumpyToTorch),
    ]:
        plain = wrapper(make(), lambda obs: int(obs[2] + obs[3] > 0))
        tensors = wrapper(convert(make()), lambda obs: torch.sum(obs[2:]).gt(0).long())
        for env in (plain, tensors):
            env.learn(Ridge(), eval_episodes=0, **QUICK)
        assert episodes_of(tensors.dataset) == episodes_of(plain.dataset)


@pytest.mark.parametrize(("wrapper", "simulator"), SIMULATORS)
def test_the_wrapper_hands_tensors_on(wrapper, simulator):
    env = wrapper(
        simulator(), torch_expert, learner_obs=lambda obs: torch.flip(obs["policy"], [0]), expert_obs="teacher"
    )
    assert env.single_observation_space.shape == (2,) and env.observation_space.shape == (3, 2)
    first, _ = env.reset(seed=0)
    obs, *columns, info = env.step(torch.ones(3, 2, requires_grad=True) / 2)
    added = [info[key] for key in ("expert_action", "executed_action", "expert_acted", "_expert_action")]
    assert all(isinstance(value, torch.Tensor) for value in (first, obs, *columns, *added))
    assert torch.allclose(obs, first + 0.5)
    assert torch.equal(info["expert_action"], (-first.flip(1)).clamp(-1, 1))
    assert torch.equal(env.step(np.zeros((3, 2)))[0], obs)


def test_a_missing_final_observation_is_never_the_next_episodes_first():
    env = DAggerWrapper(IsaacPoints(1, compute_final_obs=False), torch_expert, **VIEWS)
    env.reset(seed=0)
    for _ in range(5):
        env.step(torch.ones(1, 2))
    observations = env.dataset.episodes[0].observations
    np.testing.assert_allclose(observations - observations[0], np.c_[[0, 1, 2, 3, 3], [0, 1, 2, 3, 3]], atol=1e-5)


@pytest.mark.parametrize("simulator", [ManiSkillPoints, ManiSkillVectorPoints])
def test_success_is_read_from_the_episode_that_ended(simulator):
    adapter = adapt_env(simulator(), "policy")
    adapter.reset(0)
    for _ in range(4):
        result = adapter.step(np.clip(-adapter.obs, -1, 1))
    assert adapter.ended.tolist() == [True, False, False]
    assert adapter.info(result, 0) == {"success": True}
    assert isinstance(copy.deepcopy(adapter).to_env(1), torch.Tensor)


def test_a_batch_that_hides_its_resets_is_refused():
    simulator = IsaacPoints(compute_final_obs=False)
    simulator.metadata = {}
    with pytest.raises(ValueError, match="autoreset_mode"):
        DAggerWrapper(simulator, torch_expert, **VIEWS).learn(Ridge(), **QUICK)


def test_a_batch_of_one_that_a_wrapper_has_unbatched_is_a_single_env():
    unbatched = gym.Wrapper(ManiSkillPoints(1))
    assert kind_of(unbatched) == "vector"
    unbatched.observation_space = ManiSkillPoints.single_observation_space
    assert kind_of(unbatched) == "single"
