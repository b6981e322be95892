import gzip
import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import gymnasium as gym
import numpy as np
import pooch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import RidgeClassifier

from imitation_envs.envs.handwriting import ocr
from imitation_envs.envs.handwriting.corpus import ALPHABET, SPLITS, letter_numbers
from imitation_envs.envs.handwriting.writers import simulate

ID = "imitation_envs/HandwritingOCR-v0"
WORDS = ["cat", "a", "jump", "zoo", "ox", "hen"]
IMAGES = np.random.default_rng(0).integers(2, size=(len("".join(WORDS)), 128))

needs_the_set = pytest.mark.skipif(
    not os.environ.get("IMITATION_ENVS_DATA"),
    reason="set IMITATION_ENVS_DATA to a folder that holds letter.data.gz",
)


def sample(words=WORDS):
    """A file in the OCR format, with the words in folds 0, 1, 2 in turn."""
    lines = []
    for number, word in enumerate(words):
        for position, letter in enumerate(word, 1):
            here = len(lines) + 1
            head = [here, letter, here + 1 if position < len(word) else -1, number + 1, position, number % 3]
            lines.append("".join(f"{field}\t" for field in [*head, *IMAGES[len(lines) % len(IMAGES)]]) + "\n")
    return "".join(lines).encode()


SAMPLE = sample()
LINES = SAMPLE.splitlines(keepends=True)
PACKED = gzip.compress(SAMPLE, mtime=0)


def make(tmp_path, content, **arguments):
    (tmp_path / "mine.data").write_bytes(content)
    return gym.make(ID, data=tmp_path / "mine.data", **arguments).unwrapped


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE,
        PACKED,
        SAMPLE.rstrip(),
        b"\xef\xbb\xbf" + SAMPLE.replace(b"\n", b"\r\n"),
        SAMPLE.replace(b"\n", b"\r"),
        SAMPLE.replace(b"\t", b", "),
        SAMPLE.replace(b"\t", b";").replace(b"\n", b"\n;;;\n\n"),
        SAMPLE.replace(b"a", b'"a"'),
    ],
    ids=["plain", "gzip", "unended", "windows", "old-mac", "commas", "empty-rows", "quotes"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    corpus = make(tmp_path, content, split="test", fold=2).game.corpus
    assert np.array_equal(corpus.images, IMAGES)
    assert np.array_equal(corpus.letters, letter_numbers("".join(WORDS)))
    assert corpus.words.tolist() == [[4, 4], [13, 3]]


def test_the_splits_part_a_file(tmp_path):
    firsts = [make(tmp_path, SAMPLE, split=split).game.corpus.words[:, 0].tolist() for split in SPLITS]
    assert firsts == [[3, 11, 13], [4], [0, 8]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n", "is empty"),
        (b"id\tletter\n" + SAMPLE, "line 1: .*no header row"),
        (SAMPLE.replace(b"j", b"J"), "line 5: .*letter a to z"),
        (b"\r\n" + SAMPLE[:-3] + b"2", "line 17: a pixel must be"),
        (SAMPLE[:-3], "line 16: expected 128 pixels after the fold, not 127"),
        (b"".join(LINES[:-1]), "line 15: the file is cut"),
        (b"".join(LINES[1:]), "line 1: .*position must be 1"),
        (b"".join([LINES[0], *LINES[2:]]), "line 2: .*in order"),
        (sample(["a" * 101]), "line 101: .*at most 100 letters"),
        (PACKED[:-20], "cut or damaged gzip"),
        (sample(["solo"]), "fold=0 leaves no train words"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        make(tmp_path, content)


@pytest.mark.parametrize("fold", [7, -1, "0"])
def test_a_fold_that_the_file_lacks_is_refused(tmp_path, fold):
    with pytest.raises(ValueError, match=f"fold.*{fold!r}"):
        make(tmp_path, SAMPLE, fold=fold)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_covers_what_a_gzip_unpacks_to(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(ocr, "MAX_BYTES", 10_000)
    with pytest.raises(ValueError, match="limit of 10,000 bytes"):
        make(tmp_path, pack(SAMPLE * 50))


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([SAMPLE, PACKED]),
    st.floats(0, 1),
    st.integers(0, 300),
    st.binary(max_size=4) | st.text("01-9az\t\n,", max_size=4).map(str.encode),
)
def test_damage_gives_what_the_file_says_or_a_clear_error(content, where, cut, patch):
    at = int(where * len(content))
    damaged = content[:at] + patch + content[at + cut :]
    try:
        corpus, _ = ocr._read(damaged, "mine", None)
    except ValueError as error:
        assert str(error).startswith(("mine, line ", "mine is a cut or damaged gzip", "mine is empty"))
        return
    text = (SAMPLE if content is PACKED else damaged).decode("utf-8-sig")
    rows = [cells for line in text.splitlines() if (cells := line.translate({44: 32, 59: 32, 34: 32}).split())]
    assert [ALPHABET[letter] for letter in corpus.letters] == [cells[1] for cells in rows]
    assert corpus.images.tolist() == [list(map(int, "".join(cells[6:]))) for cells in rows]  # a digit a pixel
    assert corpus.words[:, 0].tolist() == [index for index, cells in enumerate(rows) if int(cells[4]) == 1]


def test_the_view_scrolls_along_a_long_word(tmp_path):
    env = make(tmp_path, sample(["ab" * 50]), split="test", render_mode="rgb_array")
    env.reset(seed=0)
    for _ in range(99):
        env.step(0)
    before = env.render()[100:200]
    assert env.step(1)[1:3] == (1, True)
    assert (env.render()[100:200] != before).any()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server as the set's home, the sample as the set, and an empty cache."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(server.status)
            self.send_header("Content-Length", str(max(len(server.body), len(PACKED))))
            self.end_headers()
            self.wfile.write(server.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.body = 200, PACKED
        monkeypatch.setattr(ocr, "URL", f"http://127.0.0.1:{server.server_port}/letter.data.gz")
        monkeypatch.setattr(ocr, "SHA256", hashlib.sha256(SAMPLE).hexdigest())
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / name)
        monkeypatch.delenv("IMITATION_ENVS_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_first_use_downloads_and_the_next_does_not(server, tmp_path):
    assert gym.make(ID).unwrapped.num_words == 3
    assert (tmp_path / "imitation-envs/letter.data.gz").read_bytes() == PACKED
    server.status = 500
    assert gym.make(ID, split="test").unwrapped.num_words == 2


@pytest.mark.parametrize(
    ("status", "body"),
    [(200, PACKED[:100]), (200, gzip.compress(sample(WORDS[::-1]))), (200, b"<p>Log in" * 99), (404, PACKED)],
    ids=["cut", "other-data", "web-page", "missing"],
)
def test_a_bad_download_is_never_cached(server, tmp_path, status, body):
    server.status, server.body = status, body
    with pytest.raises(OSError, match="could not download"):
        gym.make(ID)
    assert not list((tmp_path / "imitation-envs").iterdir())
    server.status, server.body = 200, PACKED
    assert gym.make(ID).unwrapped.num_words == 3


def test_offline_the_error_says_which_file_to_put_where(server, tmp_path, monkeypatch):
    server.shutdown()  # the port stays ours, and silent
    monkeypatch.setattr(ocr, "TIMEOUT", 0.05)
    with pytest.raises(OSError, match="IMITATION_ENVS_DATA") as error:
        gym.make(ID)
    assert f"Save {ocr.URL} as {tmp_path / 'imitation-envs/letter.data.gz'}" in str(error.value)


def test_the_named_folder_must_hold_the_very_set(server, tmp_path, monkeypatch):
    monkeypatch.setenv("IMITATION_ENVS_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="IMITATION_ENVS_DATA"):
        gym.make(ID)
    (tmp_path / "letter.data.gz").write_bytes(gzip.compress(sample(WORDS[::-1])))
    with pytest.raises(ValueError, match="is not the OCR set"):
        gym.make(ID)
    (tmp_path / "letter.data.gz").write_bytes(PACKED)
    assert gym.make(ID).unwrapped.num_words == 3


@needs_the_set
def test_each_fold_parts_the_real_set_and_each_word_is_tested_once():
    tested = []
    for fold in range(10):
        train, validation, test = (gym.make(ID, fold=fold, split=s).unwrapped.game.corpus.words for s in SPLITS)
        words = np.vstack([train, validation, test])
        assert (len(words), len(set(words[:, 0])), words[:, 1].sum()) == (6877, 6877, 52152)
        tested += list(test[:, 0])
    assert len(tested) == len(set(tested)) == 6877


@needs_the_set
def test_simulated_writers_teach_even_a_linear_model_to_read_people():
    simulated, real = simulate("train"), gym.make(ID).unwrapped.game.corpus
    assert RidgeClassifier().fit(simulated.images, simulated.letters).score(real.images, real.letters) > 0.5
