"""A file that is cut, damaged, absurd or foreign gets a clear error, and a failed write loses nothing."""

import contextlib
import io
import pickle
import struct
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib import format as npy

from file_samples import STATE, behaviour, estimators, fit, rewrite, skip_without_its_framework
from imitation_envs import Dataset, load_policy

STORED = Path(__file__).parents[1] / "samples" / "files-v1"


def load(path):
    return Dataset.load(path) if path.suffix == ".dataset" else load_policy(path)


def copy_of(name, folder):
    (folder / name).write_bytes((STORED / name).read_bytes())
    return folder / name


def npy_of(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def parts(manifest):
    return manifest["content"]["policy"]["object"]["parts"]


@contextlib.contextmanager
def refused(match):
    """With this reason, and in little memory."""
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"cannot load .*{match}"):
            yield
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["played.dataset", "dense.policy", "forest.policy"])
@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_damage_gives_the_right_value_or_a_clear_error(name, tmp_path_factory, data):
    def content(path):
        loaded = load(path)
        return behaviour(loaded) if path.suffix == ".policy" else repr([loaded.joined(), loaded.ends.rows()])

    path = copy_of(name, tmp_path_factory.getbasetemp())
    damaged = bytearray(path.read_bytes())
    start = data.draw(st.integers(0, len(damaged) - 1))
    start = data.draw(st.sampled_from([start, len(damaged) - 1 - start]))  # the zip's directory is at the end
    length = data.draw(st.sampled_from([1, 1, 4, 512, len(damaged)]))
    damaged[start : start + length] = data.draw(st.binary(min_size=min(length, 4) % 4, max_size=min(length, 4)))
    path.write_bytes(damaged)
    try:
        found = content(path)
    except ValueError as error:
        assert str(error).startswith(f"cannot load {path} as a")
    else:
        assert found == content(STORED / name)


@pytest.mark.parametrize("name", ["played.dataset", "ridge.policy"])
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_cut_file(name, share, tmp_path):
    path = copy_of(name, tmp_path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with refused("cut short"):
        load(path)


def test_files_of_other_kinds(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps([1]))
    np.savez(tmp_path / "arrays.npz", observations=[1])
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("policy.pth", "")
    reasons = {"pickle": "not saved by", "arrays.npz": "not saved by", "model.zip": r"PPO\.load"}
    for path, reason in (reasons | {STORED / "played.dataset": "holds a dataset"}).items():
        with refused(reason):
            load_policy(tmp_path / path)
    with refused("holds a policy"):
        Dataset.load(STORED / "ridge.policy")
    with pytest.raises(FileNotFoundError, match="nowhere"):
        Dataset.load(tmp_path / "nowhere")


@pytest.mark.parametrize("shape", [(10**8,), (10**15, 4), (10**15, 0)])
def test_an_array_that_claims_an_absurd_size(shape, tmp_path):
    npy.write_array_header_1_0(header := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": shape})
    rewrite(path := copy_of("played.dataset", tmp_path), members={"steps/reward.npy": header.getvalue()})
    with refused("claims an array of shape"):
        load(path)


def test_a_zip_that_claims_an_absurd_size(tmp_path):
    rewrite(path := copy_of("played.dataset", tmp_path))
    data = bytearray(path.read_bytes())
    struct.pack_into("<II", data, data.rindex(b"PK\1\2") + 20, 2**31, 2**31)
    path.write_bytes(data)
    with refused("claims to hold 2,147"):
        load(path)
    rewrite(path := copy_of("played.dataset", tmp_path), compression=zipfile.ZIP_DEFLATED)
    with refused("compressed"):
        load(path)


@pytest.mark.parametrize(
    "name, change, reason",
    [
        ("played.dataset", lambda m: m["content"]["action_space"].update(shape=[10**5] * 2), "10,000,000,000 numbers"),
        ("played.dataset", lambda m: m["content"].update(lanes=10**12), "sub-envs"),
        ("played.dataset", lambda m: m["content"]["action_space"].update(low=[1.9]), "labels include"),
        ("played.dataset", lambda m: m["content"]["action_space"].update(shape=[3]), r"not float32 of shape"),
        ("forest.policy", lambda m: m["content"]["policy"]["object"]["action_space"].update(n=10**10), "numbers"),
        ("dense.policy", lambda m: parts(m)["layers"].pop(), "layers do not lead"),
        ("dense.policy", lambda m: parts(m).update(layers=parts(m)["layers"] * 9999), "more arrays than it holds"),
        ("mixture.policy", lambda m: parts(m)["members"].pop(), "mixture of 1 members"),
    ],
)
def test_a_manifest_that_does_not_add_up(name, change, reason, tmp_path):
    rewrite(path := copy_of(name, tmp_path), change)
    with refused(reason):
        load(path)


@pytest.mark.parametrize("layers", [[20_000] * 2, [8] * 10**4])
def test_a_network_that_claims_an_absurd_size(layers, tmp_path):
    path = copy_of("multi-input.policy", tmp_path)
    skip_without_its_framework(path)
    rewrite(path, lambda manifest: parts(manifest)["keywords"]["dict"].update(net_arch=layers))
    with pytest.raises(ValueError, match="far larger network than its weights fill"):
        load(path)


@pytest.mark.parametrize(
    "member, change, reason",
    [
        ("ends/row.npy", lambda rows: rows + 99, "ends of its episodes"),
        ("steps/lane.npy", lambda lanes: lanes + 5, "outside its 2 sub-envs"),
        ("steps/weight.npy", lambda weights: -weights, "negative"),
        ("steps/round.npy", lambda rounds: rounds[1:], "steps/round"),
        ("steps/round.npy", lambda rounds: rounds.astype(object), "pickled objects, which are never loaded"),
    ],
)
def test_columns_that_do_not_add_up(member, change, reason, tmp_path):
    with np.load(path := copy_of("played.dataset", tmp_path)) as arrays:
        members = {member: npy_of(change(arrays[member]))}
    rewrite(path, members=members)
    with refused(reason):
        load(path)


def tree_nodes(tree):
    return tree.tree_.__getstate__()["nodes"]


FAULTS = {
    "a child past the end": ("forest", lambda one: tree_nodes(one.estimators_[1])["left_child"].put(0, 10**6)),
    "a cycle": ("tree", lambda one: tree_nodes(one)["right_child"].put(0, 0)),
    "a feature past the end": ("boosting", lambda one: tree_nodes(one.estimators_[1, 2])["feature"].put(0, 4)),
    "too few columns": ("boosting", lambda one: setattr(one.init_, "class_prior_", np.ones(2))),
    "a histogram's child": ("histogram-boosting", lambda one: one._predictors[1][0].nodes["right"].put(0, 999)),
    "a category unknown": ("histogram-boosting", lambda one: one._predictors[0][0].nodes["is_categorical"].put(0, 1)),
    "a neighbour past the end": ("neighbours", lambda one: one._tree.get_arrays()[1].put(0, 60)),
    "a class past the end": ("neighbours", lambda one: one._y.put(0, 3)),
    "too many vectors": ("svc", lambda one: one._n_support.put(0, 50)),
}


@pytest.mark.parametrize("name, spoil", FAULTS.values(), ids=FAULTS)
def test_arrays_that_compiled_code_trusts_are_checked(name, spoil, tmp_path, monkeypatch):
    policy = fit(estimators()[name][0], STATE, estimators()[name][1])
    spoil(policy.estimators[0])
    monkeypatch.setattr(policy, "act", lambda observations: np.zeros(1))  # saving would try the spoilt arrays
    policy.save(tmp_path / "policy")
    with pytest.raises(ValueError, match=r"the arrays of its \w+ are damaged"):
        load_policy(tmp_path / "policy")


@pytest.mark.parametrize("how", ["call", "new"])
@pytest.mark.parametrize("name", ["marks.Mark", "builtins.open", "sklearn.pipeline.Counter", "numpy.save"])
def test_an_untrusted_name_is_neither_imported_nor_called(how, name, tmp_path, monkeypatch):
    (tmp_path / "marks.py").write_text("class Mark: pass")
    monkeypatch.syspath_prepend(tmp_path)
    value = {"object": {"number": 1, how: name, "arguments": [str(tmp_path / "mark.npy"), "w"]}}
    rewrite(path := copy_of("dense.policy", tmp_path), lambda manifest: parts(manifest).update(squashed=value))
    with pytest.raises(ValueError, match=rf"not trusted by default \({name}\)"):
        load(path)
    assert "marks" not in sys.modules and not (tmp_path / "mark.npy").exists()


@pytest.mark.parametrize("name", ["played.dataset", "ridge.policy"])
def test_a_full_disk_leaves_the_old_file(name, tmp_path):
    resource = pytest.importorskip("resource")
    path, limits = copy_of(name, tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    large = Dataset.from_arrays(np.zeros((10**5, 4)), np.zeros(10**5))
    large = large if path.suffix == ".dataset" else fit(estimators()["neighbours"][0], rows=3000)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))  # writes past this fail, as on a full disk
    try:
        with pytest.raises(OSError, match=f"could not write the file .*{name}"):
            large.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == (STORED / name).read_bytes()
