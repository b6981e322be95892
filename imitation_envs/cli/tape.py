"""The frames of episodes, kept so that a viewer can go back and forth in them. It knows no window."""

import bisect
import io
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from imitation_envs.cli.filming import Moment
from imitation_envs.spaces.actions import Actions

MOST_BYTES = 256 << 20  # of compressed frames. Past that, the oldest are forgotten
DISAGREEMENT = 0.25  # a gap between two continuous actions that counts, as a share of the expert's largest action
_BYTES_A_MOMENT = 1000  # besides its frame
_SMALL = 256 * 256  # pixels of a frame that is enlarged on screen, and so kept without loss


@dataclass(frozen=True)
class KeptMoment:
    """A `Moment` with its place, and its frame compressed."""

    episode: int
    step: int
    total_reward: float
    action: np.ndarray | None
    label: np.ndarray | None
    compressed: bytes

    @property
    def frame(self) -> np.ndarray:
        """The frame, to look at."""
        from PIL import Image

        return np.asarray(Image.open(io.BytesIO(self.compressed)))

    @property
    def size(self) -> int:
        """About how many bytes it takes."""
        return len(self.compressed) + _BYTES_A_MOMENT


class Tape:
    """A cursor over episodes, which are played only as far as they are needed."""

    def __init__(self, episodes: Iterable[Iterable[Moment]], actions: Actions, most_bytes: int = MOST_BYTES) -> None:
        self.actions = actions
        self.moments: list[KeptMoment] = []
        self.cursor = 0  # in `moments`
        self._episodes = enumerate(episodes)
        self._playing: Iterator[tuple[int, Moment]] | None = None  # the latest episode, until it is over
        self._number = 0  # of that episode
        self._most_bytes = most_bytes
        self._bytes = 0
        self._gaps: tuple[object, np.ndarray] = (None, np.zeros(0))  # the latest result of `gaps`, after its key
        if not self._begin_episode():
            raise ValueError("there is no episode to show")

    @property
    def now(self) -> KeptMoment:
        """The moment at the cursor."""
        return self.moments[self.cursor]

    @property
    def span(self) -> range:
        """The places in `moments` of the cursor's episode."""
        first = bisect.bisect_left(self.moments, self.now.episode, key=lambda moment: moment.episode)
        return range(first, bisect.bisect_right(self.moments, self.now.episode, key=lambda moment: moment.episode))

    @property
    def is_unfinished(self) -> bool:
        """Whether the cursor's episode may have more moments than are here yet."""
        return self._playing is not None and self.now.episode == self._number

    def forward(self) -> bool:
        """Go one step on. False at the episode's end."""
        if self.cursor == self.span[-1] and not (self.is_unfinished and self._play_step()):
            return False
        self.cursor += 1
        return True

    def back(self) -> bool:
        """Go one step back. False at the episode's start, or at the oldest of its frames that is kept."""
        if self.cursor == self.span[0]:
            return False
        self.cursor -= 1
        return True

    def rewind(self) -> None:
        """Go to the episode's start; from there, to the start of the one before."""
        if self.cursor == self.span[0]:
            self.cursor = max(0, self.cursor - 1)
        self.cursor = self.span[0]

    def next_episode(self) -> bool:
        """Go to the start of the next episode, leaving the rest of this one unplayed. False if there is none."""
        if self.now.episode == self._number and not self._begin_episode():
            return False
        self.cursor = self.span.stop
        return True

    def play_ahead(self, seconds: float) -> bool:
        """Play on in the cursor's episode for this long. False if the frames ahead fill half of the memory."""
        deadline = time.monotonic() + seconds
        while self.is_unfinished and time.monotonic() < deadline:
            ahead = len(self.moments) - 1 - self.cursor
            if ahead * self._bytes / len(self.moments) > self._most_bytes / 2:
                return False
            self._play_step()
        return True

    def next_disagreement(self) -> int | None:
        """The place after the cursor, in what is here of its episode, where a disagreement next begins."""
        is_apart = False
        for place, gap in zip(self.span, self.gaps().tolist()):
            if gap > DISAGREEMENT and not is_apart and place > self.cursor:
                return place
            is_apart = gap > (DISAGREEMENT / 2 if is_apart else DISAGREEMENT)  # a gap that wavers counts once
        return None

    def gaps(self) -> np.ndarray:
        """How far the two actions are apart, from 0 to 1, at each place in `span`. NaN where one is missing."""
        span = self.span
        key = self.now.episode, self.moments[span.start].step, len(span)
        if key != self._gaps[0]:
            self._gaps = key, self._measure_gaps(self.moments[span.start : span.stop])
        return self._gaps[1]

    def _measure_gaps(self, moments: list[KeptMoment]) -> np.ndarray:
        gaps = np.full(len(moments), math.nan)
        both = [place for place, moment in enumerate(moments) if moment.action is not None and moment.label is not None]
        if both:
            chosen = self.actions.to_values(np.concatenate([moments[place].action for place in both]))
            labels = self.actions.to_values(np.concatenate([moments[place].label for place in both]))
            sizes = np.abs(labels * self.actions.in_box).max(axis=0)  # from the data, as bounds may be nominal
            sizes = np.maximum(sizes, max(sizes.max() / 10, 1e-3))  # an entry that the expert never uses
            apart = np.where(self.actions.in_box, np.abs(chosen - labels) / sizes, chosen != labels)
            gaps[both] = np.minimum(apart.max(axis=1), 1)
        return gaps

    def _begin_episode(self) -> bool:
        for self._number, moments in self._episodes:  # noqa: B020
            self._playing = enumerate(moments)
            if self._play_step():
                return True
        return False

    def _play_step(self) -> bool:
        assert self._playing is not None
        step, moment = next(self._playing, (0, None))
        if moment is None:
            self._playing = None
            return False
        kept = KeptMoment(
            self._number, step, moment.total_reward, moment.action, moment.label, _compressed(moment.frame)
        )
        self.moments.append(kept)
        self._bytes += kept.size
        while self._bytes > self._most_bytes and self.cursor > 0:
            self._bytes -= self.moments.pop(0).size
            self.cursor -= 1
        return True


def _compressed(frame: np.ndarray) -> bytes:
    from PIL import Image

    image, file = Image.fromarray(frame), io.BytesIO()
    if image.width * image.height <= _SMALL:
        image.save(file, "PNG", compress_level=1)
    else:
        image.save(file, "JPEG", quality=90, subsampling=0)
    return file.getvalue()
