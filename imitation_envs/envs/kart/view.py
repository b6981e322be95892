"""The window's picture: the camera's scene, with the lap, falls, a minimap and both drivers' steering on top."""

import functools
from typing import Any

import numpy as np

from imitation_envs.envs import hud
from imitation_envs.envs.game import Overlay
from imitation_envs.envs.hud import pygame
from imitation_envs.envs.kart import art, camera

WIDTH, HEIGHT = hud.SIZE
FALL_STEPS = 20  # for how long a fall is shown
_MAP = 104


def draw(state: np.ndarray, overlay: Overlay | None) -> pygame.Surface:
    row = state[0]
    surface = pygame.Surface(hud.SIZE)
    surface.blit(pygame.image.frombuffer(camera.film(state, HEIGHT, WIDTH).data, hud.SIZE, "RGB"))
    if row["falls"] and (since := row["steps"] - row["fell_at"]) < FALL_STEPS:
        _fall(surface, float(since / FALL_STEPS), int(row["fell_side"]))
    _score(surface, float(row["laps"]), int(row["falls"]))
    _minimap(surface, camera.centre_line(state), float(row["laps"]))
    if overlay:
        hud.driver(surface, overlay)
        _steering(surface, 8, "Learner", hud.LEARNER, overlay.learner_action)
        _steering(surface, WIDTH - 168, "Expert", hud.EXPERT, overlay.expert_action)
    return surface


@functools.cache
def _sprite() -> pygame.Surface:
    return pygame.image.frombytes(art.kart(88, 100).astype(np.uint8).tobytes(), (100, 88), "RGBA")


def _fall(surface: pygame.Surface, age: float, side: int) -> None:
    """A red flash, and the lost kart tumbling away. `age` runs from 0 to 1."""
    surface.fill((int(70 * (1 - age) ** 2), 0, 0), special_flags=pygame.BLEND_RGB_ADD)
    lost = pygame.transform.rotozoom(_sprite(), -side * (25 + 400 * age), 1 - 0.9 * age)
    place = (WIDTH / 2 + side * (190 + 110 * age), HEIGHT * (0.68 - 0.55 * age + 0.6 * age**2))
    surface.blit(lost, lost.get_rect(center=place))
    hud.text(surface, "Off the edge!", 44, hud.RED, center=(WIDTH // 2, 112))


def _score(surface: pygame.Surface, laps: float, falls: int) -> None:
    hud.panel(surface, (8, 8, 112, 62))
    hud.text(surface, "Lap", 22, hud.GREY, topleft=(18, 16))
    hud.text(surface, f"{laps:.0%}", 22, topright=(110, 16))
    _bar(surface, 18, 110, 37, hud.GREY, 2)
    _bar(surface, 18, 18 + 92 * laps, 37, hud.GREEN, 4)
    hud.text(surface, "Falls", 22, hud.GREY, topleft=(18, 47))
    hud.text(surface, str(falls), 22, hud.RED if falls else hud.WHITE, topright=(110, 47))


def _minimap(surface: pygame.Surface, line: np.ndarray, laps: float) -> None:
    """Drawn at twice the size and scaled down, for smooth lines."""
    middle = (line.min(axis=0) + line.max(axis=0)) / 2
    points = ((line - middle) / np.ptp(line, axis=0).max() * 1.65 * _MAP + _MAP).tolist()
    here = round(laps * camera.QUADS)
    chart = pygame.Surface((2 * _MAP, 2 * _MAP), pygame.SRCALPHA)
    for index, point in enumerate(points):
        pygame.draw.circle(chart, hud.GREEN if index < here else hud.GREY, point, 4)
    pygame.draw.circle(chart, hud.WHITE, points[0], 6)
    pygame.draw.circle(chart, hud.WHITE, points[here], 10)
    pygame.draw.circle(chart, art.PAINT, points[here], 7)
    hud.panel(surface, (WIDTH - _MAP - 8, 8, _MAP, _MAP))
    surface.blit(pygame.transform.smoothscale(chart, (_MAP, _MAP)), (WIDTH - _MAP - 8, 8))


def _steering(surface: pygame.Surface, left: int, who: str, colour: hud.Colour, action: Any) -> None:
    top, middle = HEIGHT - 56, left + 80
    hud.panel(surface, (left, top, 160, 48))
    hud.text(surface, who, 22, colour, topleft=(left + 12, top + 8))
    _bar(surface, middle - 66, middle + 66, top + 34, hud.GREY, 2)
    _bar(surface, middle - 1, middle + 1, top + 34, hud.GREY, 14)
    reading = "not asked"
    if action is not None:
        steering = float(np.clip(np.ravel(action)[0], -1, 1))
        reading = f"{steering:+.2f}"
        _bar(surface, middle, middle + 66 * steering, top + 34, colour, 6)
        pygame.draw.aacircle(surface, colour, (middle + 66 * steering, top + 34), 6)
    hud.text(surface, reading, 20, hud.GREY, topright=(left + 148, top + 9))


def _bar(surface: pygame.Surface, a: float, b: float, y: int, colour: hud.Colour, thickness: int) -> None:
    pygame.draw.rect(surface, colour, (min(a, b), y - thickness // 2, abs(b - a), thickness))
