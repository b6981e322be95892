"""The window's picture: the scene, with dust, progress, coins, the clock and both players' buttons on top."""

import itertools
import math
from typing import Any

import numpy as np

from imitation_envs.envs import hud
from imitation_envs.envs.game import Overlay
from imitation_envs.envs.hud import pygame
from imitation_envs.envs.platformer import raster
from imitation_envs.envs.platformer.rules import DISCRETE_BITS, locate

WIDTH, HEIGHT = hud.SIZE
_SCALE = 32
_PAD = 204  # the width of one player's buttons


def draw(state: np.ndarray, overlay: Overlay | None, seconds_left: float) -> pygame.Surface:
    row = state[0]
    surface = pygame.Surface(hud.SIZE)
    surface.blit(pygame.image.frombuffer(raster.frames(state, HEIGHT, WIDTH, _SCALE).data, hud.SIZE, "RGB"))
    _effects(surface, state.view(np.recarray)[0])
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
        learner, expert = _pressed(overlay.learner_action), _pressed(overlay.expert_action)
        _buttons(surface, WIDTH // 2 - _PAD - 4, "Learner", hud.LEARNER, learner, expert)
        _buttons(surface, WIDTH // 2 + 4, "Expert", hud.EXPERT, expert, None)
    return surface


def _effects(surface: pygame.Surface, row: Any) -> None:
    """A trail through the air, dust at take-off and landing, and a burst where an enemy or the player is hit."""
    left, top = raster.camera(row, HEIGHT, WIDTH, _SCALE)
    layer = pygame.Surface(hud.SIZE, pygame.SRCALPHA)

    def dots(x: float, y: float, count: int, spread: float, size: float, colour: hud.Colour, age: int) -> None:
        for turn in np.arange(count) * math.tau / count:
            centre = (x + spread * math.cos(turn)) * _SCALE - left, top - (y + spread * math.sin(turn)) * _SCALE
            pygame.draw.circle(layer, (*colour, 230 - 60 * age), centre, size - age)

    for age, (after, before) in enumerate(itertools.pairwise(row.bodies)):
        if not before.grounded and before.tick > 0:
            dots(before.x, before.y + 0.4, 1, 0, 5, hud.WHITE, age)
        if after.grounded != before.grounded:
            feet = after if after.grounded else before
            dots(feet.x, feet.y + 0.1, 2, 0.5 + 0.2 * age, 5, hud.WHITE, age)
        for index in range(row.awake):
            if (after.gone ^ before.gone) >> index & 1:
                x, y, _ = locate(row.enemies[index], after.tick)
                dots(x, y + 0.4, 8, 0.4 + 0.3 * age, 6, hud.EXPERT, age)
    if (body := row.bodies[0]).dead:
        dots(body.x, max(body.y + 0.4, 0), 10, 0.9, 5, hud.RED, 0)
    surface.blit(layer)


def _pressed(action: Any) -> np.ndarray | None:
    """The four buttons of either kind of action."""
    if action is None:
        return None
    values = np.ravel(action)
    return DISCRETE_BITS[int(values[0])] if len(values) == 1 else values


def _buttons(surface: pygame.Surface, left: int, who: str, colour: hud.Colour, pressed: Any, wanted: Any) -> None:
    """A button that differs from `wanted` gets a red ring."""
    top = 42
    hud.panel(surface, (left, top, _PAD, 50))
    hud.text(surface, who, 20, colour, topleft=(left + 10, top + 5))
    if pressed is None:
        hud.text(surface, "not asked", 20, hud.GREY, topright=(left + _PAD - 10, top + 5))
    for index, name in enumerate(("left", "right", "jump", "run")):
        key, down = pygame.Rect(left + 8 + 48 * index, top + 23, 44, 21), pressed is not None and pressed[index]
        pygame.draw.rect(surface, colour if down else hud.GREY, key, not down, 5)
        if wanted is not None and wanted[index] != down:
            pygame.draw.rect(surface, hud.RED, key.inflate(4, 4), 3, 7)
        hud.text(surface, name, 19, hud.NIGHT if down else hud.GREY, center=key.center)
