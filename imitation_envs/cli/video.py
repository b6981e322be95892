"""Writing frames to a GIF or an MP4."""

import contextlib
import itertools
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from imitation_envs.storage.atomic import replacing

_GIF_FPS = 15  # at most: a faster env has frames left out
_GIF_FRAMES = 1000  # they are all held in memory until the palette is chosen
_PALETTE = "split[a][b];[a]palettegen=max_colors=96[p];[b][p]paletteuse=dither=none"
_UNSEEN = 10  # of 255. A pixel of a GIF that changes by no more is left as it was, which halves the file
_EVEN_SIDES = "pad=ceil(iw/2)*2:ceil(ih/2)*2"


def _stride(fps: float) -> int:
    return math.ceil(fps / _GIF_FPS)


def most_steps(path: Path, fps: float) -> float:
    """How many frames the file can be given."""
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise ValueError(f"{path} must end in .gif or .mp4")
    return _GIF_FRAMES * _stride(fps) if path.suffix.lower() == ".gif" else math.inf


@contextlib.contextmanager
def recording(path: Path, fps: float, width: int | None = None) -> Iterator[Callable[[np.ndarray], None]]:
    """Gives `add(frame)`. The file appears when it is whole."""
    import imageio_ffmpeg

    is_gif = path.suffix.lower() == ".gif"
    stride = _stride(fps) if is_gif else 1
    settings: Any = {"fps": fps / stride, "quality": None, "macro_block_size": 1, "ffmpeg_log_level": "error"}
    settings |= {"codec": "gif", "pix_fmt_out": "pal8"} if is_gif else {"codec": "libx264"}
    settings["output_params"] = ["-vf", f"scale={width or 'iw'}:-1:flags=area,{_PALETTE if is_gif else _EVEN_SIDES}"]
    with replacing(path) as file, tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as writing:
        scratch = Path(folder, "video" + path.suffix)
        writer: Any = None
        shown: Any = None
        numbers = itertools.count()

        def add(frame: np.ndarray) -> None:
            nonlocal writer, shown
            if next(numbers) % stride:
                return
            frame = np.array(frame[..., :3], np.uint8, order="C")
            if writer is None:
                writer = imageio_ffmpeg.write_frames(str(scratch), frame.shape[1::-1], **settings)
                writing.callback(writer.close)
                writer.send(None)
            elif is_gif:
                red, green, blue = np.moveaxis(abs(frame.astype(np.int16) - shown) > _UNSEEN, -1, 0)
                frame = np.where((red | green | blue)[..., None], frame, shown)
            writer.send(shown := frame)

        yield add
        writing.close()
        with open(scratch, "rb") as encoded:
            shutil.copyfileobj(encoded, file)
