"""Gymnasium spaces as JSON."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.nested import leaves

MOST_NUMBERS = 1 << 25  # in one value of a space: a 4K colour frame has three quarters of this


def space_to_json(space: Any) -> dict[str, Any]:
    check_size(sum(math.prod(leaf.shape) for leaf in leaves(space)))
    if isinstance(space, spaces.Dict):
        if not all(isinstance(key, str | int) for key in space):
            raise ValueError(f"only text and Python's int can be saved as the keys of a Dict space, not {list(space)}")
        return {"type": "Dict", "keys": list(space), "spaces": list(map(space_to_json, space.values()))}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": list(map(space_to_json, space))}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": np.asarray(space.n).tolist()}
    common = {"shape": list(space.shape), "dtype": space.dtype.name}
    if isinstance(space, spaces.Box):
        low, high = _bound(space.low, space.bounded_below), _bound(space.high, space.bounded_above)
        return {"type": "Box", **common, "low": low, "high": high}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", **common, "n": int(space.n), "start": int(space.start)}
    return {"type": "MultiDiscrete", **common, "n": _bound(space.nvec), "start": _bound(space.start)}


def space_from_json(description: dict[str, Any]) -> Any:
    check_size(numbers_in(description))
    return _build(description)


def check_size(numbers: int) -> None:
    if numbers > MOST_NUMBERS:
        raise ValueError(f"a space of {numbers:,} numbers is more than the {MOST_NUMBERS:,} that a file may have")


def _bound(values: np.ndarray, finite: Any = True) -> Any:
    """A flat list, which has one entry if all are the same. None stands for no bound."""
    values, finite = values.ravel(), np.broadcast_to(finite, values.shape).ravel()
    size = 1 if (values == values[:1]).all() and (finite == finite[:1]).all() else len(values)
    return np.where(finite[:size], values[:size].astype(object), np.array(None)).tolist()


def numbers_in(description: dict[str, Any]) -> int:
    if description["type"] in ("Dict", "Tuple"):
        return sum(map(numbers_in, description["spaces"]))
    return math.prod(abs(int(size)) for size in np.ravel(description["shape"]))


def _build(description: dict[str, Any]) -> Any:
    kind = description["type"]
    if kind == "Dict":
        return spaces.Dict(list(zip(description["keys"], map(_build, description["spaces"]), strict=True)))
    if kind == "Tuple":
        return spaces.Tuple(map(_build, description["spaces"]))
    if kind == "MultiBinary":
        return spaces.MultiBinary(description["shape"])
    shape, dtype = tuple(description["shape"]), np.dtype(description["dtype"])
    if dtype.kind not in "fiub":
        raise ValueError(f"it has a space of {dtype}, which is no type of number")

    def filled(values: list[Any], dtype: Any = dtype) -> np.ndarray:
        return np.full(shape, values[0], dtype) if len(values) == 1 else np.array(values, dtype).reshape(shape)

    if kind == "Discrete":
        return spaces.Discrete(description["n"], start=description["start"], dtype=dtype.type)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(filled(description["n"]), dtype.type, start=filled(description["start"]))
    if kind != "Box":
        raise ValueError(f"it has a space of the unknown type {kind!r}")
    bounds = description["low"], description["high"]
    extremes = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    low, high = (filled([end if one is None else one for one in side]) for side, end in zip(bounds, extremes))
    box = spaces.Box(low, high, shape, dtype.type)
    box.bounded_below, box.bounded_above = (filled([one is not None for one in side], bool) for side in bounds)
    return box


def spaces_to_json(owner: Any) -> dict[str, Any]:
    """Both spaces of a dataset, a policy or an env."""
    return {name: space_to_json(getattr(owner, name)) for name in ("observation_space", "action_space")}


def spaces_from_json(manifest: dict[str, Any]) -> tuple[Any, Any]:
    return space_from_json(manifest["observation_space"]), space_from_json(manifest["action_space"])
