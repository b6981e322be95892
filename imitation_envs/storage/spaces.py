"""Gymnasium spaces as JSON."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.spaces.compatibility import HasSpaces
from imitation_envs.spaces.nested import leaves

MOST_NUMBERS = 1 << 25  # in one value of a space: a 4K colour frame has three quarters of this

type Description = dict[str, Any]


def space_to_json(space: Any) -> Description:
    """A space as plain values, which `json` can write."""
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
        low, high = _to_list(space.low, space.bounded_below), _to_list(space.high, space.bounded_above)
        return {"type": "Box", **common, "low": low, "high": high}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", **common, "n": int(space.n), "start": int(space.start)}
    return {"type": "MultiDiscrete", **common, "n": _to_list(space.nvec), "start": _to_list(space.start)}


def space_from_json(description: Description) -> spaces.Space:
    """Undo `space_to_json`. An absurd size is refused before any memory is taken."""
    check_size(numbers_in(description))
    return _build(description)


def spaces_to_json(owner: HasSpaces) -> dict[str, Description]:
    """Both spaces of a dataset, a policy or an env."""
    return {
        "observation_space": space_to_json(owner.observation_space),
        "action_space": space_to_json(owner.action_space),
    }


def spaces_from_json(manifest: dict[str, Any]) -> tuple[spaces.Space, spaces.Space]:
    """Undo `spaces_to_json`."""
    return space_from_json(manifest["observation_space"]), space_from_json(manifest["action_space"])


def check_size(numbers: int) -> None:
    """Refuse a space whose values have more than `MOST_NUMBERS` numbers."""
    if numbers > MOST_NUMBERS:
        raise ValueError(f"a space of {numbers:,} numbers is more than the {MOST_NUMBERS:,} that a file may have")


def numbers_in(description: Description) -> int:
    """How many numbers one value of the described space has."""
    if description["type"] in ("Dict", "Tuple"):
        return sum(map(numbers_in, description["spaces"]))
    return math.prod(abs(int(size)) for size in np.ravel(description["shape"]))


def _to_list(values: np.ndarray, finite: np.ndarray | bool = True) -> list[Any]:
    """A flat list, which has one entry if all are the same. None stands for no bound."""
    finite = np.broadcast_to(finite, values.shape).ravel()
    values = values.ravel()
    if (values == values[:1]).all() and (finite == finite[:1]).all():
        values, finite = values[:1], finite[:1]
    return np.where(finite, values.astype(object), np.array(None)).tolist()


def _to_array(values: list[Any], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.full(shape, values[0], dtype) if len(values) == 1 else np.array(values, dtype).reshape(shape)


def _build(description: Description) -> spaces.Space:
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
    if kind == "Discrete":
        return spaces.Discrete(description["n"], start=description["start"], dtype=dtype.type)
    if kind == "MultiDiscrete":
        sizes, starts = _to_array(description["n"], shape, dtype), _to_array(description["start"], shape, dtype)
        return spaces.MultiDiscrete(sizes, dtype.type, start=starts)
    if kind == "Box":
        return _build_box(description["low"], description["high"], shape, dtype)
    raise ValueError(f"it has a space of the unknown type {kind!r}")


def _build_box(lows: list[Any], highs: list[Any], shape: tuple[int, ...], dtype: np.dtype) -> spaces.Box:
    least, most = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    low = _to_array([least if bound is None else bound for bound in lows], shape, dtype)
    high = _to_array([most if bound is None else bound for bound in highs], shape, dtype)
    box = spaces.Box(low, high, shape, dtype.type)
    box.bounded_below = _to_array([bound is not None for bound in lows], shape, np.dtype(bool))
    box.bounded_above = _to_array([bound is not None for bound in highs], shape, np.dtype(bool))
    return box
