"""The examples and every code sample in the docs run, and the docs' links lead somewhere."""

import contextlib
import os
import re
import runpy
from pathlib import Path
from unittest import mock

import imageio.v3 as imageio
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SHOWS = {
    "quick_start": lambda names: names["result"].metrics["falls"] == 0,
    "own_env": lambda names: names["result"].mean_return > 40,
    "sb3_model": lambda names: names["result"].metrics["progress"] > 0.8,
    "own_loop": lambda names: names["result"].metrics["falls"] == 0,
    "rendering": lambda names: imageio.imread("kart.mp4", index=99).shape == (400, 640, 3),
    "distil_mpc": lambda names: names["result"].mean_return > names["teacher"].mean_return - 50 > -300,
    "blind_student": lambda names: names["result"].mean_return > 450 and Path("student.onnx").exists(),
    "mixture_head": lambda names: names["with_mixture"] > 0.95 and names["with_squared_error"] < 0.5,
}


@contextlib.contextmanager
def skipped_without_a_build():
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in ("h5py", "minari", "onnxruntime", "ray"):
            raise
        pytest.skip(f"it needs {error.name}, which has no build for Python 3.15 yet")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        yield


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_does_what_it_says(path):
    with skipped_without_a_build():
        assert SHOWS[path.stem](runpy.run_path(str(path), run_name="__main__"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_resolve(page):
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in re.finditer(r"(?ms)^```python\n(.*?)^```", text):
        with skipped_without_a_build():
            exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], str(page), "exec"), names)
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]*))?\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
