"""The rules of handwriting: an episode is a word, and a step names one of its letters."""

from __future__ import annotations

import os
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from imitation_envs.envs.game import Game, Overlay, state_row
from imitation_envs.envs.handwriting.corpus import ALPHABET, MAX_LETTERS, PIXELS, SPLITS, Corpus
from imitation_envs.envs.handwriting.ocr import load
from imitation_envs.envs.handwriting.writers import simulate
from imitation_envs.envs.kernel import kernel

if TYPE_CHECKING:
    import pygame

_CHOICES = len(ALPHABET)


def simulated(split: str = "train", history: int = 1, lookahead: int = 0) -> Handwriting:
    """`Handwriting-v0`: English words in the hands of simulated writers."""
    return Handwriting(simulate(_checked(split)), history, lookahead)


def ocr(
    split: str = "train",
    history: int = 1,
    lookahead: int = 0,
    fold: int = 0,
    data: str | os.PathLike[str] | None = None,
) -> Handwriting:
    """`HandwritingOCR-v0`: Kassel and Taskar's words, or the file `data`. `fold` is held out for the test."""
    if not isinstance(fold, Integral):
        raise ValueError(f"fold must be a whole number (0 to 9 for the OCR set), not {fold!r}")
    return Handwriting(load(_checked(split), fold, data), history, lookahead)


def _checked(split: str) -> str:
    if split not in SPLITS:
        raise ValueError(f"split must be one of {SPLITS}, not {split!r}")
    return split


class Handwriting(Game):
    """Shows a letter's image, the next `lookahead` images and the last `history` actions, latest first."""

    row = state_row(
        ("first", "i8"),  # the word's first letter in the corpus
        ("length", "i8"),
        ("correct", "i8"),
        ("letters", "i8"),  # read so far
        ("guesses", "u1", MAX_LETTERS),
    )
    metrics = ("correct", "letters")
    ratios = {"accuracy": ("correct", "letters")}
    fps = 4
    oracle = "imitation_envs.experts.handwriting:HandwritingOracle"
    exposes = ("num_words",)
    reset_options = ("word",)

    def __init__(self, corpus: Corpus, history: int, lookahead: int) -> None:
        for name, value in {"history": history, "lookahead": lookahead}.items():
            if not isinstance(value, Integral) or not 0 <= value <= MAX_LETTERS:
                raise ValueError(f"{name} must be a whole number from 0 to {MAX_LETTERS}, not {value!r}")
        self.corpus, self.history, self.lookahead = corpus, int(history), int(lookahead)
        self.num_words = len(corpus.words)
        self.episodes = ("word", self.num_words)
        self.max_steps = int(corpus.words[:, 1].max())
        self._bits = (1 + self.lookahead) * PIXELS + self.history * _CHOICES
        self.observation_space = spaces.MultiBinary(self._bits)
        self.action_space = spaces.Discrete(_CHOICES)
        self._shuffled = np.random.RandomState(0).permutation(corpus.words)

    def start(self, state: np.ndarray, where: np.ndarray, options: dict[str, Any]) -> None:
        if "word" not in options:
            return _deal(state, where, self._shuffled)
        word = np.asarray(options["word"])
        if (
            word.dtype.kind not in "iu"
            or word.shape not in ((), where.shape)
            or not ((word >= 0) & (word < self.num_words)).all()
        ):
            raise ValueError(
                f"word must be a whole number from 0 to {self.num_words - 1}, or one for each env, "
                f"not {options['word']!r}"
            )
        _open(state, where, self.corpus.words[np.broadcast_to(word, where.shape)])

    def advance(self, state: np.ndarray, actions: np.ndarray) -> None:
        _advance(state, actions, self.corpus.letters)

    def observe(self, state: np.ndarray) -> np.ndarray:
        observations = np.zeros((len(state), self._bits), np.int8)
        _observe(state, self.corpus.images, self.history, self.lookahead, observations)
        return observations

    def draw(self, state: np.ndarray, overlay: Overlay | None) -> pygame.Surface:
        from imitation_envs.envs.handwriting import view

        return view.draw(state[0], self.corpus, self.lookahead, overlay)


@kernel
def _begin(row: Any, word: np.ndarray) -> None:
    row.first, row.length = word[0], word[1]
    row.correct = row.letters = 0
    row.guesses[:] = 0


@kernel
def _open(state: np.ndarray, where: np.ndarray, words: np.ndarray) -> None:
    for index in range(len(state)):
        if where[index]:
            _begin(state[index], words[index])


@kernel
def _deal(state: np.ndarray, where: np.ndarray, shuffled: np.ndarray) -> None:
    """`rng` counts round the shuffled words from where the seed put it: a row sees all before any repeats."""
    for index in range(len(state)):
        if where[index]:
            row = state[index]
            row.rng += np.uint64(1)
            _begin(row, shuffled[row.rng % np.uint64(len(shuffled))])


@kernel
def _advance(state: np.ndarray, actions: np.ndarray, letters: np.ndarray) -> None:
    for index in range(len(state)):
        row = state[index]
        row.reward = 0.0
        if row.terminated or row.truncated:
            continue
        guess = int(actions[index, 0])
        if guess == letters[row.first + row.letters]:
            row.reward = 1.0
            row.correct += 1
        row.guesses[row.letters] = guess
        row.letters += 1
        row.steps += 1
        row.terminated = row.letters == row.length


@kernel
def _observe(state: np.ndarray, images: np.ndarray, history: int, lookahead: int, out: np.ndarray) -> None:
    """Fill in zeroed rows. What lies before the word's start or past its end stays zero."""
    for index in range(len(state)):
        row = state[index]
        for ahead in range(min(1 + lookahead, row.length - row.letters)):
            image, slot = images[row.first + row.letters + ahead], out[index, ahead * PIXELS :]
            for pixel in range(PIXELS):
                slot[pixel] = image[pixel]
        for back in range(min(history, row.letters)):
            out[index, (1 + lookahead) * PIXELS + back * _CHOICES + row.guesses[row.letters - 1 - back]] = 1
