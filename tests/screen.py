"""A real window on an X server that the tests start, and a person who presses real keys in it."""

import ctypes
import ctypes.util
import itertools
import os
import shutil
import subprocess
import time

import pytest

from imitation_envs.envs import window
from imitation_envs.envs.hud import pygame


@pytest.fixture(scope="session")
def display():
    if missing := [name for name in ("Xvfb", "xdotool") if not shutil.which(name)]:
        pytest.skip(f"real key events need {' and '.join(missing)} (on Debian: apt install xvfb xdotool)")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "800x600x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()


class Person:
    """Acts through the X server, and waits until the event has reached the window."""

    def __init__(self):
        self.held = set()

    def do(self, words):
        """Words such as "+Left" (press), "-Left" (let go), "a" (tap), "@3,4" (mouse down), "@" (up) and "close"."""
        for word in words.split():
            if word == "close":
                _ask_to_close(int(_our_window()))
                _await(lambda: pygame.event.peek(pygame.QUIT))
            elif word.startswith("@"):
                self._drag(word[1:])
            else:
                for down in {"+": [True], "-": [False]}.get(word[0], [True, False]):
                    self._move(word.lstrip("+-"), down)

    def _drag(self, place):
        moves = ["mousemove", "--window", _our_window(), *place.split(","), "mousedown"] if place else ["mouseup"]
        subprocess.run(["xdotool", *moves, "1"], check=True)
        _await(lambda: pygame.mouse.get_pressed()[0] == bool(place))

    def _move(self, key, down):
        (self.held.add if down else self.held.discard)(key)
        code = pygame.key.key_code(key.replace("Shift_L", "left shift"))
        subprocess.run(["xdotool", "windowfocus", _our_window(), "keydown" if down else "keyup", key], check=True)
        _await(lambda: pygame.key.get_pressed()[code] == down)


def _our_window():
    """Its id, from the X server. On X11, pygame's `get_wm_info` reads an unset Wayland field, and crashes on a 0."""
    command = ["xdotool", "search", "--sync", "--onlyvisible", "--pid", str(os.getpid())]
    (target,) = subprocess.check_output(command, text=True, timeout=30).split()
    return target


def _await(has_arrived):
    for _ in range(3000):
        pygame.event.pump()
        if has_arrived():
            return
        time.sleep(0.01)
    pytest.fail("the event never reached the window")


def _ask_to_close(target):
    """Send what a window manager sends when the close button is clicked."""
    x11, long, pointer = ctypes.CDLL(ctypes.util.find_library("X11")), ctypes.c_long, ctypes.c_void_p
    x11.XOpenDisplay.restype = pointer
    connection = pointer(x11.XOpenDisplay(None))
    protocols, delete = (x11.XInternAtom(connection, name, 0) for name in (b"WM_PROTOCOLS", b"WM_DELETE_WINDOW"))
    client_message = (long * 24)(33, 0, 1, 0, target, protocols, 32, delete)
    x11.XSendEvent(connection, long(target), 0, long(0), client_message)
    x11.XCloseDisplay(connection)


@pytest.fixture
def person(display, monkeypatch, tmp_path):
    window.close()
    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
    monkeypatch.setenv("SDL_FRAMEBUFFER_ACCELERATION", "0")  # software OpenGL is slow to start
    monkeypatch.chdir(tmp_path)
    yield (someone := Person())
    window.close()
    for key in someone.held:
        subprocess.run(["xdotool", "keyup", key], check=True)


@pytest.fixture
def script(person, monkeypatch):
    """`script({3: "+Left"})` has the person do that once frame 3 is shown. Frame 0 is that of the first reset."""
    show = window.show

    def start(moves):
        frames = itertools.count()

        def show_and_act(surface, fps):
            show(surface, fps)
            frame = next(frames)
            assert frame < 500, "the window should have been closed"
            person.do(moves.get(frame, ""))

        monkeypatch.setattr(window, "show", show_and_act)

    return start
