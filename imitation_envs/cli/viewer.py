"""The window of `watch`: a frame, a timeline of where learner and expert disagree, and keys to move about."""

import math
import time

import numpy as np

from imitation_envs.cli.filming import LINGER
from imitation_envs.cli.tape import DISAGREEMENT, Tape
from imitation_envs.envs import hud, window
from imitation_envs.envs.hud import pygame

_HELP = (
    "Space: pause      Left, Right: step      R: rewind      N: next episode",
    "D: next place where they disagree (red)      Click: go there      Esc: close",
)
_NONE_LEFT = "No new disagreement: D searches on"
_MOST_SEARCHED = 50  # episodes, for one press of D
_STEP_KEYS = ("left", "right")
_BOUND = ("space", "r", "n", "d", *_STEP_KEYS)
_REPEAT_AFTER = 0.35  # seconds for which a step key is held before it repeats
_LEAST_FPS = 30  # of the window, however slow the env is
_SMALLEST, _LARGEST = (640, 400), (1200, 700)  # of the picture's area, in pixels
_PANEL, _MARGIN, _TIMELINE = 142, 12, 30  # pixels
_TRACK = (40, 44, 68)  # a colour
_MOST_ENTRIES = 8  # of an action, that are written out


class Viewer:
    """Shows a tape. Left alone, it plays `episodes` of them and closes; once a key is pressed, it stays open."""

    def __init__(self, tape: Tape, fps: float, episodes: float) -> None:
        self.tape = tape
        self.is_paused = False
        self.is_seeking = False  # for the next disagreement
        self.notice = ""
        self.episodes_seen: set[int] = set()  # to their end
        self._episodes = episodes
        self._episodes_to_search = 0  # after this one
        self._is_left_alone = True
        self._ticks_a_step = math.ceil(_LEAST_FPS / fps)
        self._tick_rate = fps * self._ticks_a_step
        self._ticks_here = 0  # since the cursor last moved
        self._stepped_at = 0.0  # when a step key was last pressed

    def run(self, seconds: float = math.inf) -> None:
        """Show the tape until it is over, the window is closed, or this long has been on screen."""
        ticks = 0
        try:
            while ticks < seconds * self._tick_rate:
                began = time.monotonic()
                surface = self._draw()
                self.tape.play_ahead(0.8 / self._tick_rate - (time.monotonic() - began))
                window.show(surface, self._tick_rate)
                ticks += 1
                self._obey_keys()
                self._obey_mouse(surface)
                if self.is_seeking:
                    self._seek()
                elif not self.is_paused and not self._play():
                    return
        except window.WindowClosed:
            return

    def _play(self) -> bool:
        """One tick of playing. False when all that was asked for has been shown."""
        self._ticks_here += 1
        if self._ticks_here < self._ticks_a_step:
            return True
        if self._forward():
            self._ticks_here = 0
        elif not self._is_left_alone:
            self.is_paused = True
        elif self._ticks_here >= LINGER * self._tick_rate:
            self._ticks_here, self.notice = 0, ""
            return self.tape.now.episode + 1 < self._episodes and self.tape.next_episode()
        return True

    def _forward(self) -> bool:
        if self.tape.forward():
            return True
        self.episodes_seen.add(self.tape.now.episode)
        self.notice = "The episode's end"
        return False

    def _obey_keys(self) -> None:
        while key := window.next_tap(_BOUND, 0):
            self._press(key)
            self._stepped_at = time.monotonic()
        for key in _STEP_KEYS:
            if window.is_held([key]) and time.monotonic() > self._stepped_at + _REPEAT_AFTER:
                self._press(key)

    def _press(self, key: str) -> None:
        self._is_left_alone = False
        self.is_seeking = False
        self._episodes_to_search = _MOST_SEARCHED if self.notice == _NONE_LEFT else 0
        self.notice = ""
        match key:
            case "space":
                self.is_paused = not self.is_paused
            case "right":
                self.is_paused = True
                self._forward()
            case "left":
                self.is_paused = True
                if not self.tape.back() and self.tape.now.step > 0:
                    self.notice = "Earlier frames are not kept"
            case "r":
                self.tape.rewind()
            case "n":
                if not self.tape.next_episode():
                    self.notice = "This is the last episode"
            case "d":
                self.is_paused = self.is_seeking = True

    def _obey_mouse(self, surface: pygame.Surface) -> None:
        timeline, span = _timeline_on(surface), self.tape.span
        x, y = pygame.mouse.get_pos()
        if pygame.mouse.get_pressed()[0] and timeline.collidepoint(x, y):
            self.tape.cursor = span[(x - timeline.left) * len(span) // timeline.width]
            self.is_paused = True
            self._is_left_alone = False
            self.notice = ""

    def _seek(self) -> None:
        """Look for the next disagreement, a little at a time, so that the window stays alive."""
        tape = self.tape
        place = tape.next_disagreement()
        if place is not None:
            tape.cursor = place
            self.is_seeking = False
        elif tape.is_unfinished:
            if not tape.play_ahead(0.1):  # the frames ahead fill their share of the memory
                tape.cursor = tape.span[-1]
        elif self._episodes_to_search and tape.next_episode():
            self._episodes_to_search -= 1
            self.is_seeking = not tape.gaps()[0] > DISAGREEMENT
        else:
            has_labels = any(moment.label is not None for moment in tape.moments)
            self.notice = _NONE_LEFT if has_labels else "No expert's actions to compare with"
            self.is_seeking = False

    def _draw(self) -> pygame.Surface:
        picture = _fitted(window.from_array(self.tape.now.frame))
        width = max(picture.get_width(), _SMALLEST[0])
        surface = pygame.Surface((width, picture.get_height() + _PANEL))
        surface.fill(hud.NIGHT)
        surface.blit(picture, picture.get_rect(midtop=(width // 2, 0)))
        self._draw_status(surface, picture.get_height() + 8)
        self._draw_timeline(surface)
        for number, line in enumerate(_HELP):
            hud.text(surface, line, 20, hud.GREY, midtop=(width // 2, _timeline_on(surface).bottom + 12 + 20 * number))
        return surface

    def _draw_status(self, surface: pygame.Surface, top: int) -> None:
        now, right = self.tape.now, surface.get_width() - _MARGIN
        place = f"Episode {now.episode + 1}    Step {now.step}    Return {now.total_reward:.5g}"
        hud.text(surface, place, topleft=(_MARGIN, top))
        state = "Paused" if self.is_paused else "Playing"
        hud.text(surface, "Searching" if self.is_seeking else self.notice or state, 22, hud.GREY, topright=(right, top))
        if now.action is not None:
            hud.text(surface, f"Learner {self._written(now.action)}", 20, hud.LEARNER, topleft=(_MARGIN, top + 24))
        if now.label is not None:
            hud.text(surface, f"Expert {self._written(now.label)}", 20, hud.EXPERT, topright=(right, top + 24))

    def _written(self, action: np.ndarray) -> str:
        actions = self.tape.actions
        values = actions.to_values(action)[0]
        words = [f"{value:.2f}" if in_box else f"{value:.0f}" for value, in_box in zip(values, actions.in_box)]
        return " ".join(words[:_MOST_ENTRIES]) + (" ..." if len(words) > _MOST_ENTRIES else "")

    def _draw_timeline(self, surface: pygame.Surface) -> None:
        """A bar for each step, as high as the gap between the two actions, and red where they disagree."""
        timeline, gaps = _timeline_on(surface), self.tape.gaps()
        surface.fill(_TRACK, timeline)
        firsts = np.arange(timeline.width) * len(gaps) // timeline.width
        worst_in_column = np.fmax.reduceat(gaps, firsts)
        for column in np.flatnonzero(worst_in_column > 0).tolist():
            gap = worst_in_column[column]
            height = math.ceil(gap * timeline.height)
            colour = hud.RED if gap > DISAGREEMENT else hud.GREY
            surface.fill(colour, (timeline.left + column, timeline.bottom - height, 1, height))
        share = (self.tape.cursor - self.tape.span.start + 0.5) / len(gaps)
        surface.fill(hud.WHITE, (timeline.left + share * timeline.width - 1, timeline.top - 4, 2, timeline.height + 8))


def _timeline_on(surface: pygame.Surface) -> pygame.Rect:
    return pygame.Rect(_MARGIN, surface.get_height() - _TIMELINE - 54, surface.get_width() - 2 * _MARGIN, _TIMELINE)


def _fitted(picture: pygame.Surface) -> pygame.Surface:
    """A small picture enlarged by a whole factor, or a large one shrunk to fit a screen."""
    width, height = picture.get_size()
    shrink = min(_LARGEST[0] / width, _LARGEST[1] / height)
    if shrink < 1:
        return pygame.transform.smoothscale_by(picture, shrink)
    enlarge = min(_SMALLEST[0] // width, _SMALLEST[1] // height)
    return pygame.transform.scale_by(picture, enlarge) if enlarge > 1 else picture
