"""Handwritten words as arrays: the one form that real and simulated data share."""

import string
from typing import NamedTuple

import numpy as np

ALPHABET = string.ascii_lowercase
HEIGHT, WIDTH = 16, 8
PIXELS = HEIGHT * WIDTH
MAX_LETTERS = 100  # in a word
SPLITS = ("train", "validation", "test")


class Corpus(NamedTuple):
    """Letters, and the words that runs of them make. The splits of one file share its letters."""

    images: np.ndarray  # (letters, PIXELS) int8, 1 for ink
    letters: np.ndarray  # (letters,) int64, 0 for a
    words: np.ndarray  # (words, 2) int64: the index of the first letter, and the length

    @classmethod
    def of(cls, words: list[str], images: np.ndarray) -> Corpus:
        """From the words' spellings, and an image for each of their letters in turn."""
        lengths = np.array([len(word) for word in words], np.int64)
        spans = np.column_stack([lengths.cumsum() - lengths, lengths])
        return cls(images.reshape(-1, PIXELS), letter_numbers("".join(words)), spans)


def letter_numbers(text: str) -> np.ndarray:
    """The actions that spell the text."""
    return np.frombuffer(text.encode(), np.uint8).astype(np.int64) - ord("a")
