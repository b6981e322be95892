"""Simulated writers: each has a slant, a width, a pen and habits of their own, and wobbles a little."""

import functools
from importlib import resources

import numpy as np

from imitation_envs.envs.handwriting.corpus import ALPHABET, HEIGHT, SPLITS, WIDTH, Corpus, letter_numbers
from imitation_envs.envs.handwriting.strokes import FORMS

COPIES = 7  # of each word
WORDS_A_WRITER = 20

Random = np.random.RandomState  # its stream is frozen across NumPy's versions, so the data are too


@functools.cache
def simulate(split: str) -> Corpus:
    """A split, with words and writers of its own."""
    random = Random(SPLITS.index(split))
    words = random.permutation(_vocabulary(split) * COPIES).tolist()
    writers = np.repeat(np.arange(len(words)) // WORDS_A_WRITER, [len(word) for word in words])
    return Corpus.of(words, _write(letter_numbers("".join(words)), writers, random))


def _vocabulary(split: str) -> list[str]:
    """Of every 20 words in the list, one is for validation and two are for the test."""
    words = resources.files(__package__).joinpath("words.txt").read_text("ascii").split()
    held_out = {0: "test", 5: "validation", 10: "test"}
    return [word for index, word in enumerate(words) if held_out.get(index % 20, "train") == split]


def _write(letters: np.ndarray, writers: np.ndarray, random: Random) -> np.ndarray:
    """An image of each letter in the hand of its writer."""
    count = writers[-1] + 1

    def trait(mean: float, between_writers: float, between_letters: float) -> np.ndarray:
        return random.normal(random.normal(mean, between_writers, count)[writers], between_letters)

    width, slant, tilt = np.exp(trait(-0.1, 0.18, 0.15)), trait(0.05, 0.14, 0.08), trait(-0.03, 0.08, 0.08)
    shears = np.array([[width, -slant], [tilt, np.ones_like(tilt)]]).transpose(2, 0, 1)
    pens = trait(0.15, 0.2, 0.05).clip(0, 0.8)
    images = np.zeros((len(letters), HEIGHT, WIDTH), np.int8)
    for number, letter in enumerate(ALPHABET):
        forms = FORMS[letter]
        odds = 0.7 ** np.arange(len(forms))
        favourites = random.choice(len(forms), count, p=odds / odds.sum())[writers]
        for index, form in enumerate(forms):
            rows = np.flatnonzero((letters == number) & (favourites == index))
            controls, blend = _curve(form)
            habits = random.normal(controls, 0.45, (count, *controls.shape))[writers[rows]]
            wobbled = shears[rows] @ random.normal(habits, 0.35)
            images[rows] = _ink(wobbled.astype(np.float32) @ blend, pens[rows])
    return images


@functools.cache
def _curve(form: str) -> tuple[np.ndarray, np.ndarray]:
    """A form's distinct control points (2, n), and the weights (n, dots) that blend them into a path."""
    names = list(dict.fromkeys(form.replace("/", " ").split()))
    controls = np.array([[int(digit) for digit in name] for name in names], float)
    paths = []
    for stroke in form.split("/"):
        weights = np.eye(len(names))[[names.index(name) for name in stroke.split()]]
        for _ in range(6):  # Chaikin's corner cutting, which keeps the ends
            weights = np.pad(weights.repeat(2, axis=0), ((1, 1), (0, 0)), "edge")
            weights = (weights[:-2] + 2 * weights[1:-1] + weights[2:]) / 4
        travelled = np.hypot(*np.diff(weights @ controls, axis=0).T).cumsum()
        dots = np.linspace(0, travelled[-1], 2 + round(5 * travelled[-1]))  # evenly, several to a pixel
        paths.append(weights[np.searchsorted(travelled, dots)])
    return controls.T, np.concatenate(paths).T.astype(np.float32)


def _ink(paths: np.ndarray, pens: np.ndarray) -> np.ndarray:
    """Draw paths (n, 2, dots), each scaled to fit its image and centred, with pens so many pixels wide."""
    low, high = paths.min(axis=2, keepdims=True), paths.max(axis=2, keepdims=True)
    size, pen = np.array([[WIDTH], [HEIGHT]], np.float32), pens.astype(np.float32)[:, None, None]
    scale = ((size - pen - 0.5) / (high - low + 1e-3)).min(axis=1, keepdims=True)
    centred = (paths - (low + high) / 2) * scale + size / 2
    images = np.zeros((len(paths), HEIGHT, WIDTH), np.int8)
    for edge in (-pen / 2, pen / 2):
        x, y = (centred + edge).astype(np.int32).transpose(1, 0, 2)
        images[np.arange(len(paths))[:, None], y, x] = 1
    return images
