"""Python values as JSON and arrays. Classes and functions are kept by name, and found again only if trusted."""

import collections
import copyreg
import json
import pkgutil
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from imitation_envs.common.lazy import require
from imitation_envs.storage.archive import Arrays
from imitation_envs.storage.names import current_name, is_listed, known, name_of, trusted_with
from imitation_envs.storage.spaces import MOST_NUMBERS, numbers_in, space_from_json, space_to_json

_NAMED = (type, types.FunctionType, types.BuiltinFunctionType, np.ufunc, type(np.mean))
_MOST_USES = 2  # of one stored array, so that a small file cannot stand for a large model

type Json = bool | int | float | str | list[Json] | dict[str, Json] | None


def set_state(instance: object, state: Any) -> None:
    """Give an object what its `__getstate__` returned."""
    if hasattr(instance, "__setstate__"):
        return instance.__setstate__(state)
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(instance).update(attributes)
    for name, value in slots.items():
        object.__setattr__(instance, name, value)


class Writer:
    """Encodes values. Their arrays gather in `arrays`, and the names that a reader must trust in `needs`."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self.needs: set[str] = set()
        self._used_once: dict[int, str] = {}
        self._objects: dict[int, tuple[int, Any]] = {}  # holding each keeps its id its own

    def encode(self, value: Any) -> Json:
        """A value as JSON's own, or as an object whose one key says what it is. TypeError if it cannot be stored."""
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is list:
            return list(map(self.encode, value))
        if kind is tuple:
            return {"tuple": self.encode(list(value))}
        if kind is dict and all(type(key) is str for key in value):
            return {"dict": {key: self.encode(part) for key, part in value.items()}}
        if kind is dict:
            return {"dict": [self.encode(list(pair)) for pair in value.items()]}
        if kind in (bytes, bytearray):
            return {kind.__name__: self._keep(np.frombuffer(value, np.uint8))}
        if isinstance(value, np.ndarray | np.generic | np.dtype):
            return self._numpy(value)
        if isinstance(value, spaces.Space):
            return {"space": space_to_json(value)}
        if isinstance(value, _NAMED):
            return {"name": self._name(value)}
        if id(value) in self._objects:
            return {"same": self._objects[id(value)][0]}
        number = len(self._objects)
        self._objects[id(value)] = number, value
        return {"object": {"number": number} | self.describe(value)}

    def describe(self, value: Any) -> dict[str, Any]:
        """How to make an object again, mostly as it tells the `copy` module."""
        if type(value) is np.random.RandomState:
            position = value.get_state(legacy=False)
            if position["bit_generator"] == "MT19937":
                return {"random_state": self.encode(position)}
        if type(value) is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
            return {"generator": self.encode(value.bit_generator.state)}
        torch = sys.modules.get("torch")  # whoever has a tensor has imported it
        if torch and isinstance(value, torch.Tensor):
            trains = value.requires_grad if isinstance(value, torch.nn.Parameter) else None
            return {"tensor": self._keep(value.numpy(force=True)), "trains": trains}
        return self._reduce(value)

    def _reduce(self, value: object) -> dict[str, Any]:
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            raise TypeError(f"{value!r} has no state to store")
        maker, arguments, *optional = reduced
        state, items, pairs = [*optional, None, None, None][:3]
        made: dict[str, Any]
        if maker is vars(copyreg)["__newobj__"]:
            made = {"new": self._name(arguments[0]), "arguments": self.encode(list(arguments[1:]))}
        else:
            made = {"call": self._name(maker, called=True), "arguments": self.encode(list(arguments))}
        if items is not None:
            made["items"] = self.encode(list(items))
        if pairs is not None:
            made["pairs"] = self.encode([list(pair) for pair in pairs])
        if state is not None:
            made["state"] = self.encode(_without_own_methods(value, state))
        return made

    def _numpy(self, value: np.ndarray | np.generic | np.dtype) -> dict[str, Any]:
        if isinstance(value, np.dtype):
            return {"dtype": self._keep(np.empty(0, value))}
        if isinstance(value, np.ma.MaskedArray):
            return {"masked": self.encode([value.data, np.ma.getmaskarray(value)])}
        if value.dtype == object:
            return {"objects": [list(value.shape), self.encode(list(value.flat))]}
        if isinstance(value, np.ndarray):
            return {"array": self._keep(value)}
        if type(value.item()) not in (bool, int, float, str):
            raise TypeError(f"{value!r} is neither a plain number nor text")
        return {"scalar": [value.dtype.str, value.item()]}

    def _name(self, thing: object, called: bool = False) -> str:
        name = name_of(thing)
        if "<lambda>" in name or name.startswith("None."):
            raise TypeError(f"{thing!r} has no name to be found by")
        if known(name, called) is not thing:
            self.needs.add(name)
        return name

    def _keep(self, array: np.ndarray) -> str:
        """The array's name in the file. One that comes a third time is stored again."""
        if id(array) in self._used_once:
            return self._used_once.pop(id(array))
        name = self._used_once[id(array)] = str(len(self.arrays))
        self.arrays[name] = array
        return name


def _without_own_methods(instance: object, state: Any) -> Any:
    """Some estimators put one of their methods among their attributes, where it changes nothing."""
    if type(state) is not dict:
        return state

    def is_own_method(name: Any, value: Any) -> bool:
        if not isinstance(value, types.MethodType) or value.__self__ is not instance:
            return False
        return value.__func__ is getattr(type(instance), str(name), None)

    return {name: value for name, value in state.items() if not is_own_method(name, value)}


def _by_name(trusted: Any) -> dict[str, Any]:
    """What the user trusts, by its name today: a class or a function, or else that name."""
    is_one = isinstance(trusted, str | type) or not isinstance(trusted, Iterable)
    given = [trusted] if is_one else list(trusted)
    if not all(isinstance(one, str) or hasattr(one, "__qualname__") for one in given):
        raise TypeError(f"trusted must be a list of classes, functions or their dotted names, not {given!r}")
    found = {}
    for one in given:
        name = current_name(one) if isinstance(one, str) else name_of(one)
        found[name] = name if isinstance(one, str) else one
        for other in trusted_with(name):
            found.setdefault(other, other)
    return found


class Reader:
    """Decodes what a `Writer` made. It finds only the names that `names.known` allows, and those in `trusted`."""

    def __init__(self, arrays: Arrays, trusted: Iterable[Callable[..., object] | str]) -> None:
        self._trusted = _by_name(trusted)
        self._arrays = arrays
        self._uses: collections.Counter[str] = collections.Counter()
        self._objects: dict[int, Any] = {}
        self._spaces: dict[str, spaces.Space] = {}
        self._room = 4 * MOST_NUMBERS  # for all spaces together, which take memory but no room in the file

    def insist_on_trust(self, names: Iterable[str]) -> None:
        """Raise unless the user trusts all that a file says it needs. Some of it may have been listed since."""
        needed = sorted(current_name(name) for name in names if not is_listed(name))
        if not set(needed) <= set(self._trusted):
            raise self._distrust(needed)

    def _distrust(self, needed: list[str]) -> ValueError:
        missing = ", ".join(name for name in needed if name not in self._trusted)
        return ValueError(
            f"it needs code that is not trusted by default ({missing}). "
            f"If you trust that code and the file, pass trusted={needed}"
        )

    def decode(self, encoded: Any) -> Any:
        """Undo `Writer.encode`."""
        if isinstance(encoded, list):
            return list(map(self.decode, encoded))
        if not isinstance(encoded, dict):
            return encoded
        ((tag, content),) = encoded.items()
        match tag:
            case "tuple":
                return tuple(self.decode(content))
            case "dict" if isinstance(content, dict):
                return {key: self.decode(part) for key, part in content.items()}
            case "dict":
                return dict(self.decode(content))
            case "array":
                return self._array(content)
            case "bytes":
                return self._array(content).tobytes()
            case "bytearray":
                return bytearray(self._array(content).tobytes())
            case "dtype":
                return self._array(content).dtype
            case "scalar" if np.dtype(content[0]).kind in "biufU":
                return np.dtype(content[0]).type(content[1])
            case "masked":
                return np.ma.MaskedArray(*self.decode(content))
            case "objects":
                return np.fromiter(self.decode(content[1]), object).reshape(content[0])
            case "space":
                return self.space(content)
            case "name":
                return self._find(content)
            case "same":
                return self._objects[content]
            case "object":
                made = self._objects[content["number"]] = self.make(content)
                return self._fill(made, content)
        raise ValueError(f"it holds a value of an unknown kind, {tag!r}")

    def space(self, description: dict[str, Any]) -> spaces.Space:
        """The space that this describes. Equal ones are made once."""
        key = json.dumps(description)
        if key not in self._spaces:
            self._room -= min(numbers_in(description), MOST_NUMBERS)
            if self._room < 0:
                raise ValueError(f"its spaces together claim more than {4 * MOST_NUMBERS:,} numbers")
            self._spaces[key] = space_from_json(description)
        return self._spaces[key]

    def make(self, content: dict[str, Any]) -> Any:
        """Undo `Writer.describe`, but for the items and the state, which may refer back to the object."""
        if "random_state" in content:
            return _random_state(self.decode(content["random_state"]))
        if "generator" in content:
            generator = np.random.Generator(np.random.PCG64(0))
            generator.bit_generator.state = self.decode(content["generator"])
            return generator
        if "tensor" in content:
            require("torch", "torch")
            import torch

            tensor = torch.from_numpy(self._array(content["tensor"]))
            return tensor if content["trains"] is None else torch.nn.Parameter(tensor, content["trains"])
        if "call" in content:
            return self._find(content["call"], called=True)(*self.decode(content["arguments"]))
        kind = self._find(content["new"])
        return kind.__new__(kind, *self.decode(content["arguments"]))

    def _fill(self, made: Any, content: dict[str, Any]) -> Any:
        for item in self.decode(content.get("items", [])):
            made.append(item)
        for key, part in self.decode(content.get("pairs", [])):
            made[key] = part
        if "state" in content:
            set_state(made, self.decode(content["state"]))
        return made

    def _array(self, name: str) -> np.ndarray:
        self._uses[name] += 1
        if self._uses[name] > _MOST_USES:
            raise ValueError("it claims more arrays than it holds")
        return self._arrays[name]

    def _find(self, name: str, called: bool = False) -> Any:
        name = current_name(name)
        if name not in self._trusted:
            found = known(name, called)
            if found is None:
                raise self._distrust([name])
            return found
        if not isinstance(self._trusted[name], str):
            return self._trusted[name]
        try:
            return pkgutil.resolve_name(name)
        except ImportError, AttributeError, ValueError:
            raise ValueError(f"{name} cannot be imported here: put the class or function itself in trusted") from None


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    if not 0 <= state["state"]["pos"] <= len(state["state"]["key"]) == 624:  # NumPy indexes by it unchecked
        raise ValueError("it holds a damaged random state")
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator
