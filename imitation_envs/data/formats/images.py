"""Pictures and videos as arrays of frames."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from imitation_envs.common.lazy import require
from imitation_envs.data.formats.limits import check_size, naming

# A playlist that is named as a video would have ffmpeg fetch whatever it lists.
_ONLY_THIS_FILE = ["-f", "mp4", "-protocol_whitelist", "file", "-xerror"]


def read_images(files: Sequence[Path | BinaryIO]) -> np.ndarray:
    """PNG or JPEG files of one size, as one array."""
    require("PIL", "data")
    from PIL import Image

    frames = []
    for file in files:
        with naming(getattr(file, "name", "with an image")), Image.open(file, formats=("PNG", "JPEG")) as image:
            frames.append(np.asarray(image))
        check_size("its images", len(files) * frames[-1].nbytes)
        if frames[-1].shape != frames[0].shape:
            raise ValueError(f"its images differ in shape: {frames[0].shape} and {frames[-1].shape}")
    return np.array(frames)


class VideoReader(contextlib.AbstractContextManager):
    """Gives frames by number. Episodes follow one another in a file, so it decodes on from where it stopped."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._frames: Iterator[bytes] = iter(())
        self._decoder = contextlib.ExitStack()
        self._shape = (0, 0, 3)
        self._number = -1  # of the frame that was decoded last
        self._frame = b""

    def __exit__(self, *error: object) -> None:
        self._decoder.close()

    def read(self, path: Path, numbers: Sequence[int]) -> np.ndarray:
        """These frames of an MP4 file, in RGB."""
        frames = []
        with naming(path):
            for number in numbers:
                if path != self._path or number < self._number:
                    self._open(path)
                while self._number < number:
                    self._frame = next(self._frames, b"")
                    self._number += 1
                    if not self._frame:
                        raise ValueError(f"its video {path} ends after {self._number} frames, before frame {number}")
                frames.append(np.frombuffer(self._frame, np.uint8).reshape(self._shape))
                if len(frames) == 1:
                    check_size(f"its video {path}", len(numbers) * len(self._frame))
        return np.array(frames)

    def _open(self, path: Path) -> None:
        import imageio_ffmpeg

        self._decoder.close()
        frames = imageio_ffmpeg.read_frames(path, input_params=_ONLY_THIS_FILE)
        self._decoder.callback(frames.close)
        width, height = next(frames)["size"]
        self._path, self._frames, self._shape, self._number = path, frames, (height, width, 3), -1
