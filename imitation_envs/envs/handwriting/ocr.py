"""Kassel and Taskar's OCR letters: finding or downloading the file, and reading any file in its format."""

import functools
import gzip
import hashlib
import http.client
import io
import os
import re
import urllib.request
import zlib
from pathlib import Path

import numpy as np

from imitation_envs.envs.handwriting.corpus import MAX_LETTERS, PIXELS, Corpus

NAME = "letter.data.gz"
URL = "https://ai.stanford.edu/~btaskar/ocr/" + NAME
SHA256 = "535363d0b7bc34246b1f8731719540f526b6807b12dda5d430d011d160bc7882"  # of the unpacked bytes
MAX_BYTES = 256 * 2**20  # packed or unpacked; the OCR set unpacks to 14 MiB
TIMEOUT = 30  # seconds of silence from the server

_SEPARATORS = bytes.maketrans(b',;"\r', b"   \n")
_COLUMNS = "id, letter, next id, word id, position, fold"
_HEAD = re.compile(rb"\d{1,18} [a-z] (-1|\d{1,18})( \d{1,18}){3}")
_WRITTEN_LINE = re.compile(rb"\S[^\n]*")


def load(split: str, fold: int, data: str | os.PathLike[str] | None) -> Corpus:
    """A split of the user's file or, without one, of the OCR set. Validation is every 20th training word."""
    path = _locate() if data is None else Path(data).expanduser()
    with path.open("rb") as file:
        corpus, folds = _read(file.read(MAX_BYTES + 1), str(path), SHA256 if data is None else None)
    rest = np.flatnonzero(folds != fold)
    chosen = {
        "train": np.delete(rest, np.s_[1::20]),
        "validation": rest[1::20],
        "test": np.flatnonzero(folds == fold),
    }[split]
    if len(rest) == len(folds) or not len(chosen):
        raise ValueError(
            f"fold={fold!r} leaves no {'test' if len(chosen) else split} words in {path}, which has "
            f"{len(folds)} words in folds {np.unique(folds)}: choose another fold or split"
        )
    return corpus._replace(words=corpus.words[chosen])


def _locate() -> Path:
    """The OCR set's file: in the folder that the user names, or else in the cache."""
    if folder := os.environ.get("IMITATION_ENVS_DATA"):
        path = Path(folder).expanduser() / NAME
        if not path.is_file():
            raise FileNotFoundError(
                f"IMITATION_ENVS_DATA is {folder!r}, but there is no {path}: save {URL} there, "
                "or unset the variable to have it downloaded"
            )
        return path
    import pooch

    cache = pooch.Pooch(pooch.os_cache("imitation-envs"), "", {NAME: None}, {NAME: URL})
    try:
        return Path(cache.fetch(NAME, downloader=_download))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise OSError(
            f"could not download the OCR letters ({error}). Save {URL} as {cache.abspath / NAME}, or set "
            f"IMITATION_ENVS_DATA to a folder that holds {NAME}. imitation_envs/Handwriting-v0 needs no file"
        ) from error


def _download(url: str, temporary: str, _pooch: object) -> None:
    """Pooch moves the temporary file into the cache only if this returns."""
    with urllib.request.urlopen(url, timeout=TIMEOUT) as response:
        packed = response.read(MAX_BYTES + 1)
    _read(packed, "the download", SHA256)
    Path(temporary).write_bytes(packed)


@functools.lru_cache(maxsize=2)
def _read(content: bytes, source: str, sha256: str | None) -> tuple[Corpus, np.ndarray]:
    """All the words of a file, gzipped or not, and the fold of each."""
    if content.startswith(b"\x1f\x8b") and len(content) <= MAX_BYTES:
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"{source} is a cut or damaged gzip file ({error}): fetch it again") from error
    if len(content) > MAX_BYTES:
        raise ValueError(f"{source} holds more than the limit of {MAX_BYTES:,} bytes: use a part of it")
    if sha256 and hashlib.sha256(content).hexdigest() != sha256:
        raise ValueError(
            f"{source} is not the OCR set, as its SHA-256 differs: fetch it again, or pass a file of your own as data="
        )
    return _parse(content, source)


def _parse(content: bytes, source: str) -> tuple[Corpus, np.ndarray]:
    text = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").translate(_SEPARATORS)
    words: list[str] = []
    folds: list[int] = []
    images: list[bytes] = []
    due = None  # within a word: the id, word id, position and fold of the next letter
    for line in _WRITTEN_LINE.finditer(text):
        try:
            letter, next_id, place, image = _fields(line[0])
            _, word_id, position, fold = place
            if due is None and position != 1:
                raise ValueError(f"a word starts here, so the position must be 1, not {position}")
            if due not in (None, place):
                raise ValueError(
                    f"the letter before calls for (id, word id, position, fold) = {due}, not {place}; "
                    "keep a word's letters together and in order"
                )
            if position > MAX_LETTERS:
                raise ValueError(f"a word has at most {MAX_LETTERS} letters; end it with a next id of -1")
        except ValueError as error:
            raise ValueError(f"{source}, line {_line_number(line)}: {error}") from None
        if due is None:
            words.append("")
            folds.append(fold)
        words[-1] += letter
        images.append(image)
        due = None if next_id == -1 else (next_id, word_id, position + 1, fold)
    if not words:
        raise ValueError(f"{source} is empty: each line must hold {_COLUMNS} and {PIXELS} pixels")
    if due:
        raise ValueError(f"{source}, line {_line_number(line)}: the file is cut, or next id should be -1")
    return Corpus.of(words, np.frombuffer(b"".join(images), np.int8) - ord("0")), np.array(folds)


def _fields(line: bytes) -> tuple[str, int, tuple[int, int, int, int], bytes]:
    """A line's letter, its next id, its (id, word id, position, fold), and its pixels as digits."""
    *head, pixels = line.split(maxsplit=6)
    if len(head) != 6 or not _HEAD.fullmatch(b" ".join(head)):
        raise ValueError(
            f"expected {_COLUMNS} (whole numbers and a letter a to z, in plain ASCII, with no header row) "
            f"and then the pixels, not {line[:40]!r}"
        )
    image = pixels.translate(None, b" \t")
    if strays := image.translate(None, b"01"):
        raise ValueError(f"a pixel must be written 0 or 1, but these hold {strays[:10]!r}")
    if len(image) != PIXELS:
        raise ValueError(f"expected {PIXELS} pixels after the fold, not {len(image)}")
    return head[1].decode(), int(head[2]), (int(head[0]), int(head[3]), int(head[4]), int(head[5])), image


def _line_number(line: re.Match[bytes]) -> int:
    return line.string.count(b"\n", 0, line.start()) + 1
