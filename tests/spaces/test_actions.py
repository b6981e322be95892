"""Actions in their three forms, masks and clipping."""

import pickle

import numpy as np
import pytest
from gymnasium import spaces

from imitation_envs.spaces.actions import Actions
from imitation_envs.spaces.clipping import Clipping
from imitation_envs.spaces.compatibility import layout
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.nested import Batcher

ARM = spaces.Dict(move=spaces.Box(-2, 2, (2,)), grip=spaces.Discrete(3, start=-1))
CHOOSING = [
    spaces.Discrete(4, start=2),
    spaces.MultiDiscrete([[2, 3], [4, 2]]),
    spaces.MultiBinary(3),
    ARM,
    spaces.Tuple([spaces.MultiBinary(2), ARM, spaces.Box(0, 1, ())]),
]
SPACES = [spaces.Box(-1, 1, (2, 2)), spaces.Box(0, 9, (2,), np.int32), *CHOOSING]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_every_form_of_a_batch_holds_the_same_actions(space):
    actions = Actions(space)
    packed = actions.random(5, np.random.default_rng(0))
    assert (packed.shape, packed.dtype) == ((5, *actions.shape), actions.dtype)
    singles = [actions.one(packed, row) for row in range(5)]
    assert all(map(space.contains, singles))
    scores = actions.to_scores(packed)
    assert scores.shape == (5, actions.score_width)
    for again in (
        actions.pack(actions.unpack(packed)),
        actions.pack(actions.from_scores(scores)),
        actions.from_values(actions.to_values(packed)),
        actions.check_many(singles, 5, "it gave"),
        actions.check_many(packed, 5, "it gave"),
        actions.check_many(actions.unpack(packed), 5, "it gave"),
        np.array([actions.check_one(single, "it gave") for single in singles], actions.dtype),
    ):
        np.testing.assert_array_equal(again, packed)
    assert not actions.losses(actions.unpack(packed), packed).any()


@pytest.mark.parametrize("space", CHOOSING, ids=str)
def test_nothing_forbidden_is_chosen(space):
    actions, rng = Actions(space), np.random.default_rng(0)
    mask = rng.random((400, actions.mask_width)) < 0.6
    mask = mask[actions.allows_any(mask)]
    free = actions.random(len(mask), rng)
    allowed = actions.allowed(free, mask)
    assert 0 < allowed.mean() < 1
    scores = rng.choice([-np.inf, np.nan, -1, 1, 1e35], (len(mask), actions.score_width))
    for chosen in (actions.random(len(mask), rng, mask), actions.obey(free, mask), actions.from_scores(scores, mask)):
        assert actions.allowed(chosen, mask).all()
    np.testing.assert_array_equal(actions.obey(free, mask)[allowed], free[allowed])
    best = actions.pack(actions.from_scores(actions.to_scores(free), mask))
    np.testing.assert_array_equal(best[allowed], free[allowed])


@pytest.mark.parametrize(
    ("space", "given", "flat"),
    [
        (spaces.Discrete(3), np.int8([1, 0, 1]), [1, 0, 1]),
        (spaces.MultiDiscrete([2, 3]), (np.int8([0, 1]), np.int8([1, 1, 0])), [0, 1, 1, 1, 0]),
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), [1, 0, 0, 1, 1, 1]),
        (spaces.MultiBinary(2), np.array([True, False]), [1, 1, 1, 0]),
        (spaces.MultiDiscrete([2, 3]), [[0, 1], [1, 1, 0]], [0, 1, 1, 1, 0]),
        (ARM, {"grip": [True, False, True]}, [1, 0, 1]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2)]), (None, [0, 1]), [1, 1, 0, 1]),
    ],
)
def test_masks_are_read_as_gymnasium_writes_them(space, given, flat):
    assert Actions(space).read_mask(given, 1).tolist() == [flat]


def test_a_mask_of_another_width_is_refused():
    with pytest.raises(ValueError, match=r"action mask \[1, 0\] does not fit Discrete\(3\)"):
        Actions(spaces.Discrete(3)).read_mask([1, 0], 1)


@pytest.mark.parametrize(
    "answer",
    [{"move": [0, 0]}, {"move": [0, 0], "grip": 2}, {"move": [0, np.nan], "grip": 0}, {"move": [0], "grip": 0}, 1],
)
def test_what_is_no_nested_action_is_refused(answer):
    with pytest.raises(ValueError, match="it gave"):
        Actions(ARM).check_one(answer, "it gave", Clipping("it gave"))


def test_key_order_changes_neither_packing_nor_layout():
    other = spaces.Dict(grip=ARM["grip"], move=ARM["move"])
    assert list(other) != list(ARM)
    assert Actions(other).dtype == Actions(ARM).dtype
    assert layout(other) == layout(ARM)


def test_values_beyond_the_bounds_are_clipped_and_counted_with_one_warning():
    actions, clipping = Actions(spaces.Box(-2, 2, (1,))), Clipping("it gave")
    with pytest.warns(UserWarning, match="clipped") as heard:
        one = actions.check_one([2.6], "it gave", clipping)
        many = actions.check_many([[-3.0], [1.0]] * 100, 200, "it gave", clipping)
    assert (one.item(), many[:2].ravel().tolist()) == (2, [-2, 1])
    assert (clipping.count, len(heard)) == (101, 1)
    for wrong, allowing in (([2.6], None), ([np.inf], clipping)):
        with pytest.raises(ValueError, match="not in Box"):
            actions.check_one(wrong, "it gave", allowing)


def test_labels_in_other_units_are_refused():
    degrees = np.random.default_rng(0).uniform(-90, 90, (100, 1))
    with pytest.raises(ValueError, match="other units"):
        Actions(spaces.Box(-1.6, 1.6, (1,))).check_many(degrees, 100, "it gave", Clipping("it gave"))


def test_a_model_that_gives_nan_still_gives_an_action():
    actions = Actions(spaces.Box(np.float32([1, -np.inf]), np.float32([2, np.inf])))
    assert actions.from_values(np.full((1, 2), np.nan)).tolist() == [[1, 0]]


@pytest.mark.parametrize("kind", [Actions, Batcher, Features])
def test_helpers_are_rebuilt_from_their_space(kind):
    original = kind(ARM)
    assert vars(pickle.loads(pickle.dumps(original))).keys() == vars(original).keys()
