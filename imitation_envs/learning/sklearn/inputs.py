"""The matrix of features that an estimator is fitted to, made a block at a time so that only the result is large."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
from gymnasium import spaces
from sklearn.base import BaseEstimator
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.utils import get_tags

from imitation_envs.data.examples import Examples
from imitation_envs.learning.sklearn.estimators import Estimator, Matrix, takes_nan
from imitation_envs.spaces.features import Features
from imitation_envs.spaces.nested import leaves

_BLOCK = 1 << 22  # numbers that are unpacked at a time
_SPARSE_WIDTH, _SPARSE_DENSITY = 1000, 0.1  # bits in a row, and the share of them that are set


def wants_sparse(estimator: Estimator, examples: Examples) -> bool:
    """Whether the features are many bits of which few are set, and the estimator takes a sparse matrix."""
    parts = leaves(examples.observation_space)
    bits = sum(spaces.flatdim(leaf) for leaf in parts if not isinstance(leaf, spaces.Box))
    if bits < _SPARSE_WIDTH or not isinstance(estimator, BaseEstimator):
        return False
    if takes_nan(estimator) and any(leaf.dtype.kind == "f" for leaf in parts):  # which it does only in an array
        return False
    sample = Features(examples.observation_space)(examples.observations(examples.sample(64)))
    return get_tags(estimator).input_tags.sparse and bool((sample != 0).mean() < _SPARSE_DENSITY)


def feature_matrix(estimator: Estimator, examples: Examples, first: int, sparse: bool) -> Matrix:
    """The features of the labels from position `first` on."""
    features = Features(examples.observation_space)
    width = len(features.continuous)
    copies_to_double = isinstance(estimator, LinearSVC | LinearSVR)
    dtype = np.float64 if copies_to_double else features.dtype
    starts = range(first, len(examples), max(1, _BLOCK // width))
    blocks = (features(examples.observations(slice(start, start + starts.step))) for start in starts)
    if sparse:
        return _compressed(blocks, width, dtype)
    inputs = np.empty((len(examples) - first, width), dtype)
    for start, block in zip(starts, blocks):
        inputs[start - first : start - first + len(block)] = block
    return inputs


def _compressed(blocks: Iterator[np.ndarray], width: int, dtype: type) -> scipy.sparse.csr_matrix:
    """One sparse matrix. Its buffers grow in place, where stacking the blocks would hold everything twice."""
    values, columns, counts = bytearray(), bytearray(), [np.zeros(1, int)]
    for block in blocks:
        filled = np.flatnonzero(block != 0)  # several times faster than scipy's own conversion
        values += block.ravel()[filled].astype(dtype).tobytes()
        columns += (filled % width).astype(np.int32).tobytes()
        counts.append(np.bincount(filled // width, minlength=len(block)))
    starts = np.concatenate(counts).cumsum()
    shape = len(starts) - 1, width
    return scipy.sparse.csr_matrix((np.frombuffer(values, dtype), np.frombuffer(columns, np.int32), starts), shape)
