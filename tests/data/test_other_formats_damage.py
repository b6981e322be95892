"""A cut, damaged, foreign or absurd file gives one line that names it and the cause."""

import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy

import foreign_files as foreign
from foreign_files import WRITERS, play
from imitation_envs import Dataset


def refusal(path):
    with pytest.raises(ValueError) as caught:
        Dataset.load(path)
    message = str(caught.value)
    assert str(path) in message and "\n" not in message
    return message


def files_of(path):
    return [path] if path.is_file() else sorted(one for one in path.rglob("*") if one.is_file())


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "csv"])
def test_a_file_that_is_cut_anywhere_is_refused(name, tmp_path):
    WRITERS[name](path := tmp_path / "recording", play())
    rng = np.random.default_rng(0)
    for file in files_of(path):
        whole = file.read_bytes()
        for size in [0, *rng.integers(len(whole) - 8, size=8)]:  # an Arrow stream needs no end mark
            file.write_bytes(whole[:size])
            refusal(path)
        file.write_bytes(whole)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITERS)
def test_changed_bytes_give_a_dataset_or_one_line(name, tmp_path):
    WRITERS[name](path := tmp_path / "recording", play())
    rng, refused = np.random.default_rng(0), 0
    for _ in range(60):
        file = rng.choice(files_of(path))
        whole = file.read_bytes()
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(len(whole), size=3)] = rng.integers(256, size=3)
        file.write_bytes(damaged.tobytes())
        try:
            assert len(Dataset.load(path)) > 0
        except ValueError:
            refused += bool(refusal(path))
        file.write_bytes(whole)
    assert refused


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    trap = Trap(tmp_path / "sprung")
    (tmp_path / "old.pkl").write_bytes(pickle.dumps([trap]))
    foreign.save_npz(tmp_path / "objects.npz", observations=np.array([trap]), actions=[0])
    assert "pickle" in refusal(tmp_path / "old.pkl") and "pickle" in refusal(tmp_path / "objects.npz")
    foreign.save_npz(tmp_path / "infos.npz", obs=[1, 2], acts=[0], indices=[], infos=np.array([trap]))
    assert len(Dataset.load(tmp_path / "infos.npz")) == 1 and not trap.path.exists()


@pytest.mark.parametrize(
    "content, cause",
    [
        (np.random.default_rng(0).bytes(500), "no format that can be read"),
        (b'{"observations": [[1]], "actions": [1]}', "no format that can be read"),
        (b"\x89PNG\r\n\x1a\n" + bytes(50), "no format that can be read"),
        (b"\x93NUMPY" + bytes(50), "one array"),
        (b"", "cut short"),
    ],
)
def test_a_foreign_file(content, cause, tmp_path):
    (tmp_path / "foreign").write_bytes(content)
    assert cause in refusal(tmp_path / "foreign")


@pytest.mark.parametrize(
    "arrays, cause",
    [
        ({"obs": np.zeros(5), "acts": np.zeros(4), "indices": [2]}, "5 observations for 4 actions in 2 episodes"),
        ({"obs": np.zeros(6), "acts": np.zeros(4), "indices": [7]}, "indices do not cut"),
        ({"observations": np.zeros(6), "actions": np.zeros(4)}, "6 observations but 4 actions"),
        ({"observations": np.zeros(4), "actions": np.zeros(4), "terminals": [1]}, "1 terminals but 4 actions"),
        ({"observations": [0, np.nan], "actions": [0, 1]}, "NaN, first in row 1"),
    ],
)
def test_arrays_that_do_not_match(arrays, cause, tmp_path):
    foreign.save_npz(tmp_path / "file", **arrays)
    assert cause in refusal(tmp_path / "file")


def change_info(folder, **changes):
    info = json.loads((folder / "meta/info.json").read_text())
    (folder / "meta/info.json").write_text(json.dumps(info | changes))


def test_no_file_outside_the_dataset_is_read(tmp_path):
    foreign.write_lerobot(tmp_path / "robot", play())
    change_info(tmp_path / "robot", data_path="../other.parquet")
    assert "outside its folder" in refusal(tmp_path / "robot")
    h5py = foreign.needs("h5py")
    foreign.write_d4rl(tmp_path / "other", play())
    with h5py.File(tmp_path / "linked", "w") as file:
        file["actions"] = np.zeros(8)
        file["observations"] = h5py.ExternalLink(tmp_path / "other", "observations")
    assert "must hold arrays named observations" in refusal(tmp_path / "linked")


def absurd_npz(path):
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("observations.npy", header.getvalue())
        archive.writestr("actions.npy", header.getvalue())


def absurd_hdf5(path):
    with foreign.needs("h5py").File(path, "w") as file:
        for name in ("observations", "actions"):
            file.create_dataset(name, (10**9,), "f4", chunks=True)


def absurd_camera(path):
    foreign.write_lerobot(path, play())
    features = json.loads((path / "meta/info.json").read_text())["features"]
    change_info(path, features=features | {"observation.image": {"dtype": "video", "shape": [10**6, 10**6, 3]}})


def absurd_template(path):
    foreign.write_lerobot(path, play())
    change_info(path, data_path="{file_index:09999999999d}")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's heap")
@pytest.mark.parametrize("write", [absurd_npz, absurd_hdf5, absurd_camera, absurd_template])
def test_an_absurd_size_is_refused_before_the_memory_is_taken(write, tmp_path):
    write(tmp_path / "absurd")
    code = "import resource, sys, imitation_envs; resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2); "
    code += "imitation_envs.Dataset.load(sys.argv[1])"
    error = subprocess.run([sys.executable, "-c", code, tmp_path / "absurd"], capture_output=True, text=True).stderr
    assert "MemoryError" not in error and "fits in memory" not in error
    assert error.splitlines()[-1].startswith(f"ValueError: cannot load {tmp_path / 'absurd'}")
    assert "claims" in error.splitlines()[-1] or "GB of memory" in error.splitlines()[-1]


def test_a_refused_file_is_closed_and_can_be_mended(tmp_path):
    (broken,) = play([2])
    broken.rewards = broken.rewards[:1]
    foreign.write_robomimic(tmp_path / "file", [broken])
    with pytest.raises(ValueError, match="in episode 0, there are 1 rewards but 2 actions") as kept:
        Dataset.load(tmp_path / "file")
    foreign.write_robomimic(tmp_path / "file", play([2]))
    assert len(Dataset.load(tmp_path / "file")) == 2 and kept.value
