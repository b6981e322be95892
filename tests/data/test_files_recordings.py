"""`Dataset.from_arrays` takes what people have, and says what is wrong with the rest."""

from types import MappingProxyType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from imitation_envs import Dataset
from imitation_envs.spaces.nested import leaves, split

ROWS, LABELS = np.array([[0, 1], [2, 0], [4, 1], [6, 1]]), [0, 1, 2, 1]
BOX, CHOICE, DIGIT = spaces.Box(-9, 9, (2,)), spaces.Discrete(3), spaces.Discrete(10)
PAIR, NAMED = spaces.Tuple([DIGIT, DIGIT]), spaces.Dict(a=DIGIT, b=spaces.Box(0, 1, (1,)))
FRAME = pd.DataFrame({"a": ROWS[:, 0] * 1.0, "b": ROWS[:, 1] == 1}, index=[9, 7, 5, 3])


def adopted(observations, actions, observation_space=BOX, action_space=CHOICE):
    dataset = Dataset.from_arrays(observations, actions)
    dataset.adopt_spaces(SimpleNamespace(observation_space=observation_space, action_space=action_space))
    return dataset


OBSERVATIONS = {
    "lists": (ROWS.tolist(), BOX),
    "list of arrays": (list(ROWS), BOX),
    "tuple of arrays": (tuple(ROWS), BOX),
    "frame": (FRAME, BOX),
    "nullable frame": (FRAME.convert_dtypes(), BOX),
    "series of arrays": (pd.Series(list(ROWS)), BOX),
    "floats for categories": (ROWS * 1.0, spaces.MultiDiscrete([7, 2])),
    "list of tuples": (list(map(tuple, ROWS)), PAIR),
    "tuple of tuples": (tuple(map(tuple, ROWS)), PAIR),
    "tuple of columns": (tuple(ROWS.T), PAIR),
    "tuple of column vectors": ((ROWS[:, :1], ROWS[:, 1:]), PAIR),
    "uneven tuples": ([(row[:1], row[1]) for row in ROWS], spaces.Tuple([spaces.Box(0, 9, (1,)), DIGIT])),
    "list of dicts": (FRAME.to_dict("records"), NAMED),
    "dict of series": (dict(FRAME), NAMED),
}


@pytest.mark.parametrize("observations, space", OBSERVATIONS.values(), ids=OBSERVATIONS)
def test_observations(observations, space):
    parts = split(space, adopted(observations, LABELS, space).observations)
    assert [(part.dtype, part.shape[1:]) for part in parts] == [(leaf.dtype, leaf.shape) for leaf in leaves(space)]
    np.testing.assert_array_equal(np.column_stack(parts), ROWS)


def test_as_many_steps_as_numbers_are_not_transposed():
    assert adopted(tuple(ROWS[:2]), [0, 1]).observations.tolist() == [[0, 1], [2, 0]]
    assert [part.tolist() for part in adopted([(0, 1), (2, 3)], [0, 1], PAIR).observations] == [[0, 2], [1, 3]]


ACTIONS = {
    "tuple": tuple(LABELS),
    "floats": np.array(LABELS, float),
    "column vector": np.array(LABELS)[:, None],
    "list of arrays": list(map(np.array, LABELS)),
    "series": pd.Series(LABELS, FRAME.index, dtype="Int64"),
    "categories": pd.Series(LABELS, dtype="category"),
    "frame": pd.DataFrame({"action": LABELS}),
}


@pytest.mark.parametrize("space", [CHOICE, spaces.Box(0, 2, (1,))])
@pytest.mark.parametrize("actions", ACTIONS.values(), ids=ACTIONS)
def test_actions(actions, space):
    expected = np.array(LABELS, space.dtype).reshape(4, *space.shape)
    np.testing.assert_array_equal(adopted(ROWS, actions, BOX, space).expert_actions, expected, strict=True)


@pytest.mark.parametrize(
    "observations, actions, space, reason",
    [
        (ROWS, LABELS[:3], BOX, "4 observations but 3 actions"),
        (ROWS, [0, 0.5, 1, 1], BOX, r"0.5, which is not in Discrete\(3\)"),
        (ROWS, np.eye(3)[LABELS], BOX, r"needs shape \(4,\)"),
        (ROWS, ["left"] * 4, BOX, "actions must be an array of numbers"),
        (ROWS, [0, None, 1, 1], BOX, "actions must be an array of numbers"),
        ([], [], BOX, "a row for each step"),
        ([[1, 2], [1]], [0, 1], BOX, "rows of observations differ in shape"),
        (np.where(ROWS == 4, np.nan, ROWS), LABELS, BOX, "NaN, first in row 2"),
        (ROWS[:, 0], LABELS, BOX, r"of shape \(\) do not fit Box"),
        (ROWS + 6, LABELS, PAIR, r"include 10, which is not in Discrete\(10\)"),
        (ROWS / 8, LABELS, spaces.Box(0, 255, (2,), np.uint8), "values that do not fit"),
        ({"a": ROWS}, LABELS, BOX, "not nested as Box"),
        ({"a": LABELS}, LABELS, NAMED, "not nested as Dict"),
    ],
)
def test_errors(observations, actions, space, reason):
    with pytest.raises(ValueError, match=reason):
        adopted(observations, actions, space)


NESTED_ACTIONS = {
    "columns": (dict(FRAME), NAMED),
    "any mapping": (MappingProxyType({"b": ROWS[:, 1], "a": ROWS[:, 0]}), NAMED),
    "list of dicts": (FRAME.to_dict("records"), NAMED),
    "list of tuples": (list(map(tuple, ROWS)), PAIR),
    "tuple of columns": (tuple(ROWS.T), PAIR),
}


@pytest.mark.parametrize("observations, observation_space", [(ROWS, BOX), (tuple(ROWS.T), PAIR)])
@pytest.mark.parametrize("actions, space", NESTED_ACTIONS.values(), ids=NESTED_ACTIONS)
def test_nested_actions(actions, space, observations, observation_space):
    dataset = adopted(observations, actions, observation_space, space)
    np.testing.assert_array_equal(np.column_stack(split(space, dataset.expert_actions)), ROWS)


def test_actions_beyond_the_bounds_are_clipped_and_counted_with_one_warning():
    torque = spaces.Box(-2, 2, (1,))
    with pytest.warns(UserWarning, match="2.6") as heard:
        dataset = adopted(ROWS, [2.6, 0, -3, 1], BOX, torque)
    assert (dataset.expert_actions.ravel().tolist(), dataset.clipped, len(heard)) == ([2, 0, -2, 1], 2, 1)
    with pytest.raises(ValueError, match="other units"):
        adopted(np.zeros((200, 2)), np.linspace(-180, 180, 200), BOX, torque)


@pytest.mark.parametrize("value", [255, -10.5, np.inf])
def test_observations_outside_the_box_are_refused_by_name(value):
    space = spaces.Dict(place=BOX)
    assert len(adopted({"place": [[0, 9.2]]}, [0], space)) == 1  # as envs overshoot themselves
    with pytest.raises(ValueError, match=rf"observations\['place'\] .* do not fit Box.*{value}.* in entry 1"):
        adopted({"place": [[0, 0], [0, value]]}, [0, 0], space)
