"""Random batches for a fit: single rows, or windows of whole episodes for a module with a memory.

Both read the dataset a block at a time, so the heap that a fit takes does not grow with the dataset.
"""

import itertools
import math
import operator
from collections.abc import Iterator

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from imitation_envs.data.examples import Examples
from imitation_envs.learning.scaling import BLOCK, sample_positions
from imitation_envs.learning.torch.losses import Loss, Targets
from imitation_envs.learning.torch.scorer import Scorer
from imitation_envs.learning.torch.tensors import Tensors, map_tensors, to_tensors
from imitation_envs.spaces.nested import split
from imitation_envs.spaces.normalizer import Normalizer
from imitation_envs.spaces.types import Batch

_MOST_BLOCK_ROWS = 16_384

_CHUNK = 16  # steps. The memory is stored at every multiple of this, and a short window is one chunk
_LONG_WINDOW = 128  # steps through which a gradient flows at most
_LONGEST_SEQUENCE = 4096  # steps. A longer episode is cut, so that a fit's cost does not grow with it
_LEAST_POOL = 20_000  # steps that a fit draws from, or ten for each new label


def draw_blocks(
    examples: Examples, batch_size: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Iterator[np.ndarray]]]:
    """Without end: the positions of a block of examples to read, and batches of rows within that block.

    If all the examples fit in one block, it is the only one. A batch has fewer rows only if there are no more.
    """
    block_rows = max(batch_size, min(BLOCK // spaces.flatdim(examples.observation_space), _MOST_BLOCK_ROWS))

    def one_pass(rows: int) -> np.ndarray:
        size = min(batch_size, rows)
        return rng.permutation(rows)[: rows - rows % size].reshape(-1, size)

    if len(examples) <= block_rows:
        yield np.arange(len(examples)), (batch for _ in itertools.count() for batch in one_pass(len(examples)))
    while True:
        yield np.sort(rng.integers(len(examples), size=block_rows)), iter(one_pass(block_rows))


class Batches:
    """Runs a module on batches of rows that are drawn from all labels."""

    def __init__(
        self, scorer: Scorer, examples: Examples, normalizer: Normalizer | None, size: int, rng: np.random.Generator
    ) -> None:
        self._scorer, self._examples, self._normalizer = scorer, examples, normalizer
        self._size, self._rng, self._device = size, rng, scorer.device
        self._width = spaces.flatdim(examples.observation_space)

    def sample(self) -> list[Tensor]:
        """Enough observations to scale by, in the form that `Scorer.run` takes."""
        return self._tensors(self._examples.observations(sample_positions(self._examples, self._width)))

    def outputs(self, loss: Loss) -> Iterator[tuple[Tensors, Targets]]:
        """For one batch after another, without end: the module's output and what it should have been."""
        for positions, batches in draw_blocks(self._examples, self._size, self._rng):
            observations, targets = self._tensors(self._examples.observations(positions)), loss.read(positions)
            for rows in batches:
                index = torch.from_numpy(rows).to(self._device)
                output, _ = self._scorer.run([part.index_select(0, index) for part in observations], [])
                yield output, {name: part.index_select(0, index) for name, part in targets.items()}

    def _tensors(self, observations: Batch) -> list[Tensor]:
        if self._normalizer:
            observations = self._normalizer(observations)
        return to_tensors(split(self._examples.observation_space, observations), self._device)


class SequenceBatches(Batches):
    """Runs a recurrent module on windows of episodes, each from the memory that its episode has built up by then.

    Episodes lie end to end in chunks. One pass gives the memory at each chunk's start, and training keeps it fresh by
    storing the memory at each window's end. Most windows are short, since many small steps learn most quickly. Some are
    long, so that a gradient reaches a cue far back. Unlabelled steps pass through the module and have no loss.
    """

    def __init__(
        self, scorer: Scorer, examples: Examples, normalizer: Normalizer | None, size: int, rng: np.random.Generator
    ) -> None:
        super().__init__(scorer, examples, normalizer, size, rng)
        sequences = self._draw_sequences()
        chunks = np.array([math.ceil(len(rows) / _CHUNK) for rows, _ in sequences])
        padding = [(0, -len(rows) % _CHUNK) for rows, _ in sequences]
        rows = [np.pad(rows, pad, "edge") for (rows, _), pad in zip(sequences, padding)]
        positions = [np.pad(positions, pad, constant_values=-1) for (_, positions), pad in zip(sequences, padding)]
        self._rows = np.concatenate(rows).reshape(-1, _CHUNK)
        self._positions = np.concatenate(positions).reshape(-1, _CHUNK)
        self._labelled_chunks = np.flatnonzero(self._positions.max(1) >= 0)
        self._last_chunk = np.repeat(np.cumsum(chunks) - 1, chunks)  # of each chunk's episode
        self._first_chunk = self._last_chunk - np.repeat(chunks - 1, chunks)
        self._long_window = min(int(chunks.max()), _LONG_WINDOW // _CHUNK)  # in chunks
        self._states = scorer.initial_state(len(self._rows))

    def _draw_sequences(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The steps and label positions of some episodes, each up to its last label."""
        sequences = []
        for rows, positions in self._examples.sequences():
            for start in range(0, len(rows), _LONGEST_SEQUENCE):
                labelled = np.flatnonzero(positions[start : start + _LONGEST_SEQUENCE] >= 0)
                if len(labelled):
                    steps = slice(start, start + labelled[-1] + 1)
                    sequences.append((rows[steps], positions[steps]))
        sequences = [sequences[number] for number in self._rng.permutation(len(sequences))]
        labels = np.cumsum([np.count_nonzero(positions >= 0) for _, positions in sequences])
        return sequences[: 1 + labels.searchsorted(max(_LEAST_POOL, 10 * self._examples.new))]

    def sample(self) -> list[Tensor]:
        """Enough chunks to scale by."""
        count = math.ceil(len(sample_positions(self._examples, self._width)) / _CHUNK)
        return self._read(self._rows[self._rng.permutation(self._labelled_chunks)[:count]])

    def outputs(self, loss: Loss) -> Iterator[tuple[Tensors, Targets]]:
        """For one batch after another, without end: the output at its labelled steps, and what it should have been."""
        self._fill_states()
        short_windows = math.ceil(self._size / _CHUNK)
        while True:
            is_long = self._rng.random() < 2 / self._long_window
            length = self._long_window if is_long else 1
            windows = math.ceil(short_windows / 2) if length > 4 else short_windows
            labelled_chunk = self._rng.choice(self._labelled_chunks, windows)
            first = np.maximum(labelled_chunk - length + 1, self._first_chunk[labelled_chunk])
            output, positions = self._run(first, length)
            labelled = np.flatnonzero(positions >= 0)
            index = torch.from_numpy(labelled).to(self._device)
            yield map_tensors(operator.itemgetter(index), output), loss.read(positions[labelled])

    def _fill_states(self) -> None:
        """Pass through the episodes, many at a time."""
        per_block = max(1, BLOCK // (self._width * _CHUNK))
        place_in_episode = np.arange(len(self._rows)) - self._first_chunk
        is_followed = np.arange(len(self._rows)) < self._last_chunk
        with torch.no_grad():
            for place in range(place_in_episode.max()):
                chunks = np.flatnonzero(is_followed & (place_in_episode == place))
                for start in range(0, len(chunks), per_block):
                    self._run(chunks[start : start + per_block], 1)

    def _run(self, first: np.ndarray, length: int) -> tuple[Tensors, np.ndarray]:
        """The output and the label position for each step of windows of `length` chunks, which begin at `first`."""
        chunks = first[:, None] + np.arange(length)
        last = self._last_chunk[first]
        past_the_end = chunks > last[:, None]  # there the last chunk is run again, and nothing is learnt from it
        chunks = np.minimum(chunks, last[:, None])
        positions = np.where(past_the_end[..., None], -1, self._positions[chunks])
        observations = self._read(self._rows[chunks].reshape(len(first), -1))
        index = torch.from_numpy(first).to(self._device)
        output, new_state = self._scorer.run(observations, [part[index] for part in self._states])

        goes_on = np.flatnonzero(first + length <= last)
        following, which = np.unique(first[goes_on] + length, return_index=True)
        following_index, window_index = to_tensors([following, goes_on[which]], self._device)
        for stored, part in zip(self._states, new_state):
            stored[following_index] = part.detach()[window_index]
        return output, positions.ravel()

    def _read(self, rows: np.ndarray) -> list[Tensor]:
        parts = self._tensors(self._examples.step_observations(rows.ravel()))
        return [part.unflatten(0, rows.shape) for part in parts]
