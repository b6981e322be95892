"""Estimators and a user's own objects, through skops, which builds only the types that it is told to trust."""

import io
import json
import pkgutil
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import skops.io

from imitation_envs.learning.files.archive import array_header, check_sizes
from imitation_envs.learning.files.estimator_checks import check_estimators
from imitation_envs.learning.files.values import class_in

# The parts of scikit-learn's estimators that skops leaves to us: the classes of these modules, and these names.
# Compiled code indexes into the trees, so `check_estimators` goes through them.
_MODULES = (
    *("sklearn.tree._tree", "sklearn.ensemble._hist_gradient_boosting.predictor"),
    *("sklearn.neighbors._kd_tree", "sklearn.neighbors._ball_tree", "sklearn.metrics._dist_metrics"),
    *("sklearn.neural_network._stochastic_optimizers", "sklearn.gaussian_process.kernels"),
    *("sklearn.gaussian_process._gpc", "sklearn.calibration", "sklearn.multiclass", "sklearn.model_selection._split"),
    *("sklearn._loss.link", "sklearn._loss.loss", "sklearn.utils._bunch"),
)
_NAMES = {
    "numpy.dtype",
    *(f"scipy.sparse._csr.csr_{kind}" for kind in ("matrix", "array")),
    *(f"sklearn.feature_selection._univariate_selection.{name}" for name in ("f_classif", "f_regression", "chi2")),
}


def dump(value: Any) -> tuple[bytes, set[str]]:
    """The value as bytes, and the names in it that a reader must trust. What would not come back is refused."""
    try:
        data = skops.io.dumps(value)
        if needs := _beyond_scikit_learn(skops.io.get_untrusted_types(data=data)):
            for name in needs & set(_object_types(json.loads(zipfile.ZipFile(io.BytesIO(data)).read("schema.json")))):
                kind = pkgutil.resolve_name(name)
                custom = kind.__reduce__ is not object.__reduce__ or kind.__reduce_ex__ is not object.__reduce_ex__
                if custom and kind.__getstate__ is object.__getstate__:  # skops would drop its content silently
                    raise TypeError(f"only pickle can store a {name}")
            load(data, lambda names: None)
    except Exception as error:
        raise TypeError(
            f"cannot save the policy's {type(value).__name__} ({error}). Define classes and functions at the top "
            "of a module, and give a class that holds anything else a __getstate__ and a __setstate__ that turn it "
            "into NumPy arrays and back"
        ) from error
    return data, needs


def load(data: bytes, insist_on_trust: Callable[[set[str]], None]) -> Any:
    _check_zip(data)
    names = skops.io.get_untrusted_types(data=data)
    insist_on_trust(_beyond_scikit_learn(names))
    try:
        value = skops.io.loads(data, trusted=names)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"a class or function that it names cannot be imported: {error}") from error
    check_estimators(value)
    return value


def _beyond_scikit_learn(names: list[str]) -> set[str]:
    return {name for name in names if name not in _NAMES and not class_in(_MODULES, name)}


def _object_types(node: Any) -> Iterator[str]:
    """The classes that a skops schema keeps by their `__getstate__`."""
    if isinstance(node, dict) and node.get("__loader__") == "ObjectNode":
        yield f"{node['__module__']}.{node['__class__']}"
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _object_types(child)


def _check_zip(data: bytes) -> None:
    """Look at the sizes that skops's own zip claims, since skops takes them on faith."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_sizes(archive, len(data))
        for member in archive.infolist():
            with archive.open(member) as stream:
                if stream.peek(6).startswith(b"\x93NUMPY"):  # type: ignore[attr-defined]
                    array_header(stream, member.file_size)
