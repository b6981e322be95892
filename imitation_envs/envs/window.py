"""The process's one pygame window and its keyboard. It is no part of any env, so envs stay copyable."""

import math
import os
import re
import sys
import textwrap
import time
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from imitation_envs.envs import hud
from imitation_envs.envs.hud import pygame

_LINE = 24  # pixels, of the text under the picture
_LETTERS = 80  # in such a line
_POLL = 0.01  # seconds between two looks at the keyboard, while waiting for it


class WindowClosed(KeyboardInterrupt):
    """The person closed the window. It stops a run as Ctrl-C does, with every label kept."""


@dataclass
class _State:
    picture: pygame.Surface | None = None  # the latest one shown
    help: str = ""  # under it
    status: str = ""  # under that
    fps: float | None = None  # a person's pace, in place of the env's
    held: dict[int, None] = field(default_factory=dict)  # key codes, in the order pressed
    taps: deque[int] = field(default_factory=lambda: deque(maxlen=256))  # presses that nobody has read yet


def _name(key: int) -> str:
    """As pygame names it, but with one name for both shift keys and their like."""
    return re.sub("^(left|right) ", "", pygame.key.name(key))


KEY_NAMES = frozenset(_name(key) for name, key in vars(pygame).items() if name.startswith("K_")) - {"", "escape"}
_state = _State()
_clock = pygame.time.Clock()


def to_array(surface: pygame.Surface) -> np.ndarray:
    """The surface as (height, width, 3) bytes."""
    width, height = surface.get_size()
    return np.frombuffer(pygame.image.tobytes(surface, "RGB"), np.uint8).reshape(height, width, 3).copy()


def from_array(frame: np.ndarray) -> pygame.Surface:
    return pygame.image.frombytes(frame[..., :3].astype(np.uint8).tobytes(), (frame.shape[1], frame.shape[0]), "RGB")


def require_screen(mend: str) -> None:
    """Raise unless a window would be seen. With no display, SDL quietly picks a driver that shows nothing."""
    if not os.environ.get("SDL_VIDEODRIVER"):
        if may_have_one := sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)):
            pygame.display.init()
        if not may_have_one or pygame.display.get_driver() in ("offscreen", "dummy"):
            raise RuntimeError(f"there is no display to open a window on: {mend}")


def show(surface: pygame.Surface, fps: float) -> None:
    """Put the surface on screen, at most `fps` times a second."""
    _state.picture = surface
    _paint()
    _listen()
    _clock.tick(_state.fps or fps)


def invite(help: str, status: str, fps: float) -> None:
    """A person is playing: from now on, show these words under the picture and keep to this pace."""
    changed = (help, status) != (_state.help, _state.status)
    _state.help, _state.status, _state.fps = help, status, fps
    if changed:
        _paint()


def keys_down() -> list[str]:
    """The keys that are held, or were tapped since the last call; the latest comes last."""
    if _state.picture is None:  # the env has a window of its own, and so `show` does not keep the pace
        _clock.tick(_state.fps or 0)
    _listen()
    keys = list(map(_name, _state.held | dict.fromkeys(_state.taps)))
    _state.taps.clear()
    return keys


def next_tap(wanted: Collection[str], seconds: float) -> str | None:
    """The oldest unread press of a wanted key, waiting for one for at most this long."""
    deadline = time.monotonic() + seconds
    while wait_for_key(deadline - time.monotonic()):
        if (key := _name(_state.taps.popleft())) in wanted:
            return key
    return None


def wait_for_key(seconds: float = math.inf) -> bool:
    """Whether there is an unread press, waiting for one for at most this long. It is left unread."""
    deadline = time.monotonic() + seconds
    _listen()
    while not _state.taps and time.monotonic() < deadline:
        time.sleep(_POLL)
        _listen()
        _clock.tick()  # the step that follows gets its full time, or one press would play two
    return bool(_state.taps)


def is_held(wanted: Collection[str]) -> bool:
    return any(_name(key) in wanted for key in _state.held)


def close() -> None:
    global _state
    _state = _State()
    pygame.display.quit()


def _paint() -> None:
    pygame.display.init()
    if _state.picture is None:  # the window is another env's own, which leaves us its title bar
        pygame.display.set_caption(f"{_state.help}    {_state.status}")
        return
    size = width, height = _state.picture.get_size()
    lines = [(line, hud.WHITE) for line in textwrap.wrap(_state.help, _LETTERS)]
    if lines:
        lines.append((_state.status, hud.EXPERT))
        size = max(width, hud.SIZE[0]), height + _LINE * len(lines) + 10
    screen = pygame.display.get_surface()
    if screen is None or screen.get_size() != size:
        screen = pygame.display.set_mode(size)
        pygame.display.set_caption("imitation-envs")
    screen.fill(hud.NIGHT)
    screen.blit(_state.picture, ((size[0] - width) // 2, 0))
    for index, (line, colour) in enumerate(lines):
        hud.text(screen, line, 22, colour, midtop=(size[0] // 2, height + 10 + _LINE * index))
    pygame.display.flip()


def _listen() -> None:
    pygame.display.init()
    if pygame.display.get_surface() is None:  # another env has closed it, and no key will be heard to come up
        _state.held.clear()
    for event in pygame.event.get():
        if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
            close()
            raise WindowClosed
        if event.type == pygame.KEYDOWN:
            _state.held[event.key] = None
            _state.taps.append(event.key)
        elif event.type == pygame.KEYUP:
            _state.held.pop(event.key, None)
        elif event.type == pygame.WINDOWEXPOSED:
            _paint()
