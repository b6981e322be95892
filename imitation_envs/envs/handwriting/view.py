"""The view of a word: its images, the letter read from each, and the true letter under each mistake."""

import numpy as np

from imitation_envs.envs import hud
from imitation_envs.envs.game import Overlay
from imitation_envs.envs.handwriting.corpus import ALPHABET, HEIGHT, WIDTH, Corpus
from imitation_envs.envs.hud import pygame

_DESK = (24, 28, 50)
_PAPER, _SHADED_PAPER, _INK = (250, 245, 230), (120, 122, 136), (30, 36, 80)
_CARDS = 14  # on screen at once; a longer word scrolls
_MIDDLE = hud.SIZE[0] // 2


def draw(row: np.void, corpus: Corpus, lookahead: int, overlay: Overlay | None) -> pygame.Surface:
    """Letters that the observation has not shown yet are shaded."""
    surface = pygame.Surface(hud.SIZE)
    surface.fill(_DESK)
    read, length = int(row["letters"]), int(row["length"])
    count = min(length, _CARDS)
    zoom = min(7, 620 // count // (WIDTH + 3))
    scrolled = min(max(read - _CARDS // 2, 0), length - count)
    for slot, position in enumerate(range(scrolled, scrolled + count)):
        letter = row["first"] + position
        card = pygame.Rect(0, 0, (WIDTH + 2) * zoom, (HEIGHT + 2) * zoom)
        card.midbottom = (_MIDDLE + (2 * slot + 1 - count) * (WIDTH + 3) * zoom // 2, 205)
        _card(surface, card, corpus.images[letter], _PAPER if position <= read + lookahead else _SHADED_PAPER)
        if position < read:
            _verdict(surface, card, row["guesses"][position], corpus.letters[letter])
        elif position == read:
            pygame.draw.rect(surface, hud.LEARNER, card.inflate(6, 6), 3, border_radius=8)
            hud.text(surface, "?", 52, hud.GREY, midtop=(card.centerx, card.bottom + 14))
    hud.text(surface, f"Right {row['correct']} of {read}", 26, hud.GREEN, topleft=(16, 14))
    mistakes = read - row["correct"]
    colour = hud.RED if mistakes else hud.GREY
    hud.text(surface, f"Mistakes {mistakes}", 26, colour, topright=(hud.SIZE[0] - 16, 14))
    if overlay:
        _overlay(surface, overlay)
    return surface


def _card(surface: pygame.Surface, card: pygame.Rect, image: np.ndarray, paper: hud.Colour) -> None:
    pygame.draw.rect(surface, paper, card, border_radius=5)
    zoom = card.width // (WIDTH + 2)
    for y, x in np.argwhere(image.reshape(HEIGHT, WIDTH)) + 1:
        surface.fill(_INK, (card.x + x * zoom, card.y + y * zoom, zoom, zoom))


def _verdict(surface: pygame.Surface, card: pygame.Rect, guess: int, truth: int) -> None:
    colour = hud.GREEN if guess == truth else hud.RED
    hud.text(surface, ALPHABET[guess], 52, colour, midtop=(card.centerx, card.bottom + 14))
    if guess != truth:
        surface.fill(hud.RED, (card.centerx - 14, card.bottom + 58, 28, 3))
        hud.text(surface, ALPHABET[truth], 36, hud.WHITE, midtop=(card.centerx, card.bottom + 66))


def _overlay(surface: pygame.Surface, overlay: Overlay) -> None:
    """What each side said of the latest letter."""
    hud.driver(surface, overlay, "reading")
    hud.panel(surface, (_MIDDLE - 180, 336, 360, 48))
    for who, action, colour, x in (
        ("Learner", overlay.learner_action, hud.LEARNER, _MIDDLE - 90),
        ("Expert", overlay.expert_action, hud.EXPERT, _MIDDLE + 90),
    ):
        said = "-" if action is None else ALPHABET[int(np.asarray(action).item())]
        hud.text(surface, f"{who}: {said}", 32, colour, center=(x, 361))
