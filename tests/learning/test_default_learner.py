"""The network that `learn` fits when it is given no learner."""

import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from imitation_envs import Dataset, evaluate, load_policy
from imitation_envs.experts import Answer
from imitation_envs.learning import Examples
from imitation_envs.learning.default import learner as learner_module
from imitation_envs.learning.default.images import ImagePolicy, Patches
from imitation_envs.learning.default.learner import DefaultLearner
from imitation_envs.learning.network import NetworkPolicy
from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.nested import take
from imitation_envs.wrappers import DAggerWrapper
from toys import Draws

VECTOR = spaces.Box(-1, 1, (3,))
QUIET = {"seed": 0, "eval_episodes": 0, "progress": False}


def examples_of(observation_space, action_space, observations, actions, **options):
    dataset = Dataset.from_arrays(observations, actions)
    dataset.adopt_spaces(Draws(observation_space, action_space, None))
    return Examples(dataset, **options)


def draws(space, rows, seed=0):
    batch = batch_space(space, rows)
    batch.seed(seed)
    return batch.sample()


def held_out_loss(observation_space, action_space, observations, answer):
    """The policy that all rows but the last 100 give, and its loss on those."""
    fitted, held_out = take(observations, slice(None, -100)), take(observations, slice(-100, None))
    policy = DefaultLearner().fit(examples_of(observation_space, action_space, fitted, answer(fitted)), 0)
    return policy, Actions(action_space).losses(policy.act(held_out), answer(held_out)).mean()


def dots(shape, axis, rows):
    """Black images with a white square, and how far to the right each square is, from 0 to 1."""
    rng, (height, width) = np.random.default_rng(0), shape[axis : axis + 2]
    images, places = np.zeros((rows, *shape), np.uint8), rng.integers(0, [height - 4, width - 4], (rows, 2))
    for image, (y, x) in zip(images, places):
        image[(slice(None),) * axis + (slice(y, y + 5), slice(x, x + 5))] = 255
    return images, places[:, 1:] / np.float32(width - 4)


CASES = {
    "box": (VECTOR, spaces.Box(-np.inf, np.inf, (2,)), lambda x: np.stack([x[:, 0] * x[:, 1], 50 + x[:, 2]], 1), 0.002),
    "choice": (VECTOR, spaces.Discrete(3, start=-1), lambda x: x.argmax(1) - 1, 0.05),
    "choices": (VECTOR, spaces.MultiDiscrete([2, 2], start=[5, 0]), lambda x: (x[:, :2] > 0) + np.array([5, 0]), 0.05),
    "buttons": (spaces.MultiBinary(5), spaces.MultiBinary(2), lambda x: x[:, :2] ^ x[:, 2:4], 0),
    "table": (spaces.Discrete(40, start=3), spaces.Discrete(6), lambda x: x * x % 7 % 6, 0),
    "nested": (
        spaces.Dict(flag=spaces.Discrete(2), pair=spaces.Tuple([VECTOR, spaces.MultiDiscrete([3, 2])])),
        spaces.Dict(go=spaces.Box(-1, 1, (1,)), gear=spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(1)])),
        lambda x: {"go": x["pair"][0][:, :1], "gear": (x["pair"][1][:, 0], x["flag"][:, None])},
        0.002,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_it_learns_in_every_kind_of_space(case):
    observation_space, action_space, answer, most = CASES[case]
    policy, loss = held_out_loss(observation_space, action_space, draws(observation_space, 500), answer)
    assert type(policy) is NetworkPolicy and loss <= most


@pytest.mark.parametrize("action_space", [spaces.Box(-0.5, 0.5, (3,)), spaces.Discrete(3, start=2)])
def test_one_observation_gets_the_action_that_it_gets_in_a_batch(action_space):
    layers = [(np.eye(3, dtype=np.float32), np.zeros(3, np.float32), "tanh")]
    policy, observations = NetworkPolicy(VECTOR, action_space, layers), draws(VECTOR, 10)
    observations[0, 1] = np.nan
    np.testing.assert_allclose([policy(obs) for obs in observations], policy.act(observations), atol=1e-6)


def test_units_come_from_the_data_and_not_from_the_bounds():
    space, units = spaces.Box(-1e9, 1e9, (3,), float), np.array([1e-3, 1e5, 1e-9])
    observations = draws(VECTOR, 400) * units + [0, 3e6, 1]
    _, loss = held_out_loss(
        space, spaces.Box(-1e4, 1e4, (1,)), observations, lambda x: x[:, :1] * (x[:, 1:2] - 3e6) / 1e5
    )
    assert np.sqrt(loss) < 3e-5  # the labels reach 1e-3


@pytest.mark.parametrize("glitch", [9999, -1e30])
def test_one_wild_reading_does_not_hide_an_input(glitch):
    observations = draws(VECTOR, 300)
    observations[7, 0] = glitch
    space, actions = spaces.Box(-np.inf, np.inf, (3,)), spaces.Box(-1, 1, (1,))
    _, loss = held_out_loss(space, actions, observations, lambda x: x[:, :1].clip(-1, 1))
    assert loss < 1e-3


def test_it_learns_from_thousands_of_sparse_bits():
    bits = np.zeros((400, 27_000), np.int8)
    rng = np.random.default_rng(0)
    np.put_along_axis(bits, rng.integers(10, 60, (400, 3)) * 400, 1, axis=1)
    bits[np.arange(400), rng.integers(3, size=400)] = 1
    policy, loss = held_out_loss(spaces.MultiBinary(27_000), spaces.Discrete(3), bits, lambda x: x[:, :3].argmax(1))
    assert loss == 0 and policy(bits[-1]) == bits[-1, :3].argmax()


@pytest.mark.parametrize(("shape", "axis"), [((19, 25, 3), 0), ((2, 45, 30), 1), ((24, 24), 0)])
def test_it_reads_an_image_beside_a_vector_and_is_saved_whole(shape, axis, tmp_path):
    images, places = dots(shape, axis, 400)
    offsets = draws(VECTOR, 400)
    space = spaces.Dict(image=spaces.Box(0, 255, shape, np.uint8), offset=VECTOR)
    observations, labels = {"image": images, "offset": offsets}, places + offsets[:, :1] / 2
    examples = examples_of(space, spaces.Box(-2, 2, (1,)), take(observations, slice(300)), labels[:300])
    policy = DefaultLearner().fit(examples, 0)
    assert type(policy) is ImagePolicy
    assert abs(policy.act(observations) - labels)[300:].mean() < 0.1  # either input alone leaves 0.25
    policy.save(tmp_path / "policy")
    np.testing.assert_array_equal(load_policy(tmp_path / "policy").act(observations), policy.act(observations))


def test_patches_hold_the_sums_of_blocks_of_pixels():
    image = np.random.default_rng(0).integers(256, size=(1, 90, 50, 3), dtype=np.uint8)
    cut = Patches(image.shape[1:], 0)
    patches = cut(image).reshape(*cut.grid, 4, 4, 3)
    assert (cut.block, cut.grid) == ([3, 2], [8, 7]) and patches.sum() == image.sum()
    np.testing.assert_array_equal(patches[2, 1, 3, 2], image[0, 33:36, 12:14].sum((0, 1)))


def test_more_frames_than_a_pool_holds_are_read_a_pool_at_a_time(monkeypatch):
    monkeypatch.setattr(learner_module, "_POOL_NUMBERS", 1 << 18)
    monkeypatch.setattr(learner_module, "BLOCK", 1 << 17)
    images, places = dots((20, 20), 0, 30_000)
    examples = examples_of(spaces.Box(0, 255, (20, 20), np.uint8), spaces.Box(0, 1, (1,)), images, places, new=100)
    learner = DefaultLearner()
    learner.fit(examples.subset(slice(200)), 0)
    tracemalloc.start()
    policy = learner.fit(examples, 1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * images.size  # which is what they would take as floats
    assert abs(policy.act(images[:200]) - places[:200]).mean() < 0.03


def test_a_fit_goes_on_exactly_from_a_saved_policy_and_a_restart_owes_it_nothing(tmp_path):
    observations = draws(VECTOR, 60)
    labels = np.sin(3 * observations)

    def fitted(learner, rows, **options):
        return learner.fit(examples_of(VECTOR, VECTOR, observations[:rows], labels[:rows], **options), rows)

    learner, resumed = DefaultLearner(), DefaultLearner()
    first = fitted(learner, 30)
    first.save(tmp_path / "policy")
    resumed.adopt(load_policy(tmp_path / "policy"))
    warm, again = (fitted(one, 60, new=30).act(observations) for one in (learner, resumed))
    restarted = fitted(learner, 60, new=30, restart=True).act(observations)
    np.testing.assert_array_equal(warm, again)
    np.testing.assert_array_equal(restarted, fitted(DefaultLearner(), 60).act(observations))
    np.testing.assert_array_equal(first.act(observations), load_policy(tmp_path / "policy").act(observations))
    assert not np.array_equal(warm, restarted)


def test_an_input_that_starts_to_move_does_not_swamp_the_others():
    observations = draws(VECTOR, 200)
    observations[:100, 1] *= 1e-4
    learner, labels = DefaultLearner(), observations[:, :1]
    learner.fit(examples_of(VECTOR, spaces.Box(-1, 1, (1,)), observations[:100], labels[:100]), 0)
    policy = learner.fit(examples_of(VECTOR, spaces.Box(-1, 1, (1,)), observations, labels, new=100), 1)
    unseen = draws(VECTOR, 100, seed=1)
    assert abs(policy.act(unseen) - unseen[:, :1]).mean() < 0.02


def test_a_rounds_cost_does_not_grow_with_the_dataset(monkeypatch):
    steps, slopes = [], learner_module.Loss.slopes
    monkeypatch.setattr(learner_module.Loss, "slopes", lambda *arguments: steps.append(1) or slopes(*arguments))
    observations = draws(VECTOR, 200_000)
    examples, learner = examples_of(VECTOR, VECTOR, observations, np.sin(9 * observations), new=64), DefaultLearner()
    learner.fit(examples.subset(slice(50)), 0)
    steps.clear()
    learner.fit(examples, 1)
    assert len(steps) <= 600


def test_it_fits_the_experts_probabilities():
    env = Draws(spaces.Discrete(1), spaces.Discrete(3), lambda obs: 0)
    wrapper = DAggerWrapper(env, lambda obs: Answer(0, probabilities=[0.6, 0.3, 0.1]))
    chances = np.exp(wrapper.learn(rounds=1, steps_per_round=20, **QUIET).policy.scores(np.array([0]))[0])
    np.testing.assert_allclose(chances / chances.sum(), [0.6, 0.3, 0.1], atol=0.02)


def test_a_heavy_label_outweighs_many_light_ones():
    answers = iter([Answer(1, weight=30), *[Answer(0)] * 19])
    wrapper = DAggerWrapper(Draws(spaces.Discrete(1), spaces.Discrete(2), lambda obs: 0), lambda obs: next(answers))
    assert wrapper.learn(rounds=1, steps_per_round=20, **QUIET).policy(0) == 1


class MostlyForbidden(Draws):
    """Allows action 0 at every fifth step only."""

    def action_masks(self):
        return np.array([self.time % 5 == 0, True])


def test_a_label_says_nothing_against_an_action_that_was_forbidden():
    env = MostlyForbidden(spaces.Discrete(1), spaces.Discrete(2), lambda obs: 0)
    wrapper = DAggerWrapper(env, lambda obs: int(env.action_masks().argmax()))
    policy = wrapper.learn(rounds=1, steps_per_round=40, **QUIET).policy
    assert (policy(0, [True, True]), policy(0, [False, True])) == (0, 1)


def test_it_drives_the_kart_from_pixels():
    env = gym.make("imitation_envs/KartRacing-v0", obs_type="pixels", obs_size=(19, 25))
    policy = DAggerWrapper(env).learn(max_labels=500, **QUIET).policy
    assert evaluate(policy, env, episodes=1, seed=5).metrics["falls"] == 0
