"""The window's picture: the scene, with progress, coins, the clock and both players' buttons on top."""

from typing import Any

import numpy as np

from imitation_envs.envs import hud
from imitation_envs.envs.game import Overlay
from imitation_envs.envs.hud import pygame
from imitation_envs.envs.platformer import raster
from imitation_envs.envs.platformer.rules import DISCRETE_BITS

WIDTH, HEIGHT = hud.SIZE
_SCALE = 32
_PAD = 204  # the width of one player's buttons
_DARK = (20, 22, 40)


def draw(state: np.ndarray, overlay: Overlay | None, seconds_left: float) -> pygame.Surface:
    row = state[0]
    surface = pygame.Surface(hud.SIZE)
    surface.blit(pygame.image.frombuffer(raster.frames(state, HEIGHT, WIDTH, _SCALE).data, hud.SIZE, "RGB"))
    hud.panel(surface, (8, 8, 168, 28))
    pygame.draw.rect(surface, hud.GREY, (18, 21, 104, 2))
    pygame.draw.rect(surface, hud.GREEN, (18, 19, round(104 * row["progress"]), 6), border_radius=3)
    hud.text(surface, f"{row['progress']:.0%}", midright=(168, 23))
    hud.panel(surface, (WIDTH - 176, 8, 168, 28))
    hud.text(surface, f"Coins {row['coins']}", midleft=(WIDTH - 166, 23))
    hud.text(surface, f"Time {seconds_left:.0f}", midright=(WIDTH - 18, 23))
    if row["terminated"] or row["truncated"]:
        words = "Finished!" if row["finished"] else "Ouch!" if row["terminated"] else "Out of time"
        hud.panel(surface, (WIDTH // 2 - 100, 104, 200, 48))
        hud.text(surface, words, 44, hud.GREEN if row["finished"] else hud.RED, center=(WIDTH // 2, 129))
    if overlay:
        hud.driver(surface, overlay, "playing")
        _buttons(surface, WIDTH // 2 - _PAD - 4, "Learner", hud.LEARNER, overlay.learner_action)
        _buttons(surface, WIDTH // 2 + 4, "Expert", hud.EXPERT, overlay.expert_action)
    return surface


def _buttons(surface: pygame.Surface, left: int, who: str, colour: hud.Colour, action: Any) -> None:
    top = 42
    hud.panel(surface, (left, top, _PAD, 50))
    hud.text(surface, who, 20, colour, topleft=(left + 10, top + 5))
    if action is None:
        hud.text(surface, "not asked", 20, hud.GREY, topright=(left + _PAD - 10, top + 5))
    pressed = np.ravel(0 if action is None else action)
    if len(pressed) == 1:
        pressed = DISCRETE_BITS[int(pressed[0])]
    for index, name in enumerate(("left", "right", "jump", "run")):
        key = pygame.Rect(left + 8 + 48 * index, top + 23, 44, 21)
        pygame.draw.rect(surface, colour if pressed[index] else hud.GREY, key, not pressed[index], 5)
        hud.text(surface, name, 19, _DARK if pressed[index] else hud.GREY, center=key.center)
