"""Hypothesis strategies for the spaces that a dataset or a policy may have."""

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

SHAPES = array_shapes(min_dims=1, max_dims=3, max_side=3)
WHOLE = [np.int8, np.uint8, np.int16, np.int32, np.int64]


@st.composite
def boxes(draw):
    dtype = draw(st.sampled_from([np.float32, np.float64, np.float16, np.bool_, *WHOLE]))
    shape = draw(st.just(()) | SHAPES)
    if dtype is np.bool_:
        return spaces.Box(0, 1, shape, dtype)
    lows, highs = ([0, 1, 7], [7, 100]) if dtype in WHOLE else ([-np.inf, -0.1, 0], [1 / 3, 50, np.inf])
    low, high = (draw(arrays(float, shape, elements=st.sampled_from(side))).astype(dtype) for side in (lows, highs))
    return spaces.Box(low, high, shape, dtype)


@st.composite
def multi_discretes(draw):
    sizes = draw(arrays(int, SHAPES, elements=st.integers(1, 4)))
    start = draw(arrays(int, sizes.shape, elements=st.integers(-2, 2)))
    return spaces.MultiDiscrete(sizes, draw(st.sampled_from([np.int64, np.int8])), start=start)


ACTION_SPACES = st.one_of(
    boxes(),
    st.builds(spaces.Discrete, st.integers(1, 5), start=st.integers(-3, 3), dtype=st.sampled_from([np.int64, np.int8])),
    multi_discretes(),
    st.builds(spaces.MultiBinary, st.integers(1, 17) | SHAPES.map(list)),
)


def observation_spaces(keys):
    def nest(inner):
        pairs = st.dictionaries(keys, inner, min_size=1, max_size=3).map(lambda parts: list(parts.items()))
        return pairs.map(spaces.Dict) | st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)

    return st.recursive(ACTION_SPACES, nest, max_leaves=4)
