"""Plain torch modules as learners."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.nn import functional

from imitation_envs import evaluate, load_policy
from imitation_envs.experts import Answer
from imitation_envs.learning import TorchLearner
from imitation_envs.wrappers import DAggerWrapper
from toys import Counting, Draws

PLANE = spaces.Box(-1, 1, (2,))
SIDES = spaces.Discrete(2)
QUICK = {"rounds": 1, "steps_per_round": 200, "seed": 0, "eval_episodes": 0}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def side(obs):
    return int(obs[0] > 0)


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 32), nn.Tanh(), nn.Linear(32, outputs))


def clone(learner, observation_space=PLANE, action_space=SIDES, answer=side, **options):
    """The policy and the dataset of a short run."""
    env = DAggerWrapper(Anything(observation_space, action_space, answer), answer)
    return env.learn(learner, **QUICK | options).policy, env.dataset


class Anything(Draws):
    """With no reward, so that any action space and any answer will do."""

    def step(self, action):
        assert self.action_space.contains(action), action
        self.time, self.obs = self.time + 1, self.observation_space.sample()
        return self.obs, 0.0, False, self.time == 10, {}


def error(policy, dataset):
    return policy.actions.losses(policy.act(dataset.observations), dataset.expert_actions).mean()


EVERYTHING = spaces.Dict(
    gear=spaces.Discrete(3, start=-1),
    more=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3]), spaces.Box(0, 1000, (1, 2))]),
)
ARM = spaces.Dict(
    grip=spaces.Discrete(3, start=5),
    rest=spaces.Tuple([spaces.Box(-9, 9, (2, 1)), spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]),
)


def move_arm(obs):
    buttons, choices, place = obs["more"]
    return {"grip": obs["gear"] + 6, "rest": (place.T / 1000, buttons, choices)}


@pytest.mark.parametrize("recurrent", [False, True])
def test_the_default_networks_learn_nested_spaces_and_act_in_numpy_as_in_torch(recurrent, tmp_path):
    learner = TorchLearner(recurrent=recurrent, min_steps=80, batch_size=64)
    policy, dataset = clone(learner, EVERYTHING, ARM, move_arm)
    policy.save(tmp_path / "policy")
    episode = [policy._batcher.row(dataset.observations, row) for row in range(10)]
    for one in (policy, load_policy(tmp_path / "policy"), pickle.loads(pickle.dumps(policy))):
        one.reset()
        played = [one(obs) for obs in episode]
        for action, obs in zip(played, episode):
            difference = spaces.flatten(ARM, action) - spaces.flatten(ARM, move_arm(obs))
            assert np.abs(difference).max() < 0.15

    more = tuple(torch.tensor(part[:10]) for part in dataset.observations["more"])
    inputs = {"gear": torch.tensor(dataset.observations["gear"][:10]), "more": (more[0].float(), *more[1:])}
    if recurrent:
        sequence = {"gear": inputs["gear"][None], "more": tuple(part[None] for part in inputs["more"])}
        scores = learner.network(sequence)[0][0]
    else:
        scores = learner.network(inputs)
    assert np.allclose(scores[:, 3:5].detach(), [action["rest"][0].ravel() for action in played], atol=1e-4)


@pytest.mark.parametrize("shape", [(20, 24, 3), (3, 20, 24), (20, 24), (2, 20, 24, 1)])
def test_the_default_network_convolves_an_image_in_any_layout(shape, tmp_path):
    class Shades(spaces.Box):
        def sample(self):
            return super().sample() // 4 + np.uint8(150 * self.np_random.integers(2))

    image = Shades(0, 255, shape, np.uint8)
    policy, dataset = clone(TorchLearner(min_steps=15, epochs=0), image, answer=lambda obs: int(obs.mean() > 100))
    policy.save(tmp_path / "policy")
    assert policy.module.cnns and error(load_policy(tmp_path / "policy"), dataset) == 0


class Heads(nn.Module):
    """A user's own module, from a dict to a dict."""

    def __init__(self):
        super().__init__()
        self.gears = nn.Embedding(3, 4)
        self.body = nn.Sequential(nn.Linear(6, 32), nn.GELU())
        self.move, self.grip = nn.Linear(32, 2), nn.Linear(32, 3)

    def forward(self, obs):
        hidden = self.body(torch.cat([self.gears(obs["gear"]), obs["place"]], 1))
        return {"move": self.move(hidden), "grip": self.grip(hidden)}


def test_a_bare_module_trains_in_place_whatever_the_units(tmp_path):
    observations = spaces.Dict(gear=spaces.Discrete(3), place=spaces.Box(5000, 6000, (2,)))
    actions = spaces.Dict(grip=spaces.Discrete(3), move=spaces.Box(-100, 100, (2,)))
    module = Heads()
    policy, dataset = clone(
        module, observations, actions, lambda obs: {"grip": obs["gear"], "move": obs["place"] / 1e6}
    )
    output = module({key: torch.tensor(part) for key, part in dataset.observations.items()})
    assert np.array_equal(output["grip"].argmax(1), dataset.expert_actions["grip"])
    assert np.abs(output["move"].detach().numpy() - dataset.expert_actions["move"]).mean() < 2e-5

    policy.save(tmp_path / "policy")
    with pytest.raises(ValueError, match="Heads"):
        load_policy(tmp_path / "policy")
    loaded = load_policy(tmp_path / "policy", trusted=[Heads])
    assert np.allclose(loaded.act(dataset.observations)["move"], output["move"].detach())


def test_a_module_in_double_precision_ends_with_the_weights_of_the_runs_policy():
    module = mlp(2, 2).double()
    policy, dataset = clone(TorchLearner(module, min_steps=20), rounds=3, eval_episodes=2)
    assert np.allclose(
        module(torch.tensor(dataset.observations).double()).detach(), policy.scores(dataset.observations)
    )
    assert error(policy, dataset) < 0.05 and not module.training


def test_an_input_that_only_begins_to_move_in_a_later_round_does_not_swamp_the_others():
    class Waking(spaces.Box):
        draws = 0

        def sample(self):
            self.draws += 1
            return super().sample() * np.float32([1, 1 if self.draws > 250 else 1e-4])

    assert error(*clone(mlp(2, 1), Waking(-1, 1, (2,)), spaces.Box(-1, 1, (1,)), lambda obs: obs[:1], rounds=2)) < 1e-3


def test_a_frozen_encoder_stays_as_it_is():
    encoder = nn.Sequential(nn.Linear(2, 16), nn.BatchNorm1d(16), nn.Dropout(0.5)).requires_grad_(False)
    before = copy.deepcopy(encoder.state_dict())
    assert error(*clone(TorchLearner(nn.Sequential(encoder, nn.Linear(16, 2)), min_steps=60))) < 0.05
    assert all(torch.equal(tensor, before[name]) for name, tensor in encoder.state_dict().items())


def test_the_users_optimiser_moves_only_its_own_parameters_at_its_own_rate():
    module = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 2))
    before = copy.deepcopy(module)
    groups = [{"params": module[2].parameters(), "lr": 0}, {"params": module[4].parameters()}]
    optimizer = torch.optim.SGD(groups, lr=0.5, momentum=0.9)
    assert error(*clone(TorchLearner(module, optimizer=optimizer, min_steps=60))) < 0.05
    assert torch.equal(module[0].weight, before[0].weight) and torch.equal(module[2].weight, before[2].weight)
    assert optimizer.param_groups[1]["lr"] == 0.5 and optimizer.state


def test_the_users_loss_is_what_is_minimised():
    def upper_decile(output, labels):
        return torch.maximum(0.9 * (labels - output), 0.1 * (output - labels)).mean(1)

    learner = TorchLearner(loss=upper_decile, optimizer=torch.optim.RMSprop, min_steps=60)
    noise = np.random.default_rng(0)
    policy, _ = clone(learner, spaces.Discrete(1), PLANE, lambda obs: noise.uniform(-1, 1, 2))
    assert policy(0) == pytest.approx([0.8, 0.8], abs=0.2)
    assert error(*clone(TorchLearner(loss=nn.CrossEntropyLoss(reduction="none"), min_steps=30))) < 0.05


def test_weights_and_probabilities_are_fitted():
    coin = np.random.default_rng(0)

    def weighted(obs):
        return Answer(1, weight=9) if coin.random() < 0.3 else Answer(0)

    def doubtful(obs):
        return Answer(0, probabilities=[0.7, 0.3])

    for answer, chance in ((weighted, 0.8), (doubtful, 0.3)):
        policy, _ = clone(TorchLearner(mlp(1, 2), min_steps=60), spaces.Box(0, 1e-9, (1,)), answer=answer)
        scores = torch.tensor(policy.scores(np.full((1, 1), 5e-10, np.float32)))
        assert functional.softmax(scores, 1)[0, 1].item() == pytest.approx(chance, abs=0.1)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_a_fit_that_stops_or_diverges_leaves_the_module_as_it_was(failure):
    calls = Counting(lambda _: 1.0, fail_at=5 if failure is KeyboardInterrupt else None, error=failure)

    def loss(output, labels):
        return functional.cross_entropy(output, labels, reduction="none") * calls(None) / (calls.calls < 9)

    module = mlp(2, 2)
    before = copy.deepcopy(module.state_dict())
    with pytest.raises(failure):
        clone(TorchLearner(module, loss=loss))
    assert all(torch.equal(tensor, before[name]) for name, tensor in module.state_dict().items())
    assert torch.equal(module(torch.ones(2)), torch.func.functional_call(mlp(2, 2), before, torch.ones(2)))


def test_what_cannot_work_is_refused_by_name():
    expert = Counting(side)
    env = DAggerWrapper(Draws(PLANE, SIDES, side), expert)
    with pytest.raises(ValueError, match=r"gives shape \(3, 1\), but Discrete\(2\) needs 2 numbers"):
        env.learn(mlp(2, 1))
    with pytest.raises(ValueError, match=r"cannot be called as module\(obs\) for observations in Box"):
        env.learn(mlp(3, 2))
    with pytest.raises(ValueError, match=r"module\(obs, None\) -> \(output, state\)"):
        env.learn(TorchLearner(mlp(2, 2), recurrent=True))
    with pytest.raises(ValueError, match="batch_first=True"):
        env.learn(nn.GRU(2, 2))
    with pytest.raises(ValueError, match="none of the module's parameters"):
        TorchLearner(mlp(2, 2), optimizer=torch.optim.SGD(mlp(2, 2).parameters()))
    assert expert.calls == 0
    with pytest.raises(ValueError, match="one number for each of the 128 rows"):
        env.learn(TorchLearner(loss=nn.CrossEntropyLoss()), **QUICK)


class Driver(nn.Module):
    def __init__(self, env):
        super().__init__()
        self.layers = mlp(spaces.flatdim(env.observation_space), 1)
        self.squash = torch.tanh

    def forward(self, obs):
        return self.squash(self.layers(obs.flatten(1)))


@pytest.mark.parametrize("recurrent", [False, True])
def test_a_stopped_run_goes_on_to_the_same_weights(recurrent, tmp_path):
    def weights(**options):
        torch.manual_seed(0)
        env = DAggerWrapper(gym.make("imitation_envs/KartRacing-v0"))
        learner = TorchLearner(None if recurrent else Driver(env), recurrent=recurrent, min_steps=5)
        env.learn(learner, **QUICK | {"steps_per_round": 20} | options)
        return nn.utils.parameters_to_vector(learner.network.parameters())

    weights(rounds=1, checkpoint=tmp_path)
    assert torch.equal(weights(rounds=2, checkpoint=tmp_path), weights(rounds=2))


def test_a_module_that_was_trained_serves_as_the_expert():
    module = mlp(2, 2)
    clone(TorchLearner(module, min_steps=60))
    assert evaluate(module, Draws(PLANE, SIDES, side), episodes=5, seed=1).mean_return > 0.9
