"""Writing frames to a GIF or an MP4."""

import contextlib
import math
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import numpy as np

from imitation_envs.storage.atomic import replacing

_GIF_FPS = 15  # at most: a faster env has frames left out
_GIF_FRAMES = 1000  # they are all held in memory until the palette is chosen
_PALETTE = "split[a][b];[a]palettegen=max_colors=96[p];[b][p]paletteuse=dither=none"
_UNSEEN = 10  # of 255. A pixel of a GIF that changes by no more is left as it was, which halves the file
_EVEN_SIDES = "pad=ceil(iw/2)*2:ceil(ih/2)*2"


def most_frames(path: Path, fps: float) -> float:
    """How many frames the file can be given."""
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise ValueError(f"{path} must end in .gif or .mp4")
    return _GIF_FRAMES * math.ceil(fps / _GIF_FPS) if path.suffix.lower() == ".gif" else math.inf


@contextlib.contextmanager
def recording(path: Path, fps: float, width: int | None = None) -> Iterator[Callable[[np.ndarray], None]]:
    """Gives `add(frame)`. The file appears when it is whole."""
    with replacing(path) as file, tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, "video" + path.suffix.lower())
        with contextlib.closing(_Encoder(scratch, fps, width)) as encoder:
            yield encoder.add
        with open(scratch, "rb") as encoded:
            shutil.copyfileobj(encoded, file)


class _Encoder:
    """Feeds ffmpeg, which is started when the first frame tells the size."""

    def __init__(self, path: Path, fps: float, width: int | None) -> None:
        self._path = path
        self._is_gif = path.suffix == ".gif"
        self._stride = math.ceil(fps / _GIF_FPS) if self._is_gif else 1  # one frame in so many is written
        self._fps = fps / self._stride
        self._width = width
        self._given = 0
        self._ffmpeg: Generator[None, np.ndarray | None] | None = None

    def add(self, frame: np.ndarray) -> None:
        is_left_out = self._given % self._stride != 0
        self._given += 1
        if is_left_out:
            return
        frame = np.array(frame, np.uint8, order="C")
        if self._ffmpeg is None:
            self._ffmpeg = self._start(height=frame.shape[0], width=frame.shape[1])
        elif frame.shape != self._shown.shape:
            raise ValueError(f"a file's frames have one size, but {self._shown.shape} is followed by {frame.shape}")
        elif self._is_gif:
            red, green, blue = np.moveaxis(abs(frame.astype(np.int16) - self._shown) > _UNSEEN, -1, 0)
            frame = np.where((red | green | blue)[..., None], frame, self._shown)
        self._shown: np.ndarray = frame
        self._ffmpeg.send(frame)

    def close(self) -> None:
        if self._ffmpeg is not None:
            self._ffmpeg.close()

    def _start(self, height: int, width: int) -> Generator[None, np.ndarray | None]:
        import imageio_ffmpeg

        filters = f"scale={self._width or 'iw'}:-1:flags=area,{_PALETTE if self._is_gif else _EVEN_SIDES}"
        ffmpeg = imageio_ffmpeg.write_frames(
            str(self._path),
            (width, height),
            fps=self._fps,
            codec="gif" if self._is_gif else "libx264",
            pix_fmt_out="pal8" if self._is_gif else "yuv420p",
            quality=None,
            macro_block_size=1,
            ffmpeg_log_level="error",
            output_params=["-vf", filters],
        )
        ffmpeg.send(None)
        return ffmpeg
