"""The window's picture: the walker on or under the rope, the wind, and both players' moves."""

from typing import Any

from imitation_envs.envs import hud
from imitation_envs.envs.game import Overlay
from imitation_envs.envs.hud import pygame
from imitation_envs.envs.tightrope.game import MOST_FELT

Vector2 = pygame.Vector2
WIDTH, HEIGHT = hud.SIZE
_ROPE, _MARGIN, _METRE = 196, 56, 34  # pixels
_MOVES = ("lean left", "lean right", "climb")
_DUSK, _GLOW, _CLIFF = pygame.Color(22, 26, 66), pygame.Color(196, 112, 110), (30, 28, 48)


def draw(row: Any, horizon: int, overlay: Overlay | None) -> pygame.Surface:
    surface = pygame.Surface(hud.SIZE)
    for y in range(0, HEIGHT, 4):
        surface.fill(_DUSK.lerp(_GLOW, y / HEIGHT), (0, y, WIDTH, 4))
    ridge = [(0, 400), (0, 330), (130, 290), (230, 345), (360, 280), (500, 350), (640, 300), (640, 400)]
    pygame.draw.polygon(surface, (104, 72, 98), ridge)
    pygame.draw.line(surface, (225, 205, 160), (0, _ROPE + 1), (WIDTH, _ROPE + 1), 3)
    cliff = [(0, _ROPE), (_MARGIN, _ROPE), (36, 250), (48, 310), (28, HEIGHT), (0, HEIGHT)]
    pygame.draw.polygon(surface, _CLIFF, cliff)
    pygame.draw.polygon(surface, _CLIFF, [(WIDTH - x, y) for x, y in cliff])
    _walker(surface, _MARGIN + (WIDTH - 2 * _MARGIN) * row["steps"] / horizon, row)

    hud.panel(surface, (8, 8, 168, 28))
    hud.text(surface, f"Step {row['steps']} of {horizon}", midleft=(18, 23))
    hud.panel(surface, (WIDTH - 176, 8, 168, 28))
    hud.text(surface, f"Slips {row['slips']}", midleft=(WIDTH - 166, 23))
    hud.text(surface, f"Cost {row['cost']}", 22, hud.RED if row["depth"] else hud.WHITE, midright=(WIDTH - 18, 23))
    hud.panel(surface, (WIDTH // 2 - 150, HEIGHT - 56, 300, 48))
    _gauge(surface, HEIGHT - 42, "Wind", row["wind"], hud.WHITE)
    _gauge(surface, HEIGHT - 22, "Felt", row["felt"], hud.WHITE if row["felt"] * row["wind"] > 0 else hud.RED)
    if overlay:
        hud.driver(surface, overlay, "walking")
        expert = "not asked" if overlay.expert_action is None else _MOVES[int(overlay.expert_action)]
        hud.panel(surface, (WIDTH // 2 - 170, 42, 340, 28))
        learner = _MOVES[int(overlay.learner_action)]
        hud.text(surface, f"Learner: {learner}", 22, hud.LEARNER, midleft=(WIDTH // 2 - 160, 57))
        hud.text(surface, f"Expert: {expert}", 22, hud.EXPERT, midleft=(WIDTH // 2 + 16, 57))
    return surface


def _walker(surface: pygame.Surface, x: float, row: Any) -> None:
    if row["depth"]:
        hands = Vector2(x, _ROPE + _METRE * row["depth"])
        pygame.draw.line(surface, hud.GREY, (x, _ROPE), hands, 2)
        head, neck, hips = (hands + Vector2(0, down) for down in (17, 27, 50))
        limbs = [[hands, head + Vector2(side, 0), neck, hips, hips + Vector2(side / 2, 24)] for side in (-14, 14)]
    else:
        feet = Vector2(x, _ROPE)
        up = Vector2(0, -1).rotate(6 * row["wind"])
        head, neck, hips = (feet + up * height for height in (60, 48, 25))
        limbs = [[neck + up.rotate(side * 10) * 30, neck, hips, feet + Vector2(side, 0)] for side in (-8, 8)]
    colour = hud.RED if row["depth"] else hud.WHITE
    for points in limbs:
        pygame.draw.lines(surface, colour, False, points, 4)
    pygame.draw.circle(surface, colour, head, 8)


def _gauge(surface: pygame.Surface, y: int, name: str, wind: float, colour: hud.Colour) -> None:
    """An arrow that points where the wind blows to."""
    middle = WIDTH // 2 + 24
    tip, back = middle - 112 * wind / MOST_FELT, 7 if wind > 0 else -7
    hud.text(surface, name, 20, hud.GREY, midleft=(WIDTH // 2 - 140, y))
    pygame.draw.line(surface, hud.GREY, (middle, y - 8), (middle, y + 8))
    pygame.draw.line(surface, colour, (middle, y), (tip, y), 3)
    pygame.draw.polygon(surface, colour, [(tip - back, y), (tip, y - 5), (tip, y + 5)])
