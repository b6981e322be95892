"""The process's one pygame window. It is no part of any env, so envs stay copyable after they render."""

import numpy as np

from imitation_envs.envs.hud import pygame

_clock = pygame.time.Clock()


class WindowClosed(KeyboardInterrupt):
    """The person closed the window. It stops a run as Ctrl-C does, with every label kept."""


def to_array(surface: pygame.Surface) -> np.ndarray:
    """The surface as (height, width, 3) bytes."""
    width, height = surface.get_size()
    return np.frombuffer(pygame.image.tobytes(surface, "RGB"), np.uint8).reshape(height, width, 3).copy()


def show(surface: pygame.Surface, fps: int) -> None:
    """Put the surface on screen, at most `fps` times a second."""
    pygame.display.init()
    screen = pygame.display.get_surface()
    if screen is None or screen.get_size() != surface.get_size():
        screen = pygame.display.set_mode(surface.get_size())
        pygame.display.set_caption("imitation-envs")
    screen.blit(surface, (0, 0))
    pygame.display.flip()
    if any(event.type == pygame.QUIT for event in pygame.event.get()):
        close()
        raise WindowClosed
    _clock.tick(fps)


def close() -> None:
    pygame.display.quit()
