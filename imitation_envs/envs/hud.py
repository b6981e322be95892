"""Text, panels and colours that the games' views share. Views take `pygame` from here, without its greeting."""

import functools
import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

import pygame

from imitation_envs.envs.game import Overlay

Colour = tuple[int, int, int]

SIZE = (640, 400)
LEARNER: Colour = (80, 200, 255)
EXPERT: Colour = (255, 190, 60)
WHITE: Colour = (240, 242, 250)
GREY: Colour = (150, 156, 180)
RED: Colour = (255, 90, 90)
GREEN: Colour = (110, 220, 130)
NIGHT: Colour = (10, 12, 28)


@functools.lru_cache(maxsize=512)
def _rendered(words: str, size: int, colour: Colour) -> pygame.Surface:
    pygame.font.init()  # here, and no font is kept: another env's close() may have quit pygame
    return pygame.font.Font(None, size).render(words, True, colour)


def text(surface: pygame.Surface, words: str, size: int = 22, colour: Colour = WHITE, **at: object) -> None:
    """Write at a position given as for a `pygame.Rect`, such as `topleft=(8, 8)`."""
    image = _rendered(words, size, colour)
    surface.blit(image, image.get_rect(**at))


def panel(surface: pygame.Surface, rect: tuple[int, int, int, int]) -> None:
    """A dark, translucent backing for text."""
    backing = pygame.Surface(rect[2:], pygame.SRCALPHA)
    pygame.draw.rect(backing, (*NIGHT, 190), backing.get_rect(), border_radius=8)
    surface.blit(backing, rect[:2])


def driver(surface: pygame.Surface, overlay: Overlay, verb: str = "driving") -> None:
    """Say, at the top centre, who is in control."""
    middle = surface.get_width() // 2
    who, colour = ("Expert", EXPERT) if overlay.expert_acted else ("Learner", LEARNER)
    panel(surface, (middle - 80, 8, 160, 28))
    text(surface, f"{who} {verb}", 24, colour, center=(middle, 23))
